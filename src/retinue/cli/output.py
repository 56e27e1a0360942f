"""Printing. Text from users, models and tools cannot move the cursor, recolour the terminal or pose as markup."""

import json
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from retinue.inspection.views import Usage

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LABEL = 13
_STYLES = {
    "succeeded": "green", "failed": "red", "timed_out": "red", "running": "cyan", "retrying": "yellow",
    "interrupted": "yellow", "paused": "yellow", "needs_review": "magenta",
}  # fmt: skip


def _console(stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 200)


out, err = _console(False), _console(True)


def safe(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def readable(value: Any) -> str:
    return safe(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2))


def line(value: Any, limit: int = 200) -> str:
    """On one line, and short."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    short = " ".join(text[: limit * 4].split())
    return safe(short[: limit - 1] + "…" if len(short) > limit or len(text) > limit * 4 else short)


def say(text: str, style: str = "") -> None:
    """A remark, on stderr."""
    err.print(Text(safe(text), style), soft_wrap=True)


def print_json(value: Any, *, indent: int | None = 2) -> None:
    def plain(found: Any) -> Any:
        return found.isoformat() if isinstance(found, datetime) else found.model_dump()

    text = json.dumps(value, default=plain, indent=indent, ensure_ascii=False)
    print(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text), flush=indent is None)


def status_text(status: str) -> Text:
    return Text(status, _STYLES.get(status, "dim"))


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    *,
    right: Sequence[str] = (),
    prose: str | None = None,
) -> Table:
    """With `prose`, only that column wraps."""
    made = Table(box=None, pad_edge=False, header_style="dim")
    for index, heading in enumerate(headings):
        whole = index == 0 if prose is None else heading != prose
        made.add_column(heading, justify="right" if heading in right else "left", overflow="fold", no_wrap=whole)
    for row in rows:
        made.add_row(*(Text(safe(cell)) if isinstance(cell, str) else cell for cell in row))
    return made


def show(console: Console, renderable: Any) -> None:
    """Prints it without the spaces that pad each line to the full width."""
    for segments in console.render_lines(renderable, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        text.rstrip()
        console.print(text, soft_wrap=True)


def heading(*parts: str | Text | tuple[str, str]) -> None:
    """A line on stdout. A pair is a text and its style."""
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    text = Text.assemble(*(pair if isinstance(pair, Text) else (safe(pair[0]), pair[1]) for pair in pairs))
    text.rstrip()
    out.print(text, soft_wrap=True)


def labelled(label: str, value: Any, *, indent: int = 2, style: str = "") -> None:
    """A value beside its label. All its lines are indented, so none can pose as one of ours."""
    margin = indent + max(len(label) + 1, _LABEL)
    width = max(out.width - margin, 30)
    lines = [piece for text in readable(value).split("\n") for piece in _wrapped(text, width)]
    rest = "".join(f"\n{'':{margin}}{text}".rstrip(" ") for text in lines[1:])
    heading((f"{'':{indent}}{label}".ljust(margin), "dim"), (lines[0] + rest, style))


def _wrapped(text: str, width: int) -> list[str]:
    if not out.is_terminal or not width < len(text) < 20_000:
        return [text]
    return textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False) or [""]


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes = int(seconds // 60)
    return f"{minutes}m{int(seconds % 60):02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def elapsed(start: datetime | None, end: datetime | None) -> str:
    return duration(max(((end or datetime.now(UTC)) - start).total_seconds(), 0)) if start else ""


def moment(when: datetime | None) -> str:
    return f"{when.astimezone():%Y-%m-%d %H:%M:%S}" if when else ""


def tokens(usage: "Usage") -> str:
    return f"{usage.total_tokens:,}" if usage.total_tokens else ""


def dollars(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 1 else f"${usd:,.2f}" if usd else ""


def spend(usage: "Usage") -> str:
    return "  ".join(filter(None, [tokens(usage) and f"{tokens(usage)} tokens", dollars(usage.usd)]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
