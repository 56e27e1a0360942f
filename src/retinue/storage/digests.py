"""Digests of content. With a key they are keyed, so that nobody without it can confirm a guess at a value.

Reuse and the ledger of effects compare the digests of a run, its reruns and its forks. So all of those use the key
that the first of them began with, or none, whatever the current key is by then. A keyed digest ends in its key's id,
which is how a task's `definition` tells which that is.
"""

import hmac
import re
from dataclasses import dataclass, field

from retinue.types.values import Json, digest, encode

_KEYED = re.compile(r"[0-9a-f]{55}k([0-9a-f]{8})")
"""As long as a plain one. The id is at the end, since journal keys and messages use a digest's start."""


@dataclass(frozen=True)
class Digester:
    """Makes digests: HMAC-SHA-256 under one key, or with no `key_id` plain SHA-256."""

    key_id: str | None = None
    secret: bytes = field(default=b"", repr=False)

    def digest(self, body: bytes) -> str:
        """The name of a snapshot with those bytes."""
        if self.key_id is None:
            return digest(body)
        return f"{hmac.digest(self.secret, body, 'sha256').hex()[:55]}k{self.key_id}"

    def fingerprint(self, *values: Json) -> str:
        """Like the function `fingerprint`, which it equals with no key. Use it for all that is stored unencrypted."""
        return self.digest(encode(values, sort_keys=True))


UNKEYED = Digester()


def key_id_in(name: str) -> str | None:
    """The id of the key that a digest was made with, or None if it is a plain one."""
    return found[1] if (found := _KEYED.fullmatch(name)) else None
