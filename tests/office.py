"""Makes the files that offices have, for tests to read."""

import io
import random

from PIL import Image, ImageDraw


def picture(size=(640, 400), format="PNG", text="Invoice 4711", mode="RGB", **options):
    image = Image.new(mode, size, "white")
    ImageDraw.Draw(image).text((size[0] // 10, size[1] // 10), text, "black", font_size=size[0] // 12)
    return saved(image, format, **options)


def screenshot():
    """1280 by 800 pixels, and about 150 KB."""
    image = Image.new("RGB", (1280, 800), "white")
    image.paste(Image.frombytes("RGB", (220, 220), random.Random(1).randbytes(3 * 220 * 220)))
    return saved(image, "PNG")


def scan(pages=1, format="PDF"):
    first, *rest = (opened(picture((620, 877), text=f"Page {number + 1}")) for number in range(pages))
    return saved(first, format, save_all=True, append_images=rest)


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def opened(content):
    return Image.open(io.BytesIO(content))


def workbook(change=lambda book: None, **sheets):
    from openpyxl import Workbook

    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def letter(image=None):
    from docx import Document

    document = Document()
    document.add_heading("Offer", 1)
    document.add_paragraph("The rent is 8,250 a month.")
    for row, texts in zip(document.add_table(2, 2).rows, [("Item", "Price"), ("Desk", "120")], strict=True):
        row.cells[0].text, row.cells[1].text = texts
    if image:
        document.add_picture(io.BytesIO(image))
    document.sections[0].footer.paragraphs[0].text = "Harbour Lettings Ltd"
    document.save(file := io.BytesIO())
    return file.getvalue()
