"""run, wait, rerun and fork."""

import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from retinue.cli import common
from retinue.cli.common import AsJson, BudgetText, InputFile, Models, Pairs, RunName, open_client

if TYPE_CHECKING:
    from retinue.client import Client

RunId = Annotated[str | None, Parameter(name="--id", help="The new run's id.")]
Timeout = Annotated[str | None, Parameter(help="Stop following after this long, like 90s or 5m, with exit status 3.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Following:
    detach: Annotated[bool, Parameter(help="Print the run's id and return. A worker must serve it.")] = False
    timeout: Timeout = None
    json: AsJson = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Changes:
    model: Models = None
    budget: BudgetText = None
    latest: Annotated[bool, Parameter(help="Take the team file as it is now, not as the run froze it.")] = False
    refresh: Annotated[bool, Parameter(help="Do `read` tools again, in case what they read has changed.")] = False
    dry_run: Annotated[bool, Parameter(help="Say what would be reused, and start nothing.")] = False

    def options(self) -> dict[str, Any]:
        return {"budget": self.budget, "latest": self.latest, "refresh": self.refresh} | common.model_options(
            self.model
        )


_FOLLOWING, _CHANGES = Following(), Changes()


async def run(
    team: Annotated[str, Parameter(help="A team's name, or the path of a team file or an agent file.")],
    /,
    *,
    pairs: Pairs = None,
    input: InputFile = None,
    id: RunId = None,
    model: Models = None,
    budget: BudgetText = None,
    following: Following = _FOLLOWING,
) -> int:
    """Start a team and follow it. Where no worker is alive, serve it too."""
    from retinue.cli.output import say
    from retinue.definitions.inputs import read_input

    seconds = _seconds(following.timeout)
    async with open_client() as client:
        loaded = client._project.load(team)
        for warning in loaded.warnings:
            say(f"Warning: {warning}", "yellow")
        given = read_input(pairs or (), input, schema=loaded.spec.input)
        client._project.check_input(loaded.spec, given.value)  # before any server is fetched or started
        options: Any = {"id": id, "budget": budget, "files": given.artifacts} | common.model_options(model)
        return await _started(client, await client.start(team, given.value, **options), following, seconds)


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
        return await follow(client, run, as_json=json, timeout=_seconds(timeout), serve=serve)


async def rerun(run: RunName, /, *, changes: Changes = _CHANGES, following: Following = _FOLLOWING) -> int:
    """Run again what failed, was never reached, or now has a different input."""
    seconds = _seconds(following.timeout)
    async with open_client() as client:
        if changes.dry_run:
            return _print_forecast(await client.forecast(run, fork=False, **changes.options()), following.json)
        return await _started(client, await client.rerun(run, **changes.options()), following, seconds)


async def fork(
    run: RunName,
    /,
    *,
    pairs: Pairs = None,
    input: InputFile = None,
    id: RunId = None,
    output: Annotated[list[str] | None, Parameter(json_list=False, help="KEY=JSON replaces a task's output.")] = None,
    instructions: Annotated[
        list[str] | None, Parameter(json_list=False, help="AGENT=TEXT or AGENT=@FILE replaces an agent's instructions.")
    ] = None,
    changes: Changes = _CHANGES,
    following: Following = _FOLLOWING,
) -> int:
    """Start a new run from an old one, reusing all that is unchanged."""
    from retinue.cli.output import say
    from retinue.definitions.inputs import read_input
    from retinue.types.errors import suggest

    seconds, options = _seconds(following.timeout), changes.options()
    outputs, texts = common.split_pairs(output, "KEY=JSON"), common.split_pairs(instructions, "AGENT=TEXT")
    options["outputs"] = {key: common.read_value(text, f"--output {key}") for key, text in outputs.items()}
    options["instructions"] = {name: common.read_text(text) for name, text in texts.items()}
    async with open_client() as client:
        row = await client._run(run)
        old = await (await client._store()).snapshot_values([row["input"], row["definition"]])
        given = read_input(
            pairs or (), input, base=old.get(row["input"]), schema=old.get(row["definition"], {}).get("input")
        )
        before = old.get(row["input"]) or {}
        for field in given.value.keys() - before.keys() if pairs and not input else ():
            say(f"Warning: the run's input had no field {field!r}.{suggest(field, before)}", "yellow")
        options |= {"id": id, "files": given.artifacts}
        if changes.dry_run:
            return _print_forecast(await client.forecast(run, given.value, **options), following.json)
        return await _started(client, await client.fork(run, given.value, **options), following, seconds)


def _seconds(timeout: str | None) -> float | None:
    from retinue.types.options import seconds

    try:
        return None if timeout is None else float(str(seconds(timeout)))
    except ValueError as error:
        raise common.refusal(f"--timeout: {error}.") from None


async def _started(client: "Client", run_id: str, following: Following, timeout: float | None) -> int:
    from retinue.cli.follow import follow
    from retinue.cli.output import print_json, say
    from retinue.console.link import console_link

    say(f"Started run {run_id}")
    if link := client._settings.web_link(run_id):
        say(f"Temporal Web: {link}", "dim")
    if link := console_link(client._settings, run_id):
        say(f"Console: {link}", "dim")
    if not following.detach:
        return await follow(client, run_id, as_json=following.json, timeout=timeout, serve=True)
    if not (await (await client._store()).fetch("workers.alive", client._settings.task_queue))[0]["count"]:
        say(f"No worker is alive. Start `retinue worker`, or `retinue wait {shlex.quote(run_id)} --serve`.", "yellow")
    if following.json:
        print_json(await client.wait(run_id, timeout=0))
    else:
        print(run_id)
    return 0


def _print_forecast(forecast: Any, as_json: bool) -> int:
    from retinue.cli.output import counted, print_json, safe

    if as_json:
        print_json(forecast)
        return 0
    for verb, keys in (("reuse", forecast.reused), ("replace", forecast.replaced), ("run", forecast.to_run)):
        if keys or verb != "replace":
            listed = ", ".join(keys[:30]) + ", …" * (len(keys) > 30)
            print(safe(f"Would {verb} {counted(len(keys), 'task')}{': ' * bool(keys)}{listed}"))
    if forecast.to_run:
        print("What depends on those is run too, unless they give the same outputs as before.")
    return 0
