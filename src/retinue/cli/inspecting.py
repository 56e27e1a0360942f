"""runs, tasks, show, events and artifacts."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from retinue.cli.common import AsJson, Key, Limit, Offset, Reveal, RunName, open_client, refusal

if TYPE_CHECKING:
    from retinue.inspection.views import EventView

_PAGE = 1000

Team = Annotated[str | None, Parameter(help="Only this team.")]
Agent = Annotated[str | None, Parameter(help="Only this subagent.")]
Since = Annotated[str | None, Parameter(help="From this time, like 2025-03-01T14:30, or this long ago, like 7d.")]
Until = Annotated[str | None, Parameter(help="Before this time.")]
Search = Annotated[
    str | None, Parameter(help="Only with this in the name, input, output or error.", allow_leading_hyphen=True)
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Filters:
    team: Team = None
    agent: Agent = None
    status: Annotated[str | None, Parameter(help="Like failed, or failed,timed_out, or open.")] = None
    since: Since = None
    until: Until = None
    text: Search = None
    limit: Limit = 20
    offset: Offset = 0
    reveal: Reveal = False

    def say_more(self, count: int, noun: str) -> None:
        from retinue.cli.output import say

        if count == self.limit:
            say(f"There may be more: add --offset {self.offset + self.limit}.", "dim")
        elif not count:
            hint = " What is masked is searched only with --reveal." * bool(self.text and not self.reveal)
            say(f"There are no {noun}." if self == _FILTERS else f"No {noun} match.{hint}")


_FILTERS = Filters()


async def runs(*, filters: Filters = _FILTERS, json: AsJson = False) -> None:
    """List runs, the newest first."""
    from retinue.cli import output as o

    async with open_client() as client:
        found = await client.runs(**vars(filters))
    if json:
        o.print_json(found)
        return
    rows: list[Any] = [
        [r.run_id, r.team, o.status_text(r.status), o.moment(r.created_at), o.elapsed(r.started_at, r.ended_at),
         o.tokens(r.usage), o.dollars(r.usage.usd)]
        for r in found
    ]  # fmt: skip
    headings = ("run", "team", "status", "created", "time", "tokens", "cost")
    if rows:
        o.show(o.out, o.table(headings, rows, right=headings[4:]))
    filters.say_more(len(found), "runs")


async def tasks(
    run: Annotated[str | None, Parameter(help="Only those of this run, in order.")] = None,
    /,
    *,
    filters: Filters = _FILTERS,
    json: AsJson = False,
) -> None:
    """List or search tasks, the newest first."""
    from retinue.cli import output as o

    async with open_client() as client:
        found = await client.tasks(run, **vars(filters))
    if json:
        o.print_json(found)
        return
    rows: list[Any] = [
        [t.run_id, o.line(t.key, 80), o.status_text(t.status), o.elapsed(t.started_at, t.ended_at), o.tokens(t.usage),
         o.line((not filters.text and t.error) or t.excerpt or "", 160 if filters.text else 80)]
        for t in found
    ]  # fmt: skip
    headings = ("run", "task", "status", "time", "tokens", "found" if filters.text else "input or error")
    used = (1, 2, 3, 4, 5) if run else (0, 1, 2, 5)
    if rows:
        cells = [[row[index] for index in used] for row in rows]
        o.show(o.out, o.table([headings[index] for index in used], cells, right=headings[3:5], prose=headings[5]))
    filters.say_more(len(found), "tasks")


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
    from retinue.cli import output as o
    from retinue.cli.transcript import print_task
    from retinue.cli.tree import run_tree

    async with open_client() as client:
        row, task = await client._task(run, key)
        if task["parent_id"]:
            detail = await client.task(task["task_id"], reveal=reveal)
            o.print_json(detail) if json else print_task(detail, full=full)
            return
        view = await client.show(row["run_id"], reveal=reveal, limit=None if json else 0)
        if json:
            o.print_json(view)
            return
        view.tasks = (await client._glance(view.run_id, 500)).tasks
    o.show(o.out, run_tree(view))
    if row["forgotten_at"]:
        print(f"\nIts content was forgotten on {o.moment(row['forgotten_at'])}.")
    elif view.error:
        print(f"\nError: {o.readable(view.traceback or view.error)[:20_000]}")
    elif view.status == "succeeded":
        print(f"\n{o.readable(view.output)}")
    if view.seal:
        o.say(f"\nSeal: {view.seal}", "dim")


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
            row = await client._run(run)
            run, page = row["run_id"], await client.events(row["run_id"], after=after, limit=min(limit, _PAGE), key=key)
            for event in page:
                print_json(event, indent=None) if json else out.print(_event_line(event), soft_wrap=True)
                after, limit = event.number, limit - 1
            if len(page) < _PAGE:
                if not follow or row["ended_at"]:
                    return
                await asyncio.sleep(0.3)


def _event_line(event: "EventView") -> Any:
    from rich.text import Text

    from retinue.cli.output import line

    facts = []
    for name, value in event.payload.items():
        shown = value.get("summary") if isinstance(value, dict) and "snapshot" in value else value
        if shown not in (None, "", 0) and name not in ("position", "code", "key", "temporal_run_id"):
            facts.append(f"{name}={line(shown, 200 if name == 'error' else 80)}")
    style = "red" if "error" in event.payload else "bold"
    when = f"{event.number:>5} {event.timestamp.astimezone():%H:%M:%S.%f}"[:-3]
    text = Text.assemble(
        (when, "dim"), f"  {line(event.task_key or '(run)', 60):<20} ", (f"{event.event_type:<20}", style)
    )
    text.append(f" {' '.join(facts)}".rstrip())
    return text.append(f"\n{'':20}because {line(event.reasoning, 300)}", "italic") if event.reasoning else text


async def artifacts(
    run: RunName,
    /,
    *,
    save: Annotated[Path | None, Parameter(help="Write the latest version of each into this folder.")] = None,
    force: Annotated[bool, Parameter(help="Overwrite files that differ.")] = False,
    json: AsJson = False,
) -> None:
    """List a run's artifacts, or save them to a folder."""
    from retinue.cli import output as o

    async with open_client() as client:
        found = await client.artifacts(run)
        for artifact in found if save else ():
            assert save
            _save(save, artifact.name, await client.artifact(run, artifact.name), force)
    if json:
        o.print_json(found)
    elif found:
        rows = [[a.name, str(a.version), f"{a.size:,}", a.task_key or "(input)"] for a in found]
        o.show(o.out, o.table(("artifact", "version", "bytes", "written by"), rows, right=("version", "bytes")))
    if save or not found:
        o.say(f"Saved {o.counted(len(found), 'artifact')} to {save}." if found else "The run has no artifacts.")


def _save(folder: Path, name: str, content: bytes, force: bool) -> None:
    path = folder / name
    try:
        if not path.resolve().is_relative_to(folder.resolve()):
            raise refusal(f"The artifact {name!r} would be saved outside {folder}. Choose an empty folder.")
        if path.exists() and not force and path.read_bytes() != content:
            raise refusal(f"{path} exists and differs. Choose another folder, or pass --force.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise refusal(f"{path} cannot be written: {error.strerror}.") from None


COMMANDS = [runs, tasks, show, events, artifacts]
