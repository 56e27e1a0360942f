"""How Python values become JSON, bytes and digests, and come back."""

import hashlib
import json
from functools import lru_cache
from typing import Any, TypeAlias

from pydantic import ConfigDict, TypeAdapter
from pydantic_core import PydanticSerializationError, to_jsonable_python
from typing_extensions import TypeAliasType

from retinue.types.errors import RetinueError

Json: TypeAlias = Any

MAX_VALUE_BYTES = 32 * 2**20
"""The largest input, output, tool result or artifact."""

INLINE_BYTES = 8 * 2**10
"""Above this a task's input or result is a reference in Temporal's history, not the value."""

_ENCODERS = [json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=sort) for sort in (False, True)]


def to_json(value: object) -> Json:
    """Models, dataclasses, dates and the like as plain JSON data, by field name. Bytes become base64."""
    try:
        plain = to_jsonable_python(value, by_alias=False, round_trip=True, bytes_mode="base64")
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


def _holds_secret(value: object) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple | set) else ()
    return hasattr(value, "get_secret_value") or any(map(_holds_secret, inner))


def from_json(annotation: Any, value: Json) -> Any:
    """The inverse of `to_json`, for a known type. Raises pydantic's `ValidationError`."""
    if annotation is Any:
        return value
    return adapter(annotation).validate_python(value, strict=False, by_alias=True, by_name=True)


@lru_cache(maxsize=512)
def adapter(annotation: Any) -> TypeAdapter[Any]:
    # Behind an alias, a dataclass takes this config. A model keeps its own, as it does in `to_json`.
    alias: Any = TypeAliasType("Value", annotation)
    return TypeAdapter(alias, config=ConfigDict(val_json_bytes="base64"))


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
