"""Printing. Text from users, models and tools cannot move the cursor, recolour the terminal or pose as markup."""

import json
import re
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from retinue.types.inline import with_labels

if TYPE_CHECKING:
    from retinue.inspection.views import EarlierCall, ReviewView, RunSummary, Usage

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LABEL_WIDTH = 13
_STYLES = {
    "succeeded": "green", "failed": "red", "timed_out": "red", "running": "cyan", "retrying": "yellow",
    "interrupted": "yellow", "paused": "yellow", "needs_review": "magenta",
}  # fmt: skip


def _console(stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 200)


out, err = _console(False), _console(True)


def safe(text: str) -> str:
    """The text with its control characters written as escapes."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def readable(value: Any) -> str:
    """A text as it is, or any other value as indented JSON. Either is safe to print."""
    return safe(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2))


def one_line(value: Any, limit: int = 200) -> str:
    """Any value on one line of at most `limit` characters, safe to print."""
    text = value if isinstance(value, str) else json.dumps(with_labels(value), ensure_ascii=False)
    short = " ".join(text[: limit * 4].split())
    return safe(short[: limit - 1] + "…" if len(short) > limit or len(text) > limit * 4 else short)


def print_stderr(text: str, style: str = "") -> None:
    """Prints a remark on stderr, so that stdout holds only the result."""
    err.print(Text(safe(text), style), soft_wrap=True)


def print_json(value: Any, *, indent: int | None = 2) -> None:
    """Prints a value as JSON. It may hold views and times."""

    def plain(found: Any) -> Any:
        return found.isoformat() if isinstance(found, datetime) else found.model_dump()

    text = json.dumps(value, default=plain, indent=indent, ensure_ascii=False)
    print(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text), flush=indent is None)


def status_text(status: str) -> Text:
    """A status in its colour."""
    return Text(status, _STYLES.get(status, "dim"))


def run_outcome(run: "RunSummary") -> Text:
    """A run's status, and how many of its tasks have failed."""
    failed = f", {counted(run.failed_tasks, 'task')} failed" * bool(run.failed_tasks)
    return Text.assemble(status_text(run.status), (failed, "yellow"))


def label_pairs(labels: Mapping[str, str]) -> str:
    """Like `customer=acme region=eu`."""
    return " ".join(f"{name}={value}" for name, value in labels.items())


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    *,
    right: Sequence[str] = (),
    prose: str | None = None,
) -> Table:
    """A table without borders. The columns in `right` are aligned right, and with `prose` only that column wraps."""
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for index, heading in enumerate(headings):
        no_wrap = index == 0 if prose is None else heading != prose
        grid.add_column(heading, justify="right" if heading in right else "left", overflow="fold", no_wrap=no_wrap)
    for row in rows:
        grid.add_row(*(Text(safe(cell)) if isinstance(cell, str) else cell for cell in row))
    return grid


def run_table(runs: Iterable["RunSummary"]) -> Table:
    """A list of runs."""
    rows: list[list[str | Text]] = [
        [run.run_id, run.team, run_outcome(run), moment(run.created_at), elapsed(run.started_at, run.ended_at),
         tokens(run.usage), dollars(run.usage.usd), label_pairs(run.labels)]
        for run in runs
    ]  # fmt: skip
    headings = ("run", "team", "status", "created", "time", "tokens", "cost", "labels")
    return table(*without_empty(headings, rows, ["labels"]), right=headings[4:7])


def without_empty(
    headings: Sequence[str], rows: Sequence[Sequence[str | Text]], optional: Sequence[str]
) -> tuple[list[str], list[list[str | Text]]]:
    """The headings and the rows, without those of the `optional` columns that are empty in every row."""
    used = [i for i, heading in enumerate(headings) if heading not in optional or any(row[i] for row in rows)]
    return [headings[i] for i in used], [[row[i] for i in used] for row in rows]


def show(console: Console, renderable: Any) -> None:
    """Prints a table or a tree, without the spaces that would pad each line to the full width."""
    for segments in console.render_lines(renderable, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        text.rstrip()
        console.print(text, soft_wrap=True)


def print_line(*parts: str | Text | tuple[str, str]) -> None:
    """Prints a line on stdout. A pair is a text and its style."""
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    text = Text.assemble(*(pair if isinstance(pair, Text) else (safe(pair[0]), pair[1]) for pair in pairs))
    text.rstrip()
    out.print(text, soft_wrap=True)


def labelled(label: str, value: Any, *, indent: int = 2, style: str = "") -> None:
    """Prints a value beside its label. All its lines are indented, so none can pose as a line of the command's own."""
    margin = indent + max(len(label) + 1, _LABEL_WIDTH)
    width = max(out.width - margin, 30)
    lines = [piece for text in readable(value).split("\n") for piece in _wrapped(text, width)]
    rest = "".join(f"\n{'':{margin}}{text}".rstrip(" ") for text in lines[1:])
    print_line((f"{'':{indent}}{label}".ljust(margin), "dim"), (lines[0] + rest, style))


def _wrapped(text: str, width: int) -> list[str]:
    if not out.is_terminal or not width < len(text) < 20_000:
        return [text]
    return textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False) or [""]


def duration(seconds: float) -> str:
    """Like `4.2s`, `3m07s` or `1h05m`."""
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes = int(seconds // 60)
    return f"{minutes}m{int(seconds % 60):02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def elapsed(start: datetime | None, end: datetime | None) -> str:
    """The duration from `start` to `end`, or to now. Empty if it has not started."""
    return duration(max(((end or datetime.now(UTC)) - start).total_seconds(), 0)) if start else ""


def moment(when: datetime | None) -> str:
    """A time in the local zone, or nothing."""
    return f"{when.astimezone():%Y-%m-%d %H:%M:%S}" if when else ""


def tokens(usage: "Usage") -> str:
    """The total of tokens, or nothing if it is 0."""
    return f"{usage.total_tokens:,}" if usage.total_tokens else ""


def cached(usage: "Usage") -> str:
    """The share of the input that came from a prompt cache, or nothing if none did."""
    return f"{usage.cached_tokens / usage.input_tokens:.0%}" if usage.cached_tokens and usage.input_tokens else ""


def dollars(usd: float) -> str:
    """An amount like `$0.0042` or `$12.50`, or nothing if it is 0."""
    return f"${usd:.4f}" if 0 < usd < 1 else f"${usd:,.2f}" if usd else ""


def spend(usage: "Usage") -> str:
    """Tokens, their cached share and cost together."""
    note = f" ({cached(usage)} of input cached)" if cached(usage) else ""
    return "  ".join(filter(None, [tokens(usage) and f"{tokens(usage)} tokens{note}", dollars(usage.usd)]))


def review_outcome(review: "ReviewView") -> str:
    """Like `open`, `reject by ann` or `approve with an edit by ann`."""
    if not review.channel:
        return review.decision or "open"
    edited = review.decision == "approve" and review.output is not None
    when = ", when an earlier run asked the same" if review.reused_from else ""
    decision = "answered" if review.decision == "answer" else review.decision
    return f"{decision}{' with an edit' * edited} by {review.by or review.channel}{when}"


def given_label(review: "ReviewView") -> str:
    """What to call the value that the reviewer gave."""
    return {"approve": "edited to", "answer": "answer"}.get(review.decision or "", "result")


def answer_form(review: "ReviewView") -> str:
    """Says what form a question's answer must have. It is empty for plain text, and for any other review."""
    schema = review.answer_schema or {"type": "string"}
    if "enum" in schema:
        return " | ".join(one_line(choice, 100) for choice in schema["enum"])
    if schema.get("type") == "boolean":
        return "yes | no"
    return "" if schema == {"type": "string"} else f"JSON that fits {one_line(schema, 2000)}"


def decide_command(review: "ReviewView") -> str:
    """The command that decides an open review."""
    if review.kind == "question":
        return f"retinue answer {review.review_id} ANSWER"
    return f"retinue decide {review.review_id} {' | '.join(review.decisions)}"


def confirm(question: str) -> bool:
    """Asks a question on the terminal. Any answer but yes is a no."""
    print_stderr(f"{question} [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def counted(number: int, noun: str) -> str:
    """Like `1 task` or `2,000 tasks`."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def earlier_call(call: "EarlierCall") -> str:
    """Says where and when an earlier call was made."""
    remark = {"done": "", "unknown": " (its outcome is unknown)", "erased": " (archived or forgotten)"}[call.state]
    return f"task {call.task_key} of run {call.run_id}, {moment(call.at)}{remark}"
