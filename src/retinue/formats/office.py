"""What workbooks and Word documents share: each is a zip archive of XML files."""

import io
import zipfile
from typing import Literal

from retinue.types.content import is_zip
from retinue.types.errors import ToolError

MAX_XML_BYTES = 64 * 2**20
"""Unpacked. In a workbook that is more than a million cells."""
_MAX_UNPACKED_BYTES = 256 * 2**20

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
"""Begins the formats of before 2007, and also a newer file that has a password."""


def office_kind(name: str, content: bytes) -> Literal["workbook", "word"] | None:
    """Which of the two the content is, whatever its name. Raises for one that cannot be read."""
    if content.startswith(_COMPOUND_FILE):
        raise ToolError(
            f"{name} is in an old Office format, or has a password. Save it as .xlsx or .docx, without a password"
        )
    if not is_zip(content):
        return None
    try:
        sizes = {entry.filename: entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise ToolError(f"{name} is damaged or cut short, so it cannot be read. Save it again") from None
    is_workbook = "xl/workbook.xml" in sizes
    if not (is_workbook or any(path.startswith("word/document") for path in sizes)):
        return None
    xml_bytes = sum(size for path, size in sizes.items() if path.endswith(".xml"))
    if xml_bytes > MAX_XML_BYTES or sum(sizes.values()) > _MAX_UNPACKED_BYTES:
        raise ToolError(f"{name} unpacks to more than {MAX_XML_BYTES // 2**20} MiB, which is the limit. Split it")
    return "workbook" if is_workbook else "word"
