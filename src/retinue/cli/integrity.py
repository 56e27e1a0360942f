"""The commands `verify`, `export`, `import`, `archive` and `forget`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter
from cyclopts.validators import Number

from retinue.cli.common import AsJson, By, Reason, RunName, open_client, user_error

if TYPE_CHECKING:
    from retinue.integrity.views import RunFile, Verification

Seal = Annotated[str | None, Parameter(help="A seal that `show`, `export` or `verify` printed earlier, as a witness.")]

_WITNESS_LABELS = {"temporal": "Temporal's history", "seal": "the seal that you gave"}
_PROBLEMS_SHOWN = 10


async def verify(
    run: Annotated[str | None, Parameter(help="A run's id, `last`, or an export's path or URL.")] = None,
    /,
    *,
    all: Annotated[bool, Parameter(help="Check every run and that none is gone, and print a seal over all.")] = False,
    seal: Seal = None,
    json: AsJson = False,
) -> int:
    """Check that a run's record is whole and unchanged. A file needs no server."""
    from retinue.cli.output import print_json

    if all == (run is not None):
        raise user_error("--all takes no run." if all else "Name a run or a file, or give --all.")
    if run is None:
        return await _verify_all(seal, json)
    is_file = run.endswith(".jsonl") or (len(run) < 250 and "\0" not in run and Path(run).is_file())
    async with open_client() as client:
        result = await (client.verify_file if is_file else client.verify)(run, seal)
    (print_json if json else _print_verification)(result)
    return 0 if result.ok else 1


async def _verify_all(seal: str | None, json: bool) -> int:
    from rich.progress import Progress

    from retinue.cli import output

    with Progress(console=output.err, transient=True, disable=not output.err.is_terminal) as bar:
        task = bar.add_task("Verifying", total=None)
        async with open_client() as client:
            result = await client.verify_all(
                seal, progress=lambda done, total: bar.update(task, completed=done, total=total)
            )
    if json:
        output.print_json(result)
        return 0 if result.ok else 1
    failures = [f"Run {run.run_id} does not verify. {run.problems[0].message}" for run in result.failed]
    facts = {
        "problem": _first_few(result.problems + failures),
        "checked": [output.counted(result.runs, "run")],
        "archived": _first_few([f"{run_id} -> {path}" for run_id, path in result.archived_since.items()]),
        "uncovered": result.uncovered,
        "seal": [result.seal],
    }
    _print_outcome("The record", result.ok, facts)
    return 0 if result.ok else 1


def _first_few(lines: list[str]) -> list[str]:
    return lines[:_PROBLEMS_SHOWN] + ["There are more; see --json."] * (len(lines) > _PROBLEMS_SHOWN)


def _print_verification(result: "Verification") -> None:
    from retinue.cli import output

    counts = {"task": result.tasks, "event": result.events, "snapshot": result.snapshots}
    facts = {
        "problem": _first_few([problem.message for problem in result.problems]),
        "checked": [", ".join(output.counted(number, noun) for noun, number in counts.items())],
        "witness": [" and ".join(_WITNESS_LABELS[name] for name in result.witnesses) or "none"],
        "uncovered": result.uncovered,
        "seal": [result.seal] if result.seal and result.ok else [],
    }
    _print_outcome(result.run_id, result.ok, facts)


def _print_outcome(subject: str, ok: bool, facts: dict[str, list[str]]) -> None:
    from rich.text import Text

    from retinue.cli import output

    outcome = ("verifies", "green") if ok else ("does not verify", "red")
    output.out.print(Text.assemble((output.safe(subject), "bold"), " ", outcome), soft_wrap=True)
    for name, lines in facts.items():
        for text in lines:
            print(f"  {name:<11}{output.one_line(text, 400)}")


async def export(
    run: RunName,
    to: Annotated[
        str, Parameter(help="A file or a folder, also as s3://BUCKET/KEY. By default RUN.jsonl, here.")
    ] = ".",
    /,
    *,
    force: Annotated[bool, Parameter(help="Overwrite the file if it exists.")] = False,
    json: AsJson = False,
) -> None:
    """Write a finished run to a file, whole and unmasked. Encrypted content stays encrypted."""
    from retinue.cli.output import print_json, print_stderr

    async with open_client() as client:
        written = await client.export(run, to, overwrite=force)
    if json:
        print_json(written)
    else:
        _print_file(written)
        print_stderr(f"Seal: {written.seal}", "dim")


def _print_file(written: "RunFile") -> None:
    from rich.filesize import decimal

    from retinue.cli.output import safe

    print(safe(f"{written.run_id} -> {written.path} ({decimal(written.bytes)})"), flush=True)


async def import_(
    *files: Annotated[str, Parameter(help="Paths or URLs of files that `export` or `archive` wrote.")],
    seal: Seal = None,
    trust: Annotated[bool, Parameter(help="Let reruns and forks start the file's commands and MCP servers.")] = False,
    json: AsJson = False,
) -> None:
    """Add exported runs to the database. A file that does not verify is refused."""
    from retinue.cli.output import print_json, print_stderr, safe
    from retinue.settings import Settings

    if not files or (seal and len(files) > 1):
        raise user_error("--seal goes with one file." if files else "Name the files to import.")
    imported = []
    async with open_client() as client:
        for file in files:
            imported.append(result := await client.import_run(file, seal, trust=trust))
            if not json:
                print(
                    safe(f"Imported {result.run_id}." if result.added else f"{result.run_id} is already here."),
                    flush=True,
                )
            if result.needs_trust:
                print_stderr("\n  ".join(["A rerun or a fork would have workers use:", *result.needs_trust]), "yellow")
                if not Settings().config.trust_imports:
                    print_stderr("That is refused until you give --trust, here or there.", "yellow")
    if json:
        print_json(imported)


async def archive(
    *runs: Annotated[str, Parameter(help="These runs, whatever their age. By default all that are due.")],
    older_than: Annotated[str, Parameter(help="How long ago a run must have ended.", show_default=True)] = "7d",
    keep: Annotated[
        int,
        Parameter(help="The newest finished runs that stay.", validator=Number(gte=0, lte=10**9), show_default=True),
    ] = 100,
    to: Annotated[
        str | None,
        Parameter(
            help="A folder, or s3://BUCKET/PREFIX. By default that of retinue.yaml, or `archive` in RETINUE_HOME."
        ),
    ] = None,
    dry_run: Annotated[bool, Parameter(help="List the runs that are due, and change nothing.")] = False,
    json: AsJson = False,
) -> int:
    """Move old runs to export files. Each file is checked before its run is removed."""
    from retinue.cli import output

    async with open_client() as client:
        result = await client.archive(
            runs or None,
            older_than=older_than,
            keep=keep,
            to=to,
            dry_run=dry_run,
            progress=None if json else _print_file,
        )
    if json:
        output.print_json(result)
    elif not result.due:
        output.print_stderr(f"No run is due: none ended over {older_than} ago, other than the newest {keep}.")
    elif dry_run:
        print(output.safe("\n".join(result.due)))
    else:
        for reason in result.left.values():
            output.print_stderr(reason, "yellow")
        stayed = f" {len(result.left)} stayed." if result.left else ""
        output.print_stderr(f"Archived {output.counted(len(result.archived), 'run')}.{stayed}")
    return 1 if result.left else 0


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
    from retinue.cli import output

    async with open_client() as client:
        run_id = (await client.summary(run)).run_id
        if not (yes or _confirmed(run_id)):
            output.print_stderr("Nothing was erased.")
            return 1
        result = await client.forget(run_id, by=by, reason=reason)
    if json:
        output.print_json(result)
        return 0
    events, snapshots = output.counted(result.events, "event"), output.counted(result.snapshots_removed, "snapshot")
    print(output.safe(f"Forgot {run_id}: erased the content of {events} and {snapshots}."))
    if result.histories:
        print(f"Temporal is deleting {output.counted(result.histories, 'execution')} in the background.")
    if result.shared_with:
        output.print_stderr(
            f"Related forks, threads and evals keep what they share with it: {', '.join(result.shared_with)}.",
            "yellow",
        )
    for path in result.files:
        output.print_stderr(f"It was once archived to {path}. Delete that file too.", "yellow")
    output.print_stderr(f"Seal: {result.seal}", "dim")
    return 0


def _confirmed(run_id: str) -> bool:
    from retinue.cli.output import confirm

    if not sys.stdin.isatty():
        raise user_error(f"Forgetting {run_id} cannot be undone, and there is no terminal to ask on. Add --yes.")
    return confirm(f"This erases the inputs, outputs and reasoning of {run_id}, and cannot be undone. Go on?")


COMMANDS: list[Any] = [verify, export, import_, archive, forget]
