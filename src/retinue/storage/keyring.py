"""Encryption with `RETINUE_KEY`: AES-256-GCM, the first key for writing and all of them for reading."""

import hashlib
import os
from collections.abc import Sequence

from retinue.types.errors import RetinueError

_NONCE_BYTES = 12
_MIN_SECRET_CHARS = 16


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
            raise RetinueError(
                f"This content is encrypted with key {key_id}, which RETINUE_KEY does not hold. "
                "Set RETINUE_KEY to the current key followed by the older ones, separated by commas."
            )
        try:
            return AESGCM(self._keys[key_id]).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise RetinueError("Encrypted content was altered after it was stored. Run `retinue verify`.") from None
