"""`rerun`, `cancel`, `pause` and `resume`, for all the runs that filters choose."""

import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from retinue.cli.common import user_error
from retinue.cli.filters import EVERY_ROW, RunFilterFlags

if TYPE_CHECKING:
    from retinue.client import Client
    from retinue.inspection.views import RunSummary

Verb = Literal["rerun", "cancel", "pause", "resume"]

_RUNS_SHOWN = 10
_DONE = {"rerun": "Started", "cancel": "Cancelled", "pause": "Paused", "resume": "Resumed"}


@dataclass
class BulkOutcome:
    """The runs that a command has acted on, and its exit status so far."""

    run_ids: list[str] = field(default_factory=list)
    status: int = 0


def check_one_run(verb: Verb, run: str, filters: RunFilterFlags) -> None:
    """Refuses filters beside a run's id, since they would have no effect."""
    if filters.given():
        hint = " A rerun keeps its labels." * bool(verb == "rerun" and filters.labels)
        raise user_error(f"Give either a run or filters, and not both: `retinue {verb} {run}` needs none.{hint}")


async def act_on_many(
    client: "Client",
    verb: Verb,
    filters: RunFilterFlags,
    act: Callable[[str], Awaitable[object]],
    *,
    dry_run: bool,
    yes: bool,
    as_json: bool = False,
) -> BulkOutcome:
    """Chooses runs, asks, and calls `act` with each one's id, the oldest first. A refusal stops only that run."""
    from retinue.cli import output
    from retinue.types.errors import RetinueError

    runs, outcome = await _choose(client, verb, filters), BulkOutcome()
    if dry_run and as_json:
        output.print_json(runs)
    elif dry_run and runs:
        output.show(output.out, output.run_table(runs))
    if dry_run or not runs:
        output.print_stderr(
            f"Would {verb} {output.counted(len(runs), 'run')}." if runs else f"There is no run to {verb}."
        )
        return outcome
    if not (yes or _confirmed(verb, runs)):
        output.print_stderr("Nothing was changed.")
        return BulkOutcome(status=1)
    try:
        with progress_bar(len(runs)) as report:
            for number, run in enumerate(runs):
                report(number, _DONE[verb])
                try:
                    said = await act(run.run_id)
                    if verb == "resume" and said != "Resumed.":  # it has done more than that, or less
                        output.print_stderr(f"{run.run_id}: {said}", "yellow")
                    outcome.run_ids.append(run.run_id)
                except RetinueError as error:
                    output.print_stderr(f"{run.run_id}: {error}", "red")
                    outcome.status = 2
    finally:  # also after Ctrl-C
        of_all = f" of {len(runs):,}" * (len(outcome.run_ids) < len(runs))
        output.print_stderr(f"{_DONE[verb]} {output.counted(len(outcome.run_ids), 'run')}{of_all}.")
    return outcome


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields a function that takes how many are done, and what to call that. Only a terminal shows the bar."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from retinue.cli.output import err

    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, description: bar.update(task, completed=done, description=description)


async def _choose(client: "Client", verb: Verb, filters: RunFilterFlags) -> list["RunSummary"]:
    from retinue.cli.output import counted, print_stderr

    if not (given := filters.given()):
        raise user_error("Name a run, or choose runs with the filters of `retinue runs`, like --team or --label.")
    for name, value in given.items():
        if isinstance(value, str) and not value.strip(', \t\r\n"'):  # as from a shell variable that is not set
            raise user_error(f"--{name} is empty, which would choose every run. Give it a value, or leave it out.")
    options = filters.options()
    if verb != "rerun":
        options["status"] = filters.status or "open"
    chosen, left_out = [], dict[str, int]()
    for run in reversed(await client.runs(**options, limit=EVERY_ROW)):
        if reason := _why_not(verb, run):
            left_out[reason] = left_out.get(reason, 0) + 1
        else:
            chosen.append(run)
    for reason, count in left_out.items():
        print_stderr(f"Left out {counted(count, 'run')}: {reason}.", "dim")
    return chosen


def _why_not(verb: Verb, run: "RunSummary") -> str | None:
    if verb == "rerun":
        return "still open" if not run.ended_at else "only `retinue wrap` reruns those" if run.is_wrapped else None
    if run.ended_at:
        return "already ended"
    if verb == "pause" and run.status == "paused":
        return "already paused"
    return "not paused" if verb == "resume" and run.status != "paused" else None


def _confirmed(verb: Verb, runs: list["RunSummary"]) -> bool:
    from retinue.cli import output

    count = output.counted(len(runs), "run")
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise user_error(f"This would {verb} {count}. Add --yes to do it, or --dry-run to list them.")
    output.show(output.err, output.run_table(runs[:_RUNS_SHOWN]))
    if len(runs) > _RUNS_SHOWN:
        output.print_stderr(f"and {len(runs) - _RUNS_SHOWN:,} more, which --dry-run lists", "dim")
    return output.confirm(f"{verb.capitalize()} {count}?")
