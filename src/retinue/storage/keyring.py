"""Encryption with `RETINUE_KEY`: AES-256-GCM, the first key for writing and all of them for reading."""

import hashlib
import hmac
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from retinue.storage.digests import UNKEYED, Digester, key_id_in
from retinue.types.errors import RetinueError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

_NONCE_BYTES = 12
_MIN_SECRET_CHARS = 16


def _missing_key(key_id: str | None) -> RetinueError:
    return RetinueError(
        f"This content is encrypted with key {key_id}, which RETINUE_KEY does not hold. "
        "Set RETINUE_KEY to the current key followed by the older ones, separated by commas."
    )


class Keyring:
    """Holds the keys of `RETINUE_KEY`. With no key, content passes through as it is."""

    def __init__(self, secrets: Sequence[str] = ()) -> None:
        if any(len(secret) < _MIN_SECRET_CHARS for secret in secrets):
            raise RetinueError(
                f"Each key in RETINUE_KEY needs at least {_MIN_SECRET_CHARS} characters. "
                "Make one with `openssl rand -hex 32`."
            )
        keys = [hashlib.sha256(b"retinue.key:" + secret.encode()).digest() for secret in secrets]
        self._keys = {hashlib.sha256(key).hexdigest()[:8]: key for key in keys}
        self.key_id = next(iter(self._keys), None)
        """The id of the key that new content is encrypted with, or None if there is no key."""
        self._digesters: dict[str | None, Digester] = {
            key_id: Digester(key_id, hmac.digest(key, b"retinue.digests", "sha256"))
            for key_id, key in self._keys.items()
        }
        self._digesters[None] = UNKEYED
        self.digester = self._digesters[self.key_id]
        """Makes the digests of a new run."""

    def digesters(self) -> list[Digester]:
        """One for each key, and the unkeyed one."""
        return list(self._digesters.values())

    def digester_of(self, digest: str) -> Digester:
        """The one that made that digest. Raises `RetinueError` if its key is missing."""
        if (key_id := key_id_in(digest)) not in self._digesters:
            raise _missing_key(key_id)
        return self._digesters[key_id]

    @property
    def key_ids(self) -> list[str]:
        """The ids of all keys, the current one first."""
        return list(self._keys)

    def encrypt(self, plain: bytes) -> bytes:
        """Encrypts with the key `key_id`. With no key, it returns `plain`."""
        if self.key_id is None:
            return plain
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE_BYTES)
        return nonce + AESGCM(self._keys[self.key_id]).encrypt(nonce, plain, None)

    def can_decrypt(self, key_id: str | None) -> bool:
        """Whether content that is stored with that key id can be read. None stands for unencrypted content."""
        return key_id is None or key_id in self._keys

    def decrypt(self, key_id: str | None, sealed: bytes) -> bytes:
        """Returns the plain bytes. Raises `RetinueError` if the key is missing, or if the content was altered."""
        if key_id is None:
            return sealed
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        if key_id not in self._keys:
            raise _missing_key(key_id)
        try:
            return AESGCM(self._keys[key_id]).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise RetinueError("Encrypted content was altered after it was stored. Run `retinue verify`.") from None

    def encrypt_label(self, key_id: str, name: str, value: str) -> bytes:
        """Encrypts with AES-SIV, which gives the same bytes for the same label, so that it can be looked up."""
        return self._label_cipher(key_id).encrypt(value.encode(), [name.encode()])

    def decrypt_label(self, key_id: str, name: str, sealed: bytes) -> str:
        """The reverse of `encrypt_label`. Raises `RetinueError` if the label was altered."""
        from cryptography.exceptions import InvalidTag

        try:
            return self._label_cipher(key_id).decrypt(sealed, [name.encode()]).decode()
        except (InvalidTag, ValueError):
            raise RetinueError("An encrypted label was altered after it was stored. Run `retinue verify`.") from None

    def _label_cipher(self, key_id: str) -> "AESSIV":
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        return AESSIV(hmac.digest(self._keys[key_id], b"retinue.labels", "sha512"))
