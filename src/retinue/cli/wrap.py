"""The command `wrap`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from retinue.cli.common import BudgetText, NewLabels, read_labels_flag, read_seconds, user_error

Patterns = list[str] | None


async def wrap(
    *command: Annotated[str, Parameter(help="After `--`: the program and its arguments.")],
    id: Annotated[str | None, Parameter(name="--id", help="The run's id. The same line then goes on with it.")] = None,
    budget: BudgetText = None,
    labels: NewLabels = None,
    approve: Annotated[Patterns, Parameter(json_list=False, help="Tools whose calls wait for a person.")] = None,
    read: Annotated[Patterns, Parameter(json_list=False, help="Tools that only read, and so may run again.")] = None,
    resume: Annotated[Literal["splice", "replay"], Parameter(help="How a restarted program goes on.")] = "splice",
    timeout: Annotated[str | None, Parameter(help="How long one attempt may take. By default 24h.")] = None,
    json: Annotated[
        bool, Parameter(name="--json", help="Print the run as JSON, and not the command's stdout.")
    ] = False,
) -> int:
    """Run an agent's own program so that it survives a crash, and record what it does."""
    import shutil

    from retinue.cli.follow import follow_wrapped
    from retinue.cli.output import print_stderr
    from retinue.client import Client
    from retinue.settings import folder_for_wrap
    from retinue.tools.terminal import Terminal

    if not command:
        raise user_error("Name the command after `--`, as in: retinue wrap -- python agent.py")
    if not shutil.which(command[0]):
        raise user_error(f"There is no program {command[0]!r} here or on the PATH, or it is not executable.")
    if (seconds := read_seconds(timeout)) == 0:
        raise user_error("--timeout must be more than 0.")
    terminal = Terminal(lambda message: print_stderr(f"Warning: {message}", "yellow"), shows_stdout=not json)
    async with Client(folder := folder_for_wrap(), channel="cli") as client:
        run_id = await client.wrap(
            command,
            id=id,
            budget=budget,
            labels=read_labels_flag(labels),
            approve=approve or (),
            read=read or (),
            resume=resume,
            timeout=seconds,
            stdin_digest=terminal.stdin_digest(),
        )
        return await follow_wrapped(client, folder, run_id, terminal, as_json=json)
