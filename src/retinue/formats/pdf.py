"""A PDF's pages as text, and as images where they are scans."""

import io
import threading
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from retinue.formats.images import LONGEST_SIDE, encoded
from retinue.formats.pages import Parts, paged
from retinue.types.errors import ToolError
from retinue.types.inline import InlineFile

if TYPE_CHECKING:
    from pypdf import PageObject

_LITTLE_TEXT = 200
"""In characters. A scanner's stamp or a page number is less."""
_POINTS_AN_INCH = 72
_DOTS_AN_INCH = 150
_PDFIUM = threading.Lock()
"""PDFium must not be entered by two threads at once, even for different documents."""


def pdf_parts(name: str, content: bytes, pages: str | None = None, *, whole: bool = False) -> Parts:
    """Each page's text. A scanned page comes as an image, after any text that was recognised in it."""
    from pypdf import PdfReader

    def read_page(number: int) -> Parts:
        page = reader.pages[number - 1]
        text = page.extract_text().strip()
        scan = _scan(content, number, len(text)) if not text or _has_images(page) else None
        text = "\n".join(filter(None, [text, *dict.fromkeys(_form_fields(page))]))
        return [text + "\n" * bool(text), scan] if scan else [text or "[empty page]"]

    try:
        reader = PdfReader(io.BytesIO(content))
        return paged(name, len(reader.pages), pages, read_page, whole=whole)
    except ToolError:
        raise
    except Exception as error:  # on a damaged file pypdf raises nearly any built-in error
        raise ToolError(f"{name} is a damaged or locked PDF, so it cannot be read: {error}") from None


def page_count(content: bytes) -> int | None:
    """None if it cannot be told."""
    from pypdf import PdfReader

    try:
        return len(PdfReader(io.BytesIO(content)).pages)
    except Exception:
        return None


def _form_fields(page: "PageObject") -> Iterator[str]:
    """What was typed into a form, which is no part of the page's text."""
    annotations: Any = page.annotations or ()
    widgets = [found for one in annotations if isinstance(found := one.get_object(), dict)]
    for widget in widgets:
        field: Any = widget["/Parent"] if "/T" not in widget and "/Parent" in widget else widget
        if widget.get("/Subtype") == "/Widget" and "/V" in field and isinstance(value := field["/V"], str) and value:
            yield f"[field {field.get('/TU') or field.get('/T')}: {value.removeprefix('/')}]"


def _has_images(page: "PageObject") -> bool:
    """Whether it may have, going by its resources. That spares most pages the second library."""
    resources: Any = page.get("/Resources")
    return resources is not None and "/XObject" in resources.get_object()


def _scan(content: bytes, number: int, characters: int) -> InlineFile | None:
    """The page as an image, if its text is not all that it says."""
    import pypdfium2

    with _PDFIUM, pypdfium2.PdfDocument(content) as document, closing(document[number - 1]) as page:
        width, height = page.get_size()
        objects = list(page.get_objects())
        boxes = [found.get_bounds() for found in objects if found.type == pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]
        covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes) / (width * height)
        is_scan = covered > (0.1 if characters < _LITTLE_TEXT else 0.5)
        has_only_shapes = bool(objects) and not characters  # some printers make them of letters
        if not (is_scan or has_only_shapes):
            return None
        scale = min(_DOTS_AN_INCH / _POINTS_AN_INCH, LONGEST_SIDE / max(width, height))
        # A small page, such as a receipt, is often a picture that was given an arbitrary size.
        with closing(page.render(scale=max(scale, 1000 / max(width, height)))) as bitmap:
            image = bitmap.to_pil().copy()
    return encoded(image)
