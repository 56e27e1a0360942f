"""The commands under `notifications`: `list`, `test` and `drop`."""

from typing import Annotated

from cyclopts import App, Parameter

from retinue.cli.common import AsJson, open_client, user_error

app = App(name="notifications", help="Look after those who are told of failures and reviews.")

_NONE = "retinue.yaml has no receivers under `notifications`."


@app.command(name="list")
async def list_all(*, json: AsJson = False) -> None:
    """List the receivers, with what each has yet to take and why."""
    from retinue.cli import output

    async with open_client() as client:
        receivers = await client.receivers()
    if json:
        output.print_json(receivers)
    elif receivers:
        rows = [
            [r.name, ", ".join(r.on) or "removed", str(r.waiting), output.moment(r.oldest), r.error or ""]
            for r in receivers
        ]
        output.show(output.out, output.table(("receiver", "on", "waiting", "since", "last error"), rows))
    else:
        output.print_stderr(_NONE)


@app.command
async def test(receiver: Annotated[str | None, Parameter(help="A receiver's name. By default all.")] = None, /) -> int:
    """Send a test now, with this shell's variables, and say who took it."""
    from retinue.cli.output import safe

    async with open_client() as client:
        errors = await client.test_receivers(receiver)
    if not errors:
        raise user_error(_NONE)
    for name, error in errors.items():
        print(safe(f"{name}: {error or 'Sent.'}"))
    return int(any(errors.values()))


@app.command
async def drop(receiver: Annotated[str, Parameter(help="A receiver's name.")], /) -> None:
    """Give up the notifications that wait for a receiver."""
    from retinue.cli.output import counted, print_stderr

    async with open_client() as client:
        print_stderr(f"Dropped {counted(await client.drop_notifications(receiver), 'notification')}.")
