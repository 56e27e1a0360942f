"""worker, migrate, and the embedded services."""

import asyncio
import logging
import signal
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from retinue.cli.common import AsJson, open_client


async def worker(
    *,
    slots: Annotated[int | None, Parameter(help="Subagents at once. By default 256.", validator=Number(gte=1))] = None,
) -> None:
    """Serve the project's teams until stopped. On SIGTERM or Ctrl-C, calls in flight finish first."""
    from retinue.serving.worker import serve

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("retinue").setLevel(logging.INFO)
    stop = asyncio.Event()

    def stopping() -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping)
    await serve(Path(), stop, slots=slots)


async def up(*, json: AsJson = False) -> None:
    """Start the embedded services that have no address set."""
    async with open_client() as client:
        await asyncio.gather(client._store(), asyncio.to_thread(client._settings.temporal_options))
    status(json=json)


def down() -> None:
    """Stop the embedded services. Their data stays."""
    from retinue.cli.output import say
    from retinue.settings import Settings

    Settings().stack.down()
    say("The embedded services are stopped. Their data stays.")


def status(*, json: AsJson = False) -> None:
    """Say which embedded services are running, and where."""
    from retinue.cli import output as o
    from retinue.settings import Settings

    settings = Settings()
    services = settings.stack.status()
    external = {
        "postgres": settings.database_url and "RETINUE_DATABASE_URL",
        "temporal": settings.temporal.get("target_host"),
    }
    if json:
        o.print_json([asdict(s) | {"log": str(s.log), "external": bool(external.get(s.name))} for s in services])
        return
    rows = [
        [s.name, "external", external[s.name], ""]
        if external.get(s.name) and not s.running
        else [s.name, "running" if s.running else "stopped", s.address or "", s.web_url or ""]
        for s in services
    ]
    o.show(o.out, o.table(("service", "status", "address", "web"), rows))  # type: ignore[arg-type]


async def migrate() -> None:
    """Bring the database to this release's schema."""
    async with open_client() as client:
        applied = await client.migrate()
    print("\n".join(f"applied {name}" for name in applied) or "The database is up to date.")


COMMANDS = [worker, up, down, status, migrate]
