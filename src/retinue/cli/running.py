"""The commands `run`, `wait`, `rerun` and `fork`."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from retinue.cli.bulk import BulkOutcome, act_on_many, check_one_run
from retinue.cli.common import (
    AsJson,
    Confirmed,
    NewLabels,
    RunName,
    RunOrFilters,
    open_client,
    read_labels_flag,
    read_seconds,
    read_text,
    read_value,
    split_pairs,
)
from retinue.cli.filters import NO_RUN_FILTERS, RunFilterFlags
from retinue.cli.options import NO_INPUT_FLAGS, NO_RERUN_FLAGS, NO_START_FLAGS, InputFlags, RerunFlags, StartFlags
from retinue.types.wording import first_few

if TYPE_CHECKING:
    from retinue.client import Client
    from retinue.inspection.views import Forecast

RunId = Annotated[str | None, Parameter(name="--id", help="The new run's id.")]
Timeout = Annotated[str | None, Parameter(help="Stop following after this long, like 90s or 5m, with exit status 3.")]
DryRun = Annotated[bool, Parameter(help="Say why each task would run or be reused, and start nothing.")]

_KEYS_SHOWN = 30


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FollowFlags:
    """The flags that say what a command does once it has started a run."""

    detach: Annotated[bool, Parameter(help="Print the run's id and return. A worker must serve it.")] = False
    timeout: Timeout = None
    json: AsJson = False

    @property
    def shows_text(self) -> bool:
        """Whether the command will show what agents write, as it does on a terminal."""
        from retinue.cli.output import err

        return err.is_terminal and not self.detach


NO_FOLLOW_FLAGS = FollowFlags()


async def run(
    team: Annotated[str, Parameter(help="A team's name, or the path of a team file or an agent file.")],
    /,
    *,
    inputs: InputFlags = NO_INPUT_FLAGS,
    id: RunId = None,
    thread: Annotated[
        str | None, Parameter(help="Follow the earlier runs of this name: wait for them, and see the last good one.")
    ] = None,
    flags: StartFlags = NO_START_FLAGS,
    following: FollowFlags = NO_FOLLOW_FLAGS,
) -> int:
    """Start a team and follow it. Where no worker is alive, serve it too."""
    from retinue.cli.output import print_stderr

    timeout = read_seconds(following.timeout)
    async with open_client() as client:
        view = await client.team(team, workdir=flags.workdir)
        for warning in view.warnings:
            print_stderr(f"Warning: {warning}", "yellow")
        if view.uses_thread and thread is None:
            print_stderr("Warning: this team builds on its earlier runs. Without --thread NAME it has none.", "yellow")
        given = inputs.read(view.input)
        await client.check_input(team, given.value, workdir=flags.workdir)  # before any server is fetched or started
        options = flags.options() | {"id": id, "files": given.artifacts, "stream": following.shows_text}
        run_id = await client.start(team, given.value, thread=thread, **options)
        if id and (await client.summary(run_id)).revision > 1:
            print_stderr(f"The id {run_id} was in use, so this reruns that run, and reuses what still holds.", "yellow")
        return await _after_start(client, run_id, following, timeout)


async def wait(
    run: RunName,
    /,
    *,
    serve: Annotated[bool, Parameter(help="Serve the run where no worker is alive.")] = False,
    timeout: Timeout = None,
    json: AsJson = False,
) -> int:
    """Follow a run to its end, and print its output."""
    from retinue.cli.follow import follow

    async with open_client() as client:
        return await follow(client, run, as_json=json, timeout=read_seconds(timeout), serve=serve)


async def rerun(
    run: RunOrFilters = None,
    key: Annotated[str | None, Parameter(help="Only this task. One that has succeeded is done afresh.")] = None,
    /,
    *,
    flags: RerunFlags = NO_RERUN_FLAGS,
    filters: RunFilterFlags = NO_RUN_FILTERS,
    dry_run: Annotated[
        bool, Parameter(help="Start nothing. Say why each task would run or be reused, or with filters list the runs.")
    ] = False,
    yes: Confirmed = False,
    following: FollowFlags = NO_FOLLOW_FLAGS,
) -> int:
    """Run again what failed, was never reached, or now has a different input. With filters, in many runs."""
    from retinue.client.options import parse_budget

    timeout, options = read_seconds(following.timeout), flags.options()
    async with open_client() as client:
        if run is None:
            parse_budget(flags.budget)  # a mistake is then reported once, and not for each run
            start = partial(client.rerun, **options)
            outcome = await act_on_many(
                client, "rerun", filters, start, dry_run=dry_run, yes=yes, as_json=following.json
            )
            return outcome.status if dry_run else await _after_many(client, outcome, following, timeout)
        check_one_run("rerun", run, filters)
        if dry_run:
            return _print_forecast(await client.forecast(run, fork=False, key=key, **options), following.json)
        run_id = await client.rerun(run, key=key, stream=following.shows_text, **options)
        return await _after_start(client, run_id, following, timeout)


async def fork(
    run: RunName,
    /,
    *,
    inputs: InputFlags = NO_INPUT_FLAGS,
    id: RunId = None,
    output: Annotated[list[str] | None, Parameter(json_list=False, help="KEY=JSON replaces a task's output.")] = None,
    instructions: Annotated[
        list[str] | None, Parameter(json_list=False, help="AGENT=TEXT or AGENT=@FILE replaces an agent's instructions.")
    ] = None,
    labels: NewLabels = None,
    flags: RerunFlags = NO_RERUN_FLAGS,
    dry_run: DryRun = False,
    following: FollowFlags = NO_FOLLOW_FLAGS,
) -> int:
    """Start a new run from an old one, reusing all that is unchanged."""
    from retinue.cli.output import print_stderr
    from retinue.types.errors import suggest

    timeout, options = read_seconds(following.timeout), flags.options() | {"labels": read_labels_flag(labels)}
    outputs, texts = split_pairs(output, "KEY=JSON"), split_pairs(instructions, "AGENT=TEXT")
    options["outputs"] = {key: read_value(text, f"--output {key}") for key, text in outputs.items()}
    options["instructions"] = {name: read_text(text) for name, text in texts.items()}
    async with open_client() as client:
        original = await client.run_input(run)
        given = inputs.read(original.json_schema, base=original.value)
        if inputs.pairs and not inputs.input:
            known = original.value or {}
            for field in given.value.keys() - known.keys():
                print_stderr(f"Warning: the run's input had no field {field!r}.{suggest(field, known)}", "yellow")
        options |= {"id": id, "files": given.artifacts, "stream": following.shows_text}
        if dry_run:
            return _print_forecast(await client.forecast(run, given.value, **options), following.json)
        return await _after_start(client, await client.fork(run, given.value, **options), following, timeout)


async def _after_start(client: "Client", run_id: str, following: FollowFlags, timeout: float | None) -> int:
    """Prints where the run can be seen, then follows it or detaches. Returns the command's exit status."""
    from retinue.cli.follow import follow, no_worker_hint
    from retinue.cli.output import print_json, print_stderr
    from retinue.inspection.links import console_link
    from retinue.settings import Settings

    print_stderr(f"Started run {run_id}")
    settings = Settings()
    if link := settings.web_link(run_id):
        print_stderr(f"Temporal Web: {link}", "dim")
    if link := console_link(settings, run_id):
        print_stderr(f"Console: {link}", "dim")
    if not following.detach:
        return await follow(client, run_id, as_json=following.json, timeout=timeout, serve=True)
    if not (await client.status(run_id)).workers:
        print_stderr(no_worker_hint(run_id), "yellow")
    if following.json:
        print_json(await client.wait(run_id, timeout=0))
    else:
        print(run_id)
    return 0


async def _after_many(client: "Client", started: BulkOutcome, following: FollowFlags, timeout: float | None) -> int:
    """Follows the runs or detaches, and prints them. Returns the command's exit status."""
    from retinue.cli import output
    from retinue.cli.follow import follow_many

    status = 0
    if started.run_ids and not following.detach:
        status = await follow_many(client, started.run_ids, timeout)
    elif started.run_ids and not (await client.status(started.run_ids[0])).workers:
        output.print_stderr("No worker is alive. Start `retinue worker`.", "yellow")
    runs = [await client.summary(run_id) for run_id in started.run_ids]
    if following.json:
        output.print_json(runs)
    elif following.detach:
        for run in runs:
            print(run.run_id)
    elif runs:
        output.show(output.out, output.run_table(runs))
        counts = Counter("partial" if run.status == "succeeded" and run.failed_tasks else run.status for run in runs)
        output.print_stderr(", ".join(f"{count:,} {name}" for name, count in counts.most_common()) + ".")
    return status or started.status or int(not following.detach and any(run.status != "succeeded" for run in runs))


def _print_forecast(forecast: "Forecast", as_json: bool) -> int:
    from retinue.cli.output import print_json, safe

    if as_json:
        print_json(forecast)
        return 0
    _print_tasks("Would reuse", forecast.reused, forecast.reasons)
    if forecast.replaced:
        _print_tasks("Would replace", forecast.replaced, forecast.reasons)
    _print_tasks("Would run", forecast.to_run, forecast.reasons)
    if forecast.left:
        _print_tasks("Would leave", forecast.left, forecast.reasons)
    if forecast.undecided:
        _print_tasks("May run", forecast.undecided, forecast.reasons)
    if forecast.reusable:
        print(f"Up to {len(forecast.reusable):,} of those would be reused.")
    if forecast.unseen:
        print("It cannot see:")
    for line in forecast.unseen:
        print(safe(f"  {line}"))
    return 0


def _print_tasks(verb: str, keys: list[str], reasons: dict[str, str]) -> None:
    """Tasks with the same reason share a line."""
    from retinue.cli.output import counted, safe

    print(safe(f"{verb} {counted(len(keys), 'task')}{': ' * bool(keys)}{first_few(keys, _KEYS_SHOWN)}"))
    by_reason = defaultdict(list)
    for key in keys:
        by_reason[reasons[key]].append(key)
    for reason, alike in by_reason.items():
        print(safe(f"  {'each of them' if len(alike) == len(keys) > 1 else first_few(alike, _KEYS_SHOWN)}: {reason}"))
