"""What goes in as a Python value comes out the same, or is refused."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum

import numpy
import pytest
from pydantic import BaseModel, ConfigDict, Field, SecretStr, computed_field

from retinue import RetinueError
from retinue.types.values import decode, encode, from_json, to_json


class Colour(Enum):
    RED = 1


@dataclass
class Document:
    blob: bytes
    at: datetime
    took: timedelta
    price: Decimal
    colour: Colour


class User(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    user_id: int = Field(serialization_alias="userId")
    full_name: str = Field(alias="fullName")
    note: bytes = b"text"

    @computed_field
    def double(self) -> int:
        return 2 * self.user_id


class Login(BaseModel):
    password: SecretStr


DOCUMENT = Document(b"\xff\x01", datetime(2030, 1, 1, tzinfo=UTC), timedelta(1.5), Decimal("0.10"), Colour.RED)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Document, DOCUMENT),
        (dict[int, list[Document]], {1: [DOCUMENT]}),
        (User, User(user_id=1, fullName="*" * 12)),
        (tuple[bytes, set[int]], (b"\x89PNG", {1})),
    ],
)
def test_a_value_comes_back_as_it_was(annotation, value):
    assert from_json(annotation, decode(encode(to_json(value)))) == value


@pytest.mark.parametrize(
    ("value", "fix"),
    [
        ([Login(password="hunter2")], "Read the secret in the tool"),
        (SecretStr("hunter2"), "Read the secret in the tool"),
        (User(user_id=1, fullName="a", note=b"\x89PNG"), "ser_json_bytes"),
        (object(), "Use plain data"),
    ],
)
def test_what_would_change_is_refused(value, fix):
    with pytest.raises(RetinueError, match=fix):
        to_json(value)


def test_numpy_values_become_plain_data():
    assert to_json({numpy.int64(1): numpy.arange(2), "ok": numpy.bool_(True)}) == {"1": [0, 1], "ok": True}
