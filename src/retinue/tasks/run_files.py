"""The files of a run as a whole: the source that is frozen at its start, and the merge of what its tasks leave."""

import os
from collections.abc import Sequence
from pathlib import Path

from retinue.definitions.expressions import render
from retinue.journal.context import RunConfig
from retinue.storage import queries
from retinue.storage.digests import Digester
from retinue.storage.merging import MergeConflict, merge_versions
from retinue.storage.rows import TaskRow
from retinue.storage.store import Reader
from retinue.storage.versions import END, START, ancestors, read_version, store_version, versions_at
from retinue.tools.workdirs.scanning import CannotRecord, Scanner
from retinue.types.errors import RetinueError
from retinue.types.files import Version, difference, is_reserved
from retinue.types.messages import FrozenSource
from retinue.types.specs import GROUP_KINDS, TeamSpec
from retinue.types.values import Json, as_text
from retinue.types.wording import listed


def source_folder(root: Path, team: TeamSpec, chosen: str | None, input: Json) -> Path:
    """The folder that a run is to work on. Whoever gives the input must not be able to name just any."""
    assert team.workdir
    template, where = team.workdir.source, f"The workdir of team {team.name}"
    name = chosen or render(template, {"input": input}, where=where)
    if not isinstance(name, str) or not name or "\0" in name:
        raise RetinueError(f"{where} must be a folder's path, and is {as_text(name)[:60]!r}.")
    folder = _real(root, name)
    if not chosen and name != template:
        allowed = [_real(root, each) for each in (".", *team.allow.folders)]
        below = [folder.relative_to(each) for each in allowed if folder.is_relative_to(each)]
        if not below or any(map(is_reserved, below[0].parts)):
            raise RetinueError(
                f"{where} is {name[:200]}, and an input may only name a folder in the project or in the team's "
                "`allow.folders` (less .git and .retinue). Add it there, or pass --workdir."
            )
    return folder


def _real(root: Path, name: str) -> Path:
    return Path(os.path.realpath(root / os.path.expanduser(name)))


async def freeze(
    reader: Reader, run_id: str, folder: Path, ignore: Sequence[str], kept: FrozenSource | None, digester: Digester
) -> FrozenSource:
    """Puts a folder on record. If `kept` is of the same folder, the run takes that over and nothing is read."""
    if kept and kept.folder == str(folder):
        await store_version(
            reader, run_id, await read_version(reader, kept.version), reader.keyring.digester_of(kept.version)
        )
        return kept
    if not os.path.isdir(folder):
        raise RetinueError(f"The workdir {folder} is not a folder. A relative path starts at the project.")
    try:
        tree = await Scanner(folder, ignore, digester).scan(reader, run_id)
    except (CannotRecord, OSError) as error:
        raise RetinueError(f"The workdir {folder} cannot be used. {error}") from None
    version = await store_version(reader, run_id, Version(difference({}, tree)), digester)
    return FrozenSource(folder=str(folder), version=version)


async def merge_left(reader: Reader, root: TaskRow, versions: Sequence[str]) -> str:
    """Merges what some of an execution's tasks have left. A `MergeConflict` names the files, and who changed them."""
    try:
        return await merge_versions(reader, root.run_id, versions)
    except MergeConflict as conflict:
        tasks, history = await queries.tasks.subtrees(reader, [root.task_id]), await ancestors(reader, versions)
        ends = await versions_at(reader, END, [task.task_id for task in tasks if task.kind not in GROUP_KINDS])
        authors = [
            task.key
            for task in tasks
            if (end := ends.get(task.task_id, "")) in history
            and not (await read_version(reader, end)).changes.keys().isdisjoint(conflict.paths)
        ]
        advice = "`retinue patch RUN KEY` shows the changes of each. Have one wait for the other, or divide the work."
        raise MergeConflict(conflict.paths, f" They were made by {listed(authors)}. {advice}") from None


async def files_within(reader: Reader, run: RunConfig, task: TaskRow) -> str | None:
    """For the root or a group, the version with the changes of all of its tasks that have succeeded.

    None if the run has no workdir.
    """
    if (frozen := run.options.frozen_source) is None:
        return None
    start = (await versions_at(reader, START, [task.task_id])).get(task.task_id, frozen.version)
    return await merge_left(reader, run.root, [start, *await queries.tasks.files_left(reader, task.task_id)])
