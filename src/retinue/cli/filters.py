"""The flags that choose runs or tasks, for a list or for a command that acts on many runs."""

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from retinue.cli.common import AsCsv, AsJson, Limit, Offset, Reveal, WantedLabels, check_one_format, read_label_filter

EVERY_ROW = 10**9

Team = Annotated[str | None, Parameter(help="Only this team.")]
Since = Annotated[str | None, Parameter(help="From this time, like 2025-03-01T14:30, or this long ago, like 7d.")]
Until = Annotated[str | None, Parameter(help="Before this time.")]
Search = Annotated[
    str | None,
    Parameter(help="Only with these words in the name, input, output or error.", allow_leading_hyphen=True),
]


class _DefaultLimit(int):
    """Tells the default from a `--limit` that was typed with the same number."""


_PAGE_SIZE = _DefaultLimit(20)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FilterFlags:
    """The flags that narrow both runs and tasks. Each is passed to the client as the option of the same name."""

    team: Team = None
    agent: Annotated[str | None, Parameter(help="Only this subagent. NAME@VERSION is one version of it.")] = None
    status: Annotated[
        str | None, Parameter(help="Like failed, or failed,timed_out, or open. For runs also partial.")
    ] = None
    since: Since = None
    until: Until = None
    text: Search = None
    labels: WantedLabels = None
    reveal: Reveal = False

    def options(self) -> dict[str, Any]:
        """The keyword options for the client."""
        return vars(self) | {"labels": read_label_filter(self.labels)}

    def given(self) -> dict[str, Any]:
        """The filters that were typed, by name."""
        return {name: value for name, value in vars(self).items() if value is not None and name != "reveal"}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunFilterFlags(FilterFlags):
    """The flags that narrow runs."""

    thread: Annotated[str | None, Parameter(help="Only this thread.")] = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TaskFilterFlags(FilterFlags):
    """The flags that narrow tasks."""

    step: Annotated[str | None, Parameter(help="Only those of the step with this id.")] = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PageFlags:
    """The flags that say which part of a list to print, and how."""

    limit: Annotated[Limit, Parameter(help="The most to list. With --csv, all by default.")] = _PAGE_SIZE
    offset: Offset = 0
    json: AsJson = False
    csv: AsCsv = False

    def options(self) -> dict[str, Any]:
        """The keyword options for the client."""
        check_one_format(json=self.json, csv=self.csv)
        return {"limit": EVERY_ROW if self.csv and self.limit is _PAGE_SIZE else int(self.limit), "offset": self.offset}

    def print_footer(self, filters: FilterFlags, count: int, noun: str) -> None:
        """Says how to get the next page if this one is full, or that nothing was found."""
        from retinue.cli.output import print_stderr

        if count == self.options()["limit"]:
            print_stderr(f"There may be more: add --offset {self.offset + self.limit}.", "dim")
        elif not count and list(filters.given()) == ["thread"]:
            print_stderr(f"There are no {noun} in that thread.")
        elif not count:
            hint = " What is masked is searched only with --reveal." * bool(filters.text and not filters.reveal)
            print_stderr(f"No {noun} match.{hint}" if filters.given() or self.offset else f"There are no {noun}.")


NO_RUN_FILTERS, NO_TASK_FILTERS, FIRST_PAGE = RunFilterFlags(), TaskFilterFlags(), PageFlags()
