"""A .docx file as Markdown, with its tables, notes, headers and pictures."""

import io
import re
import zipfile
from typing import Any
from xml.etree import ElementTree

from retinue.formats.images import image_parts, image_size
from retinue.formats.pages import MAX_IMAGES, Parts
from retinue.types.errors import ToolError

_SMALLEST_PICTURE = 200
"""In pixels, on its longer side. What is smaller is an icon or a logo."""
_MARK = "\0"
"""Stands on both sides of a picture's number in the text. XML cannot hold it, so no document does."""
_MARGIN_FILE = re.compile(r"word/(header|footer)\d*\.xml")


def word_parts(name: str, content: bytes, *, pictures: bool = True) -> Parts:
    """The document as it reads with its tracked changes accepted."""
    import mammoth
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    found: list[Parts] = []

    def take_picture(image: Any) -> dict[str, str]:
        with image.open() as file:
            body = file.read()
        is_shown = pictures and max(image_size(body) or (0,)) >= _SMALLEST_PICTURE
        if is_shown and sum(len(parts) > 1 for parts in found) < MAX_IMAGES:
            found.append(["[picture]", *image_parts(f"A picture in {name}", body)])
        else:
            found.append(["[a picture that is not shown]"])
        return {"src": str(len(found) - 1)}

    try:
        converter = mammoth.images.img_element(take_picture)
        html = mammoth.convert_to_html(io.BytesIO(content), convert_image=converter, external_file_access=False).value
        page = BeautifulSoup(html, "html.parser")
        for tag in page("img"):
            tag.replace_with(f"{_MARK}{tag['src']}{_MARK}")
        options: dict[str, Any] = {"escape_underscores": False, "escape_asterisks": False, "table_infer_header": True}
        text = MarkdownConverter(heading_style="ATX", **options).convert_soup(page).strip()
        margins = _margins(content)
    except ToolError:
        raise
    except Exception as error:  # on a damaged file mammoth raises nearly any built-in error
        raise ToolError(f"{name} is a damaged Word document, so it cannot be read: {error}") from None
    pieces = enumerate((text + margins).split(_MARK))
    return [part for index, piece in pieces for part in (found[int(piece)] if index % 2 else [piece])]


def _margins(content: bytes) -> str:
    """The headers and footers, which mammoth leaves out. A letter has its sender and bank account there."""
    archive, texts = zipfile.ZipFile(io.BytesIO(content)), []
    for path in sorted(archive.namelist(), reverse=True):
        if margin := _MARGIN_FILE.fullmatch(path):
            paragraphs = ElementTree.fromstring(archive.read(path)).iterfind(".//{*}p")
            lines = ["".join(map(_text_of, paragraph.iterfind(".//{*}r/*"))).strip() for paragraph in paragraphs]
            if text := "\n".join(dict.fromkeys(filter(None, lines))):
                texts.append(f"\n\n[page {margin[1]}]\n{text}")
    return "".join(dict.fromkeys(texts))


def _text_of(element: ElementTree.Element) -> str:
    return {"t": element.text or "", "tab": "\t", "br": "\n"}.get(element.tag.rpartition("}")[2], "")
