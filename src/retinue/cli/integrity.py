"""verify, export, import, archive and forget."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter
from cyclopts.validators import Number

from retinue.cli.common import AsJson, By, Reason, RunName, open_client, refusal

if TYPE_CHECKING:
    from retinue.integrity.views import RunFile, Verification

Seal = Annotated[str | None, Parameter(help="A seal that `show` or `export` printed earlier, as a witness.")]

_WITNESSES = {"temporal": "Temporal's history", "seal": "the seal that you gave"}
_PROBLEMS_SHOWN = 10


async def verify(
    run: Annotated[str, Parameter(help="A run's id, `last`, or an export file.")],
    /,
    *,
    seal: Seal = None,
    json: AsJson = False,
) -> int:
    """Check that a run's record is whole and unchanged. A file needs no server."""
    from retinue.cli.output import print_json

    is_file = run.endswith(".jsonl") or (len(run) < 250 and "\0" not in run and Path(run).is_file())
    async with open_client() as client:
        found = await (client.verify_file if is_file else client.verify)(run, seal)
    (print_json if json else _print_verification)(found)
    return 0 if found.ok else 1


def _print_verification(found: "Verification") -> None:
    from rich.text import Text

    from retinue.cli import output as o

    verdict = ("verifies", "green") if found.ok else ("does not verify", "red")
    o.out.print(Text.assemble((o.safe(found.run_id), "bold"), " ", verdict), soft_wrap=True)
    problems = [problem.message for problem in found.problems[:_PROBLEMS_SHOWN]]
    sizes = {"task": found.tasks, "event": found.events, "snapshot": found.snapshots}
    facts = {
        "problem": problems + ["There are more; see --json."] * (len(found.problems) > _PROBLEMS_SHOWN),
        "checked": [", ".join(o.counted(number, noun) for noun, number in sizes.items())],
        "witness": [" and ".join(_WITNESSES[name] for name in found.witnesses) or "none"],
        "uncovered": found.uncovered,
        "seal": [found.seal] if found.seal and found.ok else [],
    }
    for name, lines in facts.items():
        for text in lines:
            print(f"  {name:<11}{o.line(text, 400)}")


async def export(
    run: RunName,
    to: Annotated[str, Parameter(help="A file or a folder. By default RUN.jsonl, here.")] = ".",
    /,
    *,
    force: Annotated[bool, Parameter(help="Overwrite the file if it exists.")] = False,
    json: AsJson = False,
) -> None:
    """Write a finished run to a file, whole and unmasked. Encrypted content stays encrypted."""
    from retinue.cli.output import print_json, say

    async with open_client() as client:
        written = await client.export(run, to, overwrite=force)
    if json:
        print_json(written)
    else:
        _print_file(written)
        say(f"Seal: {written.seal}", "dim")


def _print_file(written: "RunFile") -> None:
    from rich.filesize import decimal

    from retinue.cli.output import safe

    print(safe(f"{written.run_id} -> {written.path} ({decimal(written.bytes)})"), flush=True)


async def import_(
    *files: Annotated[Path, Parameter(help="Files that `export` or `archive` wrote.")],
    seal: Seal = None,
    json: AsJson = False,
) -> None:
    """Add exported runs to the database. A file that does not verify is refused."""
    from retinue.cli.output import print_json, safe

    if not files or (seal and len(files) > 1):
        raise refusal("--seal goes with one file." if files else "Name the files to import.")
    imported = []
    async with open_client() as client:
        for file in files:
            imported.append(one := await client.import_run(file, seal))
            if not json:
                print(safe(f"Imported {one.run_id}." if one.added else f"{one.run_id} is already here."), flush=True)
    if json:
        print_json(imported)


async def archive(
    *runs: Annotated[str, Parameter(help="These runs, whatever their age. By default all that are due.")],
    older_than: Annotated[str, Parameter(help="How long ago a run must have ended.", show_default=True)] = "7d",
    keep: Annotated[
        int,
        Parameter(help="The newest finished runs that stay.", validator=Number(gte=0, lte=10**9), show_default=True),
    ] = 100,
    to: Annotated[Path | None, Parameter(help="The folder. By default `archive` in RETINUE_HOME.")] = None,
    dry_run: Annotated[bool, Parameter(help="List the runs that are due, and change nothing.")] = False,
    json: AsJson = False,
) -> int:
    """Move old runs to export files. Each file is checked before its run is removed."""
    from retinue.cli import output as o

    async with open_client() as client:
        done = await client.archive(
            runs or None,
            older_than=older_than,
            keep=keep,
            to=to,
            dry_run=dry_run,
            progress=None if json else _print_file,
        )
    if json:
        o.print_json(done)
    elif not done.due:
        o.say(f"No run is due: none ended over {older_than} ago, other than the newest {keep}.")
    elif dry_run:
        print(o.safe("\n".join(done.due)))
    else:
        for reason in done.left.values():
            o.say(reason, "yellow")
        o.say(f"Archived {o.counted(len(done.archived), 'run')}.{f' {len(done.left)} stayed.' * bool(done.left)}")
    return 1 if done.left else 0


async def forget(
    run: RunName,
    /,
    *,
    yes: Annotated[bool, Parameter(help="Do not ask.")] = False,
    reason: Reason = None,
    by: By = None,
    json: AsJson = False,
) -> int:
    """Erase a run's content for good, in the database and in Temporal. Its chains still verify."""
    from retinue.cli import output as o

    async with open_client() as client:
        run_id = (await client.summary(run)).run_id
        if not (yes or _confirmed(run_id)):
            o.say("Nothing was erased.")
            return 1
        done = await client.forget(run_id, by=by, reason=reason)
    if json:
        o.print_json(done)
        return 0
    erased = f"the content of {o.counted(done.events, 'event')} and {o.counted(done.snapshots_removed, 'snapshot')}"
    print(o.safe(f"Forgot {run_id}: erased {erased}."))
    if done.histories:
        print(f"Temporal is deleting {o.counted(done.histories, 'execution')} in the background.")
    if done.shared_with:
        o.say(f"Runs related by a fork keep what they share with it: {', '.join(done.shared_with)}.", "yellow")
    for path in done.files:
        o.say(f"It was once archived to {path}. Delete that file too.", "yellow")
    o.say(f"Seal: {done.seal}", "dim")
    return 0


def _confirmed(run_id: str) -> bool:
    from retinue.cli.output import say

    if not sys.stdin.isatty():
        raise refusal(f"Forgetting {run_id} cannot be undone, and there is no terminal to ask on. Add --yes.")
    say(f"This erases the inputs, outputs and reasoning of {run_id}, and cannot be undone. Go on? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


COMMANDS: list[Any] = [verify, export, import_, archive, forget]
