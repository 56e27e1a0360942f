"""What an imported run's team would do on a worker. Whoever wrote the export chose that, and not the project."""

import logging
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from retinue.storage import queries
from retinue.storage.rows import RunRow
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.messages import RunOptions
from retinue.types.specs import TeamSpec

log = logging.getLogger("retinue")


async def needs_trust(reader: Reader, run: RunRow, *, latest: bool = False) -> list[str]:
    """A line for each thing that a rerun or a fork would start or reach on the word of an export.

    It has none for a run that was made here, or that was imported with `trust`.
    """
    if run.forgotten_at or not await queries.exports.is_untrusted(reader, run.root_id):
        return []
    values = await reader.snapshot_values([run.definition, run.options])
    try:
        team, options = TeamSpec(**values[run.definition]), RunOptions(**values[run.options])
    except (KeyError, TypeError, ValueError):
        return ["a team that this release cannot read"]
    if team.is_wrapped:  # only `wrap` reruns it, with the command that it is given
        return []
    lines = [f"folder to work on: {options.workdir}"] if options.workdir else []
    if not (team.module or latest):
        lines += _of_team(team)
    elif os.path.isabs(origin := team.name if team.module else team.source) or ".." in Path(origin).parts:
        lines.append(f"team file outside the project: {origin}")
    for name, called in () if latest else team.teams.items():
        if not (team.module and called.module):  # a Python team finds those in the project
            lines += (f"team {name}, {line}" for line in _of_team(called))
    return list(map(_printable, lines))


async def check_trust(reader: Reader, run: RunRow, *, latest: bool, trusted: bool) -> None:
    """Names what `needs_trust` finds: in a warning if it is `trusted`, and otherwise in a `RetinueError`."""
    if not (lines := await needs_trust(reader, run, latest=latest)):
        return
    notice = "\n  ".join([f"Run {run.run_id} was imported, and its file has workers use:", *lines])
    if not trusted:
        raise RetinueError(
            f"{notice}\nIf you trust whoever made the file, give --trust to `retinue import`, `rerun` or `fork`. "
            "--latest takes the project's own team instead."
        )
    log.warning("%s", notice)


def _of_team(team: TeamSpec) -> Iterator[str]:
    if team.evaluation:
        yield "the candidates and scorers of an eval, which may have commands of their own"
    if team.module:
        yield f"Python function: {team.module}.{team.function}"
    for name, agent in team.agents.items():
        if agent.command:
            yield f"command {name}: {shlex.join(agent.command)}"
    for name, server in team.mcp.items():
        target = server.url or shlex.join([*server.command, *server.args])
        yield f"MCP server {name}: {target}{_pairs('variables', server.env)}{_pairs('headers', server.headers)}"
    if workdir := team.workdir:
        network = ", with the network" * bool(workdir.network)
        mounts = f", with mounts {shlex.join(workdir.mounts)}" * bool(workdir.mounts)
        yield f"shell commands in a copy of: {workdir.source}{network}{mounts}{_pairs('variables', workdir.env)}"
        if workdir.setup:
            yield f"setup command: {workdir.setup}"
    if team.allow.folders:
        yield f"folders to read: {shlex.join(team.allow.folders)}"
    if team.allow.hosts:
        yield f"hosts to fetch from: {shlex.join(team.allow.hosts)}"


def _pairs(what: str, pairs: Mapping[str, str]) -> str:
    return f", with {what} {shlex.join(f'{name}={value}' for name, value in pairs.items())}" if pairs else ""


def _printable(line: str) -> str:
    """A line break or a terminal's escape in a command must not hide the rest of it."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
