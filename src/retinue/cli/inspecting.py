"""runs, show, events and artifacts."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from retinue.cli.common import AsJson, Key, Limit, Offset, Reveal, RunName, open_client, refusal

if TYPE_CHECKING:
    from retinue.insight.views import EventView

_PAGE = 1000


async def runs(*, limit: Limit = 20, json: AsJson = False) -> None:
    """List runs, the newest first."""
    from retinue.cli import output as o

    async with open_client() as client:
        found = await client.runs(limit=limit)
    if json:
        o.print_json(found)
    elif not found:
        o.say("There are no runs.")
    else:
        rows: list[Any] = [
            [r.run_id, r.team, o.status_text(r.status), o.moment(r.created_at), o.elapsed(r.started_at, r.ended_at),
             o.tokens(r.usage), o.dollars(r.usage.usd)]
            for r in found
        ]  # fmt: skip
        headings = ("run", "team", "status", "created", "time", "tokens", "cost")
        o.show(o.out, o.table(headings, rows, right=headings[4:]))


async def show(run: RunName, /, *, reveal: Reveal = False, json: AsJson = False) -> None:
    """Show a run's tree of tasks."""
    from retinue.cli import output as o
    from retinue.cli.tree import run_tree

    async with open_client() as client:
        view = await client.show(run, reveal=reveal, limit=None if json else 0)
        if json:
            o.print_json(view)
            return
        view.tasks = (await client._glance(view.run_id, 500)).tasks
    o.show(o.out, run_tree(view))
    if view.error:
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


COMMANDS = [runs, show, events, artifacts]
