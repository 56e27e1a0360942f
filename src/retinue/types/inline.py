"""Files that stand inside a JSON value as Base64, such as an image in a prompt or in a tool's result."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

_MEDIA_TYPE = re.compile(r"[a-z]{1,20}/[\w.+-]{1,100}")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]*+={0,2}")


@dataclass(frozen=True)
class InlineFile:
    """One such file. Its `data` is not text: it is never masked, searched, or counted as words."""

    media_type: str
    data: str
    """In Base64, of either alphabet."""

    @classmethod
    def of(cls, content: bytes, media_type: str) -> Self:
        """The file with that content."""
        return cls(media_type, base64.urlsafe_b64encode(content).decode())

    @property
    def content(self) -> bytes:
        """Its bytes. Raises `ValueError` if `data` is not Base64."""
        return base64.urlsafe_b64decode(self.data)

    @property
    def size(self) -> int:
        """Its bytes, to within two."""
        return len(self.data) * 3 // 4

    @property
    def is_image(self) -> bool:
        """Going by its media type."""
        return self.media_type.startswith("image/")

    @property
    def label(self) -> str:
        """What stands for it where only text can be shown."""
        return f"[{self.media_type}, {max(round(self.size / 1000), 1):,} kB]"

    def as_json(self) -> dict[str, str]:
        """The form in which pydantic-ai writes a `BinaryContent`, which is Retinue's too."""
        return {"kind": "binary", "media_type": self.media_type, "data": self.data}


def inline_file(value: Any) -> InlineFile | None:
    """The file that a value is, in pydantic-ai's form or in that of a provider's protocol. Otherwise None."""
    if not isinstance(value, dict):
        return None
    kind = value.get("type")
    source: Any
    if value.get("kind") == "binary":
        source = value
    elif kind in ("image", "document") and isinstance(source := value.get("source"), dict):  # Anthropic's
        source = source if source.get("type") == "base64" else {}
    elif kind in ("image_url", "input_image"):  # OpenAI's two
        url = value.get("image_url")
        url = url.get("url") if isinstance(url, dict) else url
        head, found, rest = url.partition(";base64,") if isinstance(url, str) else ("", "", "")
        source = {"media_type": head.removeprefix("data:"), "data": rest} if found else {}
    else:
        return None
    media_type, data = source.get("media_type"), source.get("data")
    is_file = _MEDIA_TYPE.fullmatch(str(media_type)) and isinstance(data, str) and _BASE64.fullmatch(data)
    return InlineFile(str(media_type), str(data)) if is_file else None


def replace_files(value: Any, replacement: Callable[[InlineFile], object]) -> Any:
    """A copy of a JSON value, with what `replacement` gives in the place of each inline file."""
    if isinstance(value, list):
        return [replace_files(item, replacement) for item in value]
    if not isinstance(value, dict):
        return value
    if file := inline_file(value):
        return replacement(file)
    return {key: replace_files(item, replacement) for key, item in value.items()}


def inline_files(value: Any) -> list[InlineFile]:
    """All that a JSON value holds, in order."""
    files: list[InlineFile] = []
    replace_files(value, files.append)
    return files


def with_labels(value: Any) -> Any:
    """A JSON value for a terminal, with a label for each inline file."""
    return replace_files(value, lambda file: file.label)
