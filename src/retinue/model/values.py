"""How Python values become JSON, bytes and digests, and come back."""

import hashlib
import json
from functools import lru_cache
from typing import Any, TypeAlias

from pydantic import ConfigDict, PydanticUserError, TypeAdapter
from pydantic_core import to_jsonable_python

Json: TypeAlias = Any

MAX_VALUE_BYTES = 32 * 2**20
"""The largest input, output, tool result or artifact."""

INLINE_BYTES = 8 * 2**10
"""Above this a task's input or result is a reference in Temporal's history, not the value."""

_ENCODERS = [json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=sort) for sort in (False, True)]


def to_json(value: object) -> Json:
    """Models, dataclasses, dates and the like as plain JSON data. Bytes become base64."""
    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="constants")


def from_json(annotation: Any, value: Json) -> Any:
    """The inverse of `to_json`, for a known type. Raises pydantic's `ValidationError`."""
    return value if annotation is Any else adapter(annotation).validate_python(value, strict=False)


@lru_cache(maxsize=512)
def adapter(annotation: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(annotation, config=ConfigDict(val_json_bytes="base64"))
    except PydanticUserError:  # models, dataclasses and typed dicts bring their own config
        return TypeAdapter(annotation)


def encode(value: Json, *, sort_keys: bool = False) -> bytes:
    """JSON text that keeps key order, NUL and half surrogate pairs, all of which `jsonb` would lose or refuse."""
    text = _ENCODERS[sort_keys].encode(value)
    return text.encode(errors="backslashreplace")  # a lone surrogate becomes its own JSON escape


def decode(body: bytes | str) -> Json:
    return json.loads(body)


def digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


def fingerprint(*values: Json) -> str:
    """A digest of what the values mean: the order of an object's keys does not count."""
    return digest(encode(values, sort_keys=True))


def as_text(value: Json) -> str:
    """A value as a model or a program is given it: text as it is, anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def storable(text: str) -> str:
    """Text for a Postgres `text` column or a protobuf string, neither of which takes every `str`."""
    return text.replace("\0", "\u2400").encode(errors="replace").decode()
