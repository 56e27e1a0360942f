"""How Python values become JSON, bytes and digests, and come back."""

import hashlib
import io
import json
import re
from collections import UserString
from collections.abc import Callable, Mapping, Sequence, Set, ValuesView
from functools import lru_cache, partial
from typing import Any, TypeAlias

from pydantic import ConfigDict, TypeAdapter
from pydantic_core import PydanticSerializationError, to_jsonable_python
from typing_extensions import TypeAliasType

from retinue.types.errors import RetinueError
from retinue.types.inline import InlineFile

Json: TypeAlias = Any

MAX_VALUE_BYTES = 32 * 2**20
"""The largest input, output, tool result or artifact."""

INLINE_BYTES = 8 * 2**10
"""A larger input or result is stored in Postgres, and Temporal's history holds only a reference to it."""

BATCH_BYTES = 2**20
"""The inputs of a fan-out go on record in batches of about this size, so that their copies take little memory."""

_ENCODERS = [json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=sort) for sort in (False, True)]
_SURROGATE = re.compile("[\ud800-\udfff]")


def plain_form(value: Any) -> object:
    """For a value that pydantic does not know, such as numpy's or pandas', one that it may know."""
    if type(value).__module__.startswith("PIL.") and hasattr(value, "save"):
        (value.convert("RGB") if value.mode == "CMYK" else value).save(png := io.BytesIO(), "PNG")
        return InlineFile.of(png.getvalue(), "image/png").as_json()
    if getattr(getattr(value, "dtype", None), "kind", None) == "M" and not hasattr(value, "to_dict"):
        value = value.astype(str)  # numpy would give a time in nanoseconds as a bare number
    for method in ("to_dict", "tolist"):
        if callable(convert := getattr(value, method, None)) and type(plain := convert()) is not type(value):
            return plain
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence | Set | ValuesView) and not isinstance(value, UserString):
        return list(value)
    raise PydanticSerializationError(f"Unable to serialize unknown type: {type(value)}")


def to_json(value: object, fallback: Callable[[Any], object] = plain_form) -> Json:
    """Converts models, dataclasses, dates and the like to JSON data. Fields go by name, and bytes become base64."""
    dump = partial(to_jsonable_python, by_alias=False, round_trip=True, bytes_mode="base64", fallback=fallback)
    try:
        try:
            plain = dump(value)
        except UnicodeEncodeError:
            plain = dump(_with_well_formed_keys(value))
    except UnicodeDecodeError:
        raise RetinueError(
            "A pydantic model holds bytes that are not text. Write them as an artifact, or give the model "
            "`model_config = ConfigDict(ser_json_bytes='base64', val_json_bytes='base64')`."
        ) from None
    except PydanticSerializationError as error:
        hint = "Is an `await` missing?" if "coroutine" in str(error) else "Use plain data, dataclasses or models."
        raise RetinueError(f"A value cannot be passed as JSON ({error}). {hint}") from None
    if not isinstance(value, str) and "*" * 10 in repr(plain) and _holds_secret(adapter(Any).dump_python(value)):
        raise RetinueError(
            "A SecretStr cannot be passed, since every value goes on record. Read the secret in the tool that uses it."
        )
    return plain


def _with_well_formed_keys(value: Any) -> Any:
    """pydantic passes half of a surrogate pair on in a text, but refuses it in a key."""
    if isinstance(value, dict):
        return {
            well_formed(key) if isinstance(key, str) else key: _with_well_formed_keys(item)
            for key, item in value.items()
        }
    return list(map(_with_well_formed_keys, value)) if isinstance(value, list | tuple) else value


def _holds_secret(value: object) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple | set) else ()
    return hasattr(value, "get_secret_value") or any(map(_holds_secret, inner))


def from_json(annotation: Any, value: Json) -> Any:
    """Converts JSON data back to a value of the given type, or raises pydantic's `ValidationError`."""
    if annotation is Any:
        return value
    return adapter(annotation).validate_python(value, strict=False, by_alias=True, by_name=True)


@lru_cache(maxsize=512)
def adapter(annotation: Any) -> TypeAdapter[Any]:
    """Returns a cached pydantic adapter for the type, which reads bytes as base64."""
    # pydantic refuses a config for a dataclass or a model, unless it is behind an alias. A model still keeps its own.
    alias: Any = TypeAliasType("Value", annotation)
    return TypeAdapter(alias, config=ConfigDict(val_json_bytes="base64"))


def encode(value: Json, *, sort_keys: bool = False) -> bytes:
    """Returns compact JSON. Unlike Postgres's `jsonb`, it keeps key order, NUL and unpaired surrogates."""
    text = _ENCODERS[sort_keys].encode(value)
    return text.encode(errors="backslashreplace")  # a lone surrogate becomes its own JSON escape


def decode(body: bytes | str) -> Json:
    """Parses what `encode` wrote."""
    return json.loads(body)


def digest(body: bytes) -> str:
    """Returns the SHA-256 of the bytes, in hex."""
    return hashlib.sha256(body).hexdigest()


def fingerprint(*values: Json) -> str:
    """Returns a digest of JSON values that does not depend on the order of an object's keys.

    Identities and idempotency keys are made with it, so its result must never change.
    """
    return digest(encode(values, sort_keys=True))


def as_text(value: Json) -> str:
    """Returns a value as a model or a program is given it: text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def well_formed(value: Json) -> Json:
    """Returns the value with U+FFFD for each unpaired surrogate, which UTF-8 cannot carry to a model."""
    text = value if isinstance(value, str) else _ENCODERS[False].encode(value)
    if text.isascii() or not _SURROGATE.search(text):
        return value
    text = _SURROGATE.sub("\ufffd", text)
    return text if isinstance(value, str) else decode(text)


def storable(text: str) -> str:
    """Replaces the characters that a Postgres `text` column or a protobuf string would refuse."""
    return text.replace("\0", "\u2400").encode(errors="replace").decode()
