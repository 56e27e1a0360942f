"""The commands `runs`, `tasks`, `show`, `events` and `artifacts`."""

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
    open_client,
    user_error,
)
from retinue.cli.filters import FIRST_PAGE, NO_RUN_FILTERS, NO_TASK_FILTERS, PageFlags, RunFilterFlags, TaskFilterFlags

if TYPE_CHECKING:
    from retinue.client import Client
    from retinue.inspection.views import EventView, TaskDetail, TaskEntry

_PAGE = 1000


async def runs(*, filters: RunFilterFlags = NO_RUN_FILTERS, page: PageFlags = FIRST_PAGE) -> None:
    """List runs, the newest first."""
    from retinue.cli import output, spreadsheets

    async with open_client() as client:
        found = await client.runs(**filters.options(), **page.options())
    if page.json:
        output.print_json(found)
        return
    if page.csv:
        spreadsheets.print_runs(found)
    elif found:
        output.show(output.out, output.run_table(found))
    page.print_footer(filters, len(found), "runs")


async def tasks(
    run: Annotated[str | None, Parameter(help="Only those of this run, in order.")] = None,
    /,
    *,
    filters: TaskFilterFlags = NO_TASK_FILTERS,
    page: PageFlags = FIRST_PAGE,
) -> None:
    """List or search tasks, the newest first. With --csv, their inputs and outputs too."""
    from retinue.cli import output, spreadsheets

    async with open_client() as client:
        found = await client.tasks(run, **filters.options(), **page.options(), content=page.csv)
    if page.json:
        output.print_json(found)
        return
    if page.csv:
        spreadsheets.print_tasks(found)
    elif found:
        _print_tasks(found, of_one_run=bool(run), is_search=bool(filters.text))
    page.print_footer(filters, len(found), "tasks")


def _print_tasks(found: list["TaskEntry"], *, of_one_run: bool, is_search: bool) -> None:
    from retinue.cli import output

    rows: list[Any] = [
        [task.run_id, output.one_line(task.key, 80), output.status_text(task.status),
         output.elapsed(task.started_at, task.ended_at), output.tokens(task.usage),
         output.one_line(task.excerpt or "", 160) if is_search
         else output.one_line(task.error or task.excerpt or "", 80)]
        for task in found
    ]  # fmt: skip
    headings = ("run", "task", "status", "time", "tokens", "found" if is_search else "input or error")
    used = (1, 2, 3, 4, 5) if of_one_run else (0, 1, 2, 5)
    cells = [[row[index] for index in used] for row in rows]
    output.show(
        output.out, output.table([headings[index] for index in used], cells, right=headings[3:5], prose=headings[5])
    )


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
