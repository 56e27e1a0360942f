"""Any file's content as texts and images. Its kind is told by its bytes, never by its name."""

from retinue.formats.images import image_parts
from retinue.formats.office import office_kind
from retinue.formats.pages import Parts, joined
from retinue.formats.pdf import pdf_parts
from retinue.formats.word import word_parts
from retinue.formats.workbooks import workbook_text
from retinue.types.content import image_type, is_binary, is_pdf
from retinue.types.errors import ToolError
from retinue.types.inline import InlineFile
from retinue.types.values import Json

_PHONE_PHOTOS = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypavif")


def file_parts(name: str, content: bytes, *, pages: str | None = None, whole: bool = False) -> Parts:
    """The content for a model. `name` is for messages. With `whole`, a file is not cut after `MAX_PAGES`.

    For a workbook, `pages` is the name of a sheet.
    """
    kind = office_kind(name, content)
    if kind == "workbook":
        return [workbook_text(name, content, pages or None)]
    if is_pdf(content):
        return joined(pdf_parts(name, content, pages, whole=whole))
    if image_type(content):
        return joined(image_parts(name, content, pages, whole=whole))
    if pages:
        raise ToolError(f"{name} is not a PDF, so it has no pages. Use offset and limit")
    if kind == "word":
        return joined(word_parts(name, content))
    if content[4:12] in _PHONE_PHOTOS:
        raise ToolError(f"{name} is a HEIC or AVIF photo, which cannot be read. Save it as a JPEG")
    if is_binary(content):
        raise ToolError(
            f"{name} is neither UTF-8 text nor an image, a PDF, an .xlsx or a .docx file ({len(content)} bytes), "
            "so it cannot be read"
        )
    return [content.decode("utf-8-sig", errors="replace")]


def office_text(name: str, content: bytes) -> str | None:
    """The text of a workbook or a Word document, without pictures. None for any other content."""
    if (kind := office_kind(name, content)) == "word":
        return "".join(map(str, word_parts(name, content, pictures=False)))
    return workbook_text(name, content) if kind else None


def parts_json(parts: Parts) -> Json:
    """Parts as a tool's result: text if that is all, and otherwise a list of texts and inline files."""
    if all(isinstance(part, str) for part in parts):
        return "".join(map(str, parts))
    return [part.as_json() if isinstance(part, InlineFile) else part for part in joined(parts)]
