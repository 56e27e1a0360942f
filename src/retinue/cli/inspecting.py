"""The commands `runs`, `tasks`, `show`, `events` and `artifacts`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from retinue.cli.common import (
    AsJson,
    Key,
    Limit,
    Offset,
    Reveal,
    RunName,
    WantedLabels,
    open_client,
    read_label_filter,
    user_error,
)

if TYPE_CHECKING:
    from retinue.client import Client
    from retinue.inspection.views import EventView, TaskDetail

_PAGE = 1000

Team = Annotated[str | None, Parameter(help="Only this team.")]
Agent = Annotated[str | None, Parameter(help="Only this subagent. NAME@VERSION is one version of it, from `stats`.")]
Since = Annotated[str | None, Parameter(help="From this time, like 2025-03-01T14:30, or this long ago, like 7d.")]
Until = Annotated[str | None, Parameter(help="Before this time.")]
Search = Annotated[
    str | None, Parameter(help="Only with this in the name, input, output or error.", allow_leading_hyphen=True)
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FilterFlags:
    """The flags that narrow a list. Each is passed to the client as the option of the same name."""

    team: Team = None
    agent: Agent = None
    status: Annotated[
        str | None, Parameter(help="Like failed, or failed,timed_out, or open. For runs also partial.")
    ] = None
    since: Since = None
    until: Until = None
    text: Search = None
    labels: WantedLabels = None
    limit: Limit = 20
    offset: Offset = 0
    reveal: Reveal = False

    def options(self) -> dict[str, Any]:
        """The keyword options for the client."""
        return vars(self) | {"labels": read_label_filter(self.labels)}

    def print_footer(self, count: int, noun: str) -> None:
        """Says how to get the next page if this one is full, or that nothing was found."""
        from retinue.cli.output import print_stderr

        if count == self.limit:
            print_stderr(f"There may be more: add --offset {self.offset + self.limit}.", "dim")
        elif not count:
            hint = " What is masked is searched only with --reveal." * bool(self.text and not self.reveal)
            print_stderr(f"There are no {noun}." if self == _NO_FILTERS else f"No {noun} match.{hint}")


_NO_FILTERS = FilterFlags()


async def runs(
    *,
    thread: Annotated[str | None, Parameter(help="Only this thread.")] = None,
    filters: FilterFlags = _NO_FILTERS,
    json: AsJson = False,
) -> None:
    """List runs, the newest first."""
    from retinue.cli import output

    async with open_client() as client:
        found = await client.runs(thread=thread, **filters.options())
    if json:
        output.print_json(found)
        return
    rows: list[Any] = [
        [run.run_id, run.team, output.run_outcome(run), output.moment(run.created_at),
         output.elapsed(run.started_at, run.ended_at), output.tokens(run.usage), output.dollars(run.usage.usd),
         output.label_pairs(run.labels)]
        for run in found
    ]  # fmt: skip
    headings = ("run", "team", "status", "created", "time", "tokens", "cost", "labels")
    if rows:
        output.show(output.out, output.table(*output.without_empty(headings, rows, ["labels"]), right=headings[4:7]))
    filters.print_footer(len(found), "runs in that thread" if thread and filters == _NO_FILTERS else "runs")


async def tasks(
    run: Annotated[str | None, Parameter(help="Only those of this run, in order.")] = None,
    /,
    *,
    step: Annotated[str | None, Parameter(help="Only those of the step with this id.")] = None,
    filters: FilterFlags = _NO_FILTERS,
    json: AsJson = False,
) -> None:
    """List or search tasks, the newest first."""
    from retinue.cli import output

    async with open_client() as client:
        found = await client.tasks(run, step=step, **filters.options())
    if json:
        output.print_json(found)
        return
    rows: list[Any] = [
        [task.run_id, output.one_line(task.key, 80), output.status_text(task.status),
         output.elapsed(task.started_at, task.ended_at), output.tokens(task.usage),
         output.one_line(task.excerpt or "", 160) if filters.text
         else output.one_line(task.error or task.excerpt or "", 80)]
        for task in found
    ]  # fmt: skip
    headings = ("run", "task", "status", "time", "tokens", "found" if filters.text else "input or error")
    used = (1, 2, 3, 4, 5) if run else (0, 1, 2, 5)
    if rows:
        cells = [[row[index] for index in used] for row in rows]
        output.show(
            output.out, output.table([headings[index] for index in used], cells, right=headings[3:5], prose=headings[5])
        )
    filters.print_footer(len(found), "tasks")


async def show(
    run: Annotated[str, Parameter(help="A run's id, `last`, a trace id, or a task's id.")],
    key: Key = None,
    /,
    *,
    full: Annotated[bool, Parameter(help="Do not shorten a task's long values.")] = False,
    reveal: Reveal = False,
    json: AsJson = False,
) -> None:
    """Show a run's tree of tasks, or all that one subagent saw and did."""
    from retinue.cli import output
    from retinue.cli.transcript import print_task
    from retinue.cli.tree import run_tree

    async with open_client() as client:
        if task := await _named_task(client, run, key, reveal):
            if json:
                output.print_json(task)
            else:
                print_task(task, full=full)
            return
        view = await client.show(run, reveal=reveal, limit=None if json else 0)
        if json:
            output.print_json(view)
            return
        view.tasks = (await client.overview(view.run_id, limit=500)).tasks
        forgotten_at = (await client.status(view.run_id)).forgotten_at
    output.show(output.out, run_tree(view))
    if forgotten_at:
        print(f"\nIts content was forgotten on {output.moment(forgotten_at)}.")
    elif view.error:
        print(f"\nError: {output.readable(view.traceback or view.error)[:20_000]}")
    elif view.status == "succeeded":
        print(f"\n{output.readable(view.output)}")
    if view.seal:
        output.print_stderr(f"\nSeal: {view.seal}", "dim")


async def _named_task(client: "Client", run: str, key: str | None, reveal: bool) -> "TaskDetail | None":
    """The task that the arguments of `show` name, or None if they name no more than a run."""
    from retinue.types.errors import NotFound

    try:
        return await client.task(run, key, reveal=reveal)
    except NotFound:
        if key:
            raise
        return None


async def events(
    run: RunName,
    key: Key = None,
    /,
    *,
    follow: Annotated[bool, Parameter(help="Keep printing until the run ends.")] = False,
    after: Annotated[Offset, Parameter(help="Start after the event with this number.")] = 0,
    limit: Annotated[Limit, Parameter(show_default=False)] = 10**9,
    json: Annotated[bool, Parameter(name="--json", help="Print JSON Lines.")] = False,
) -> None:
    """Print a run's timeline."""
    import asyncio

    from retinue.cli.output import out, print_json

    async with open_client() as client:
        while limit:
            summary = await client.summary(run)  # read first: if the run has ended by now, no event is missed
            run = summary.run_id  # `last` could come to mean another run
            page = await client.events(run, after=after, limit=min(limit, _PAGE), key=key)
            for event in page:
                if json:
                    print_json(event, indent=None)
                else:
                    out.print(_event_line(event), soft_wrap=True)
                after, limit = event.number, limit - 1
            if len(page) < _PAGE:
                if not follow or summary.ended_at:
                    return
                await asyncio.sleep(0.3)


def _event_line(event: "EventView") -> Any:
    from rich.text import Text

    from retinue.cli.output import one_line

    facts = []
    for name, value in event.payload.items():
        shown = value.get("summary") if isinstance(value, dict) and "snapshot" in value else value
        if shown not in (None, "", 0) and name not in ("position", "code", "key", "temporal_run_id"):
            facts.append(f"{name}={one_line(shown, 200 if name == 'error' else 80)}")
    style = "red" if "error" in event.payload else "bold"
    when = f"{event.number:>5} {event.timestamp.astimezone():%H:%M:%S.%f}"[:-3]
    text = Text.assemble(
        (when, "dim"), f"  {one_line(event.task_key or '(run)', 60):<20} ", (f"{event.event_type:<20}", style)
    )
    text.append(f" {' '.join(facts)}".rstrip())
    return text.append(f"\n{'':20}because {one_line(event.reasoning, 300)}", "italic") if event.reasoning else text


async def artifacts(
    run: RunName,
    /,
    *,
    save: Annotated[Path | None, Parameter(help="Write the latest version of each into this folder.")] = None,
    force: Annotated[bool, Parameter(help="Overwrite files that differ.")] = False,
    json: AsJson = False,
) -> None:
    """List a run's artifacts, or save them to a folder."""
    from retinue.cli import output

    async with open_client() as client:
        found = await client.artifacts(run)
        if save:
            for artifact in found:
                _save(save, artifact.name, await client.artifact(run, artifact.name), force)
    if json:
        output.print_json(found)
    elif found:
        rows = [[a.name, str(a.version), f"{a.size:,}", a.task_key or "(input)"] for a in found]
        output.show(
            output.out, output.table(("artifact", "version", "bytes", "written by"), rows, right=("version", "bytes"))
        )
    if save or not found:
        output.print_stderr(
            f"Saved {output.counted(len(found), 'artifact')} to {save}." if found else "The run has no artifacts."
        )


def _save(folder: Path, name: str, content: bytes, force: bool) -> None:
    path = folder / name
    try:
        if not path.resolve().is_relative_to(folder.resolve()):
            raise user_error(f"The artifact {name!r} would be saved outside {folder}. Choose an empty folder.")
        if path.exists() and not force and path.read_bytes() != content:
            raise user_error(f"{path} exists and differs. Choose another folder, or pass --force.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise user_error(f"{path} cannot be written: {error.strerror}.") from None


COMMANDS = [runs, tasks, show, events, artifacts]
