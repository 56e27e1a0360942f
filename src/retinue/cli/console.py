"""The commands `console`, `token create`, `token list` and `token revoke`."""

import signal
import sys
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter
from cyclopts.validators import Number

from retinue.cli.common import AsJson, open_client

token = App(name="token", help="Say who may use the console.")

Name = Annotated[str, Parameter(help="Whose it is. Decisions and actions are recorded under this name.")]


async def console(
    *,
    host: Annotated[str, Parameter(help="The address to listen on.", show_default=True)] = "127.0.0.1",
    port: Annotated[
        int, Parameter(help="0 takes a free one.", validator=Number(gte=0, lte=65535), show_default=True)
    ] = 8321,
    allow_host: Annotated[
        list[str] | None, Parameter(json_list=False, help="A name that browsers reach it by, besides loopback.")
    ] = None,
) -> None:
    """Serve the web console and its JSON API until stopped."""
    import logging

    from retinue.console.server import serve
    from retinue.settings import Settings

    settings = Settings()

    def ready(address: str, secret: str | None) -> None:
        if secret:
            how = f"Sign in: {address}/sign-in#{secret}"
        elif proxy := settings.config.sign_in_proxy:
            how = f"Its sign-in proxy names the user in {proxy.user_header}. Tokens work too."
        else:
            how = "To sign in: retinue token create NAME --role operator"
        print(f"The console is at {address}\n{how}", flush=True)

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("retinue").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again once it has stopped
    async with open_client("console") as client:
        await serve(client, settings, host, port, allow_host or (), ready)


@token.command
async def create(
    name: Name,
    /,
    *,
    role: Annotated[
        Literal["sender", "viewer", "reviewer", "operator"],
        Parameter(
            help="A viewer reads, a reviewer also decides, an operator also acts and reveals. "
            "A sender only sends messages.",
            show_default=True,
        ),
    ] = "viewer",
    team: Annotated[
        list[str] | None, Parameter(json_list=False, help="Reach only the runs of this team. Repeat it for more.")
    ] = None,
    expires: Annotated[str | None, Parameter(help="How long it lasts, like 12h or 30d. By default for good.")] = None,
) -> None:
    """Make a token and print it, this once."""
    from retinue.cli.output import print_stderr
    from retinue.inspection.links import console_address
    from retinue.settings import Settings

    async with open_client() as client:
        secret = await client.create_token(name, role, teams=team, expires=expires)
    address = console_address(Settings())
    print(secret, flush=True)
    if role == "sender":
        return print_stderr(f"Send with it as a bearer token: POST {address or ''}/api/runs/RUN/messages")
    return print_stderr(
        f"Sign in as {name} ({role}): {address}/sign-in#{secret}" if address else "Paste it into the console's sign-in."
    )


@token.command(name="list")
async def list_all(*, json: AsJson = False) -> None:
    """List the tokens."""
    from retinue.cli import output

    async with open_client() as client:
        tokens = await client.tokens()
    if json:
        output.print_json(tokens)
    elif tokens:
        cells = [
            [
                entry.name,
                entry.role,
                ", ".join(entry.teams or ["(all)"]),
                output.moment(entry.created_at),
                "expired" if entry.expired else output.moment(entry.expires_at) if entry.expires_at else "never",
            ]
            for entry in tokens
        ]
        output.show(output.out, output.table(("name", "role", "teams", "created", "expires"), cells))
    else:
        output.print_stderr("There are no tokens. `retinue token create NAME` makes one.")


@token.command
async def revoke(name: Name, /) -> None:
    """End a token at once. What was recorded under its name stays."""
    from retinue.cli.output import print_stderr

    async with open_client() as client:
        await client.revoke_token(name)
    print_stderr(f"Revoked {name}.")


COMMANDS: list[Any] = [console, token]
