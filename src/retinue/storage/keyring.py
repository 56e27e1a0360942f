"""Encryption with `RETINUE_KEY`: AES-256-GCM, the first key for writing and all of them for reading."""

import hashlib
import os
from collections.abc import Sequence

from retinue.types.errors import RetinueError

_NONCE = 12
_SHORTEST = 16


class Keyring:
    def __init__(self, secrets: Sequence[str] = ()) -> None:
        if any(len(secret) < _SHORTEST for secret in secrets):
            raise RetinueError(
                f"Each key in RETINUE_KEY needs at least {_SHORTEST} characters. Make one with `openssl rand -hex 32`."
            )
        keys = [hashlib.sha256(b"retinue.key:" + secret.encode()).digest() for secret in secrets]
        self._keys = {hashlib.sha256(key).hexdigest()[:8]: key for key in keys}
        self.key_id = next(iter(self._keys), None)

    def encrypt(self, plain: bytes) -> bytes:
        """Encrypts under `key_id`; with no key, returns `plain`."""
        if self.key_id is None:
            return plain
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE)
        return nonce + AESGCM(self._keys[self.key_id]).encrypt(nonce, plain, None)

    def can_decrypt(self, key_id: str | None) -> bool:
        return key_id is None or key_id in self._keys

    def decrypt(self, key_id: str | None, sealed: bytes) -> bytes:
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
            return AESGCM(self._keys[key_id]).decrypt(sealed[:_NONCE], sealed[_NONCE:], None)
        except (InvalidTag, ValueError):
            raise RetinueError("Encrypted content was altered after it was stored. Run `retinue verify`.") from None
