"""console and its tokens."""

from typing import Any

COMMANDS: list[Any] = []
