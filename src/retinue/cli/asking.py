"""why, explain, diff and stats."""

from typing import Any

COMMANDS: list[Any] = []
