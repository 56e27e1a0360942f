"""What `read` gives for images, scans, workbooks and Word documents."""

import io
import zipfile
from datetime import date, datetime

import pytest
from office import letter, opened, picture, saved, scan, workbook
from PIL import Image
from pypdf import PdfReader, PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject, TextStringObject

from retinue.tools.readable import readable_text
from retinue.types.errors import ToolError
from retinue.types.inline import inline_file


def read(content, **options):
    """Texts as they are, and images opened."""
    parts = readable_text("a", content, **options)
    if isinstance(parts, str):
        return parts
    return [part if isinstance(part, str) else opened(inline_file(part).content) for part in parts]


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "WEBP"])
def test_a_usual_image_is_sent_as_it_is(format):
    [part] = readable_text("a.txt", content := picture(format=format))
    assert (inline_file(part).content, part["media_type"]) == (content, f"image/{format.lower()}")


@pytest.mark.parametrize(("format", "mode"), [("TIFF", "1"), ("BMP", "RGB"), ("JPEG", "CMYK")])
def test_other_images_are_converted(format, mode):
    [image] = read(saved(opened(picture()).convert(mode), format))
    assert (image.format, image.size, image.convert("L").getextrema()[1]) == ("PNG", (640, 400), 255)


def test_a_photo_is_turned_upright_and_scaled_down():
    exif = Image.Exif()
    exif[0x0112] = 6
    [image] = read(picture((4000, 3000), "JPEG", exif=exif))
    assert image.size == (1500, 2000)


def test_transparent_and_16_bit_images_stay_legible():
    [image] = read(saved(Image.new("RGBA", (9, 9)), "PNG"))
    assert image.getpixel((0, 0)) == (255, 255, 255)
    [image] = read(saved(Image.new("I;16", (9, 9), 0x4000), "TIFF"))
    assert image.getpixel((0, 0)) == 0x40


@pytest.mark.parametrize("format", ["PDF", "TIFF"])
def test_scanned_pages_are_images(format):
    first, image, second, _ = read(scan(3, format), pages="2-3")
    assert (first, second) == ("[page 2 of 3]\n", "\n\n[page 3 of 3]\n")
    assert image.convert("L").getextrema() == (0, 255) and image.height > 800


def test_a_pdf_of_text_scans_and_empty_pages():
    writer = PdfWriter()
    page = writer.add_blank_page(620, 877)
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): DictionaryObject()})
    page[NameObject("/Contents")] = stream = StreamObject()
    stream.set_data(b"BT (Stamped) Tj ET")
    writer.add_page(PdfReader(io.BytesIO(scan())).pages[0]).merge_page(page)
    writer.add_blank_page()
    writer.write(file := io.BytesIO())
    before, _, after = read(file.getvalue())
    assert before == "[page 1 of 3]\nStamped\n\n[page 2 of 3]\nStamped\n"
    assert after == "\n\n[page 3 of 3]\n[empty page]"


def test_what_was_typed_into_a_pdf_form():
    writer = PdfWriter()
    writer.add_blank_page(100, 100)
    field = {"/Subtype": NameObject("/Widget"), "/T": TextStringObject("Amount"), "/V": TextStringObject("120")}
    writer.add_annotation(0, DictionaryObject({NameObject(key): value for key, value in field.items()}))
    writer.write(file := io.BytesIO())
    assert read(file.getvalue()) == "[page 1 of 1]\n[field Amount: 120]"


@pytest.mark.parametrize("limit", [13, 14, 15])
def test_reading_on_gives_each_image_once(limit):
    content = scan(2, "TIFF")
    parts = [read(content, offset=offset, limit=limit) for offset in range(0, 30, limit)]
    assert sum(not isinstance(item, str) for part in parts for item in part) == 2


def test_a_workbook_reads_as_rows():
    def change(book):
        book["Sales"]["A3"].number_format = "00000"
        book["Rates"].sheet_state = "hidden"

    rows = [["id", "day", "sum"], [], [42, date(2025, 1, 31), 0.1 + 0.2], ["a, b", datetime(2025, 1, 1, 9), "=C3*2"]]
    content = workbook(change, Sales=rows, Empty=[], Rates=[[True]])
    assert read(content) == (
        '[sheet "Sales"]\nid,day,sum\n00042,2025-01-31,0.3\n"a, b",2025-01-01T09:00:00,=C3*2\n\n'
        '[sheet "Rates" is hidden]\n'
    )
    assert read(content, pages="rates") == '[sheet "Rates"]\ntrue\n'


def test_a_word_document_reads_as_text_with_its_pictures():
    text, image, footer = read(letter(picture()))
    assert text.startswith("# Offer\n\nThe rent is 8,250 a month.\n\n| Item | Price |\n| --- | --- |\n| Desk | 120 |")
    assert (image.size, footer) == ((640, 400), "\n\n[page footer]\nHarbour Lettings Ltd")


def packed(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: picture()[:900], {}, "cannot be read as an image: .*truncated"),
        (lambda: saved(Image.new("1", (9000, 9000)), "PNG"), {}, "80 megapixels"),
        (lambda: b"\0\0\0\x18ftypheic", {}, "Save it as a JPEG"),
        (lambda: b"\xd0\xcf\x11\xe0\0", {}, "old Office format, or has a password"),
        (lambda: workbook(A=[[1]])[:2000], {}, "damaged or cut short"),
        (lambda: workbook(Sales=[[1]]), {"pages": "Sale"}, "Did you mean 'Sales'"),
        (lambda: workbook(lambda book: book["A"].cell(1000, 16000, 1), A=[[1]] * 999), {}, "5,000,000 cells"),
        (lambda: packed("xl/workbook.xml", bytes(65 * 2**20)), {}, "unpacks to more than 64 MiB"),
        (lambda: packed("xl/workbook.xml", "<"), {}, "damaged workbook"),
        (lambda: packed("word/document.xml", "<"), {}, "damaged Word document"),
        (lambda: packed("a.txt", "a"), {}, "neither"),
    ],
    ids=range(11),
)
def test_unreadable(make, options, message):
    with pytest.raises(ToolError, match=message):
        read(make(), **options)
