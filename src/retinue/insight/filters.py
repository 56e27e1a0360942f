"""What narrows a list of runs or tasks."""

from datetime import datetime, timedelta
from typing import TypeAlias

Moment: TypeAlias = datetime | timedelta | str | None
"""A time, or how long ago: `"2025-03-01"`, `"2025-03-01T14:30"`, `"90m"`, `"7d"`. With no zone, local time."""
