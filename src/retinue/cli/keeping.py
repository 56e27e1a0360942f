"""verify, export, import, archive and forget."""

from typing import Any

COMMANDS: list[Any] = []
