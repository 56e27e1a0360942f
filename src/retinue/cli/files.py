"""The commands `patch` and `apply`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from retinue.cli.common import AsJson, RunName, open_client


async def patch(
    run: RunName, key: Annotated[str | None, Parameter(help="Only the changes of this task.")] = None, /
) -> None:
    """Print a run's changes to files, not masked, as a diff that `git apply` takes."""
    from retinue.cli.output import print_stderr, safe

    async with open_client() as client:
        diff = await client.patch(run, key)
    if not diff:
        print_stderr("No file was changed.")
    elif sys.stdout.isatty():
        print(safe(diff.decode(errors="replace")), end="")
    else:
        sys.stdout.buffer.write(diff)


async def apply(
    run: RunName,
    /,
    *,
    to: Annotated[Path | None, Parameter(help="The folder to change. By default the one that the run read.")] = None,
    json: AsJson = False,
) -> None:
    """Make a run's changes in the real folder, unless those files have changed there since."""
    from retinue.cli.output import counted, print_json, print_line

    async with open_client() as client:
        applied = await client.apply(run, to=to)
    if json:
        print_json(applied)
    elif applied.written:
        print_line(f"Changed {counted(len(applied.written), 'file')} in {applied.folder}:")
        for path in applied.written:
            print_line(f"  {path}")
    else:
        print_line(f"{applied.folder} has these changes already." if applied.unchanged else "The run changed no file.")
