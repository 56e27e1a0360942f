"""The commands `worker` and `migrate`, and `up`, `down` and `status` for the embedded services."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from retinue.cli.common import AsJson, open_client, user_error


def worker(
    *,
    processes: Annotated[
        int, Parameter(help="Worker processes, each restarted if it dies.", validator=Number(gte=1, lte=256))
    ] = 1,
    slots: Annotated[
        int | None,
        Parameter(help="Subagents at once in each process. By default 256.", validator=Number(gte=1, lte=10**5)),
    ] = None,
    health_port: Annotated[
        int | None, Parameter(help="Serve /health and /metrics on this port.", validator=Number(gte=1, lte=65535))
    ] = None,
    health_host: Annotated[str, Parameter(help="The address of that port.", show_default=True)] = "127.0.0.1",
    log_json: Annotated[bool, Parameter(help="Log one JSON object a line.")] = False,
    until_idle: Annotated[bool, Parameter(help="Stop once no run has been open for 10 seconds.")] = False,
) -> int:
    """Serve the project's teams until stopped. On SIGTERM or Ctrl-C, calls in flight finish first."""
    from retinue.worker.process import WorkerOptions, run_worker

    if until_idle and processes > 1:
        raise user_error("--until-idle works with one process. Leave --processes out.")
    host = health_host.strip() or "127.0.0.1"  # an empty one would mean every address
    return run_worker(WorkerOptions(processes, slots, host, health_port, log_json, until_idle))


async def up(
    *,
    with_model: Annotated[bool, Parameter(help="Also the local model, unless RETINUE_MODEL names another.")] = False,
    json: AsJson = False,
) -> None:
    """Start the embedded services that have no address set."""
    import asyncio

    from retinue.journal.prices import is_local
    from retinue.settings import Settings
    from retinue.tools.threads import in_thread

    settings = Settings()
    starts: list[Callable[[], object]] = [settings.temporal_options]
    if with_model and is_local(model := settings.model or "local"):
        starts.append(lambda: settings.stack.local_model(model.partition(":")[2] or None))
    async with open_client() as client:
        await asyncio.gather(client.ping(), *map(in_thread, starts))  # each starts its server
    status(json=json)


def down() -> None:
    """Stop the embedded services. Their data stays."""
    from retinue.cli.output import print_stderr
    from retinue.settings import Settings

    Settings().stack.down()
    print_stderr("The embedded services are stopped. Their data stays.")


def status(*, json: AsJson = False) -> None:
    """Say which embedded services are running, and where."""
    from retinue.cli import output
    from retinue.settings import Settings

    settings = Settings()
    services = settings.stack.status()
    external = {
        "postgres": settings.database_url and "RETINUE_DATABASE_URL",
        "temporal": settings.temporal.get("target_host"),
    }
    if json:
        output.print_json([asdict(s) | {"log": str(s.log), "external": bool(external.get(s.name))} for s in services])
        return
    rows = [
        [s.name, "external", external[s.name], ""]
        if external.get(s.name) and not s.running
        else [s.name, "running" if s.running else "stopped", s.address or "", s.web_url or ""]
        for s in services
    ]
    output.show(output.out, output.table(("service", "status", "address", "web"), rows))  # type: ignore[arg-type]


async def migrate(
    *,
    grant: Annotated[
        str | None, Parameter(help="A Postgres role to give the least rights that a worker needs.")
    ] = None,
) -> None:
    """Bring the database to this release's schema."""
    async with open_client() as client:
        applied = await client.migrate()
        print("\n".join(f"applied {name}" for name in applied) or "The database is up to date.")
        if grant is not None:
            await client.grant_worker(grant)
            print(f"Role {grant!r} can run teams, and cannot erase events.")


COMMANDS = [worker, up, down, status, migrate]
