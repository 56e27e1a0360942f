"""A run's labels as the column `runs.labels` holds them.

An entry is `NAME=VALUE`. With a key set it is `NAME*KEY_ID*BASE64`, where equal labels give equal entries, so that
Postgres can filter and group runs by values that it cannot read.
"""

import base64
import re
from collections.abc import Iterable, Mapping

from retinue.storage.keyring import Keyring
from retinue.storage.masking import Masker

ENCRYPTED = "[encrypted]"
"""Stands for a value whose key this process lacks."""

_SEPARATOR = re.compile(r"([=*])")


def label_entries(keyring: Keyring, labels: Mapping[str, str]) -> list[str]:
    """The column's value for those labels."""
    return [_entry(keyring, keyring.key_id, name, value) for name, value in labels.items()]


def matching_entries(keyring: Keyring, wanted: Mapping[str, Iterable[str]]) -> list[str] | None:
    """Each entry that may stand for one of those values, under any key or none. None if no label is wanted."""
    key_ids = (None, *keyring.key_ids)
    return [_entry(keyring, key_id, name, v) for name in wanted for v in wanted[name] for key_id in key_ids] or None


def read_labels(keyring: Keyring, entries: Iterable[str]) -> dict[str, str]:
    """The labels in the column's value, not masked."""
    labels = {}
    for entry in entries:
        name, separator, value = _SEPARATOR.split(entry, maxsplit=1)
        if separator == "*":
            key_id, _, sealed = value.partition("*")
            is_readable = keyring.can_decrypt(key_id)
            value = keyring.decrypt_label(key_id, name, base64.b64decode(sealed)) if is_readable else ENCRYPTED
        labels[name] = value
    return labels


def mask_labels(masker: Masker, labels: Mapping[str, str]) -> dict[str, str]:
    """Masks each value as that of a field of its name. Names stay as they are."""
    return {name: str(*masker.value({name: value}).values()) for name, value in labels.items()}


def _entry(keyring: Keyring, key_id: str | None, name: str, value: str) -> str:
    if key_id is None:
        return f"{name}={value}"
    return f"{name}*{key_id}*{base64.b64encode(keyring.encrypt_label(key_id, name, value)).decode()}"
