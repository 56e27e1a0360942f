"""The `retinue` command. Its modules import what is heavy inside their commands, so that `--help` is quick."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Group, Parameter

from retinue.cli import (
    analysis,
    console,
    control,
    evals,
    files,
    inspecting,
    integrity,
    mcp,
    messages,
    notifications,
    project,
    reviews,
    running,
    schedule,
    services,
    wrap,
)

_COMMANDS: dict[str, Sequence[Any]] = {
    "Project": [project.init, project.check],
    "Run": [wrap.wrap, running.run, running.wait, running.rerun, running.fork, control.fail, schedule.app, mcp.mcp],
    "Inspect": [*inspecting.COMMANDS, *console.COMMANDS],
    "Ask": analysis.COMMANDS,
    "Improve": evals.COMMANDS,
    "Files": [files.patch, files.apply],
    "Review": [reviews.reviews, reviews.approve, reviews.reject, reviews.decide, messages.answer],
    "Control": [control.pause, control.resume, control.cancel, control.tell, messages.send],
    "Keep": integrity.COMMANDS,
    "Operate": [*services.COMMANDS, notifications.app],
}


def build() -> App:
    """The application with all of its commands, grouped as `--help` shows them."""
    app = App(
        name="retinue",
        help="Durable, accountable teams of LLM subagents. Commands work on the project in the current folder.",
        help_format="plaintext",  # the Markdown renderer would be a quarter of the time that --help takes
        version=_version,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
    )
    for title, commands in _COMMANDS.items():
        group = Group.create_ordered(title)
        for order, command in enumerate(commands):
            if isinstance(command, App):
                command.group, command.sort_key = group, order
                app.command(command)
            else:
                app.command(command, group=group, sort_key=order)
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("retinue")


def main() -> None:
    """Runs the command in `sys.argv`, and exits.

    Exit status: 0 done, 1 the run or the check failed, 2 bad usage or input, 3 the run is still open.
    """
    try:
        status = build()(exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        if sys.argv[1:2] == ["wrap"] and "--" not in sys.argv:
            print("Put `--` before the command, so that its options stay its own.", file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    except Exception as error:
        from retinue.cli.output import safe
        from retinue.types.errors import RetinueError

        if not isinstance(error, RetinueError):
            raise
        print(safe(str(error)), file=sys.stderr)
        status = 2
    gc.freeze()  # garbage collection at exit would take a fifth of a short command's time
    sys.exit(status or 0)
