"""What a call, a task or a run has done to the files, as diffs for people and as a patch for git."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import FileChange, FileChanges
from retinue.journal.context import RunConfig
from retinue.storage import queries
from retinue.storage.queries.views import ShownTask
from retinue.storage.rows import RunRow
from retinue.storage.store import Reader
from retinue.storage.versions import END, START, changes_between, read_version, versions_at
from retinue.tasks.run_files import files_within
from retinue.types.errors import Conflict, RetinueError
from retinue.types.files import FILES_FORMAT, Changes, combined, contents_of, read_changes, without_folders
from retinue.types.messages import FrozenSource

if TYPE_CHECKING:
    import pygit2

_SHOWN_FILES = 200
_SHOWN_CHARS = 50_000
_COMPARED_BYTES = 2**20
_KINDS = {"A": "added", "D": "deleted", "R": "renamed"}


async def frozen_source(reader: Reader, run: RunRow, root_id: str) -> FrozenSource:
    """The files that an execution began with. Raises if it had none, or has been forgotten."""
    if run.forgotten_at:
        raise Conflict(f"Run {run.run_id} was forgotten, so its files are gone.")
    if frozen := (await RunConfig.read(reader, root_id)).options.frozen_source:
        return frozen
    raise RetinueError(f"Run {run.run_id} has no files, since its team has no `workdir`.")


async def require_files(reader: Reader, run: RunRow, task: ShownTask) -> None:
    """Like `frozen_source`, for a task. One of an eval has files of its own, though its run has none."""
    if run.forgotten_at or not await versions_at(reader, START, [task.task_id]):
        await frozen_source(reader, run, task.root_id)


async def version_left(reader: Reader, root_id: str, task_id: str) -> tuple[str, str | None]:
    """The versions that a task, or the root, began with and left. The second is None if it has no output yet."""
    if task_id == root_id:
        run = await RunConfig.read(reader, root_id)
        assert run.options.frozen_source
        for event in await queries.tasks.events(reader, [root_id], ["run_finished"]):
            if files := reader.event_body(event)[1].get("files"):
                return run.options.frozen_source.version, files["snapshot"]
        return run.options.frozen_source.version, await files_within(reader, run, run.root)
    start, end = [(await versions_at(reader, key, [task_id])).get(task_id) for key in (START, END)]
    if start is None:
        return "", ""
    return start, end or (start if (await reader.task(task_id)).status == "succeeded" else None)


async def changes_of(reader: Reader, root_id: str, task_id: str) -> Changes:
    """For the root, those of the tasks that have succeeded. For a task with no output, those of its calls so far."""
    start, end = await version_left(reader, root_id, task_id)
    if end is not None:
        return await changes_between(reader, start, end) if start != end else {}
    for review in await queries.reviews.of_task(reader, task_id, []):
        if not review.decision and (version := (await reader.snapshot_value(review.subject)).get("files")):
            return (await read_version(reader, version)).changes
    calls = [call for call in await queries.tasks.journals(reader, [task_id]) if call.format == FILES_FORMAT]
    results = await reader.snapshot_values(call.result for call in calls)
    return combined(read_changes(results[call.result]) for call in calls)


async def as_patch(reader: Reader, changes: Changes) -> bytes:
    """In git's format, with binary files, modes and links. Nothing in it is masked."""
    from retinue.storage.git import git_objects

    async with git_objects(reader, contents_of(changes)) as objects:
        return await asyncio.to_thread(lambda: b"".join(one.data for one in objects.patches(changes, binary=True)))


async def describe(snapshots: SnapshotReader, each: Sequence[Changes]) -> list[FileChanges]:
    """The diffs of each set of changes, as the caller may see them."""
    if not each:
        return []
    from retinue.storage.git import git_objects

    every = [without_folders(changes) for changes in each]
    shown = [dict(sorted(files.items())[:_SHOWN_FILES]) for files in every]
    sizes = await queries.snapshots.sizes(snapshots.reader, list({c for files in shown for c in contents_of(files)}))
    compared = {row.digest for row in sizes if row.size <= _COMPARED_BYTES}

    def as_shown(body: bytes) -> bytes:
        """Whole files are masked, since a diff's marks and cuts would hide a secret of several lines."""
        return body if b"\0" in body else str(snapshots.mask(body.decode(errors="replace"))).encode()

    async with git_objects(snapshots.reader, compared, as_shown) as objects:

        def describe_one(files: Changes, count: int) -> FileChanges:
            small = {path: pair for path, pair in files.items() if contents_of({path: pair}) <= compared}
            found = [_file_change(snapshots, patch) for patch in objects.patches(small, binary=False)]
            named = {path for one in found for path in (one.path, one.old_path)}
            for path, (before, after) in files.items():
                if snapshots.mask(path) not in named:
                    kind = "modified" if before and after else "added" if after else "deleted"
                    note = "The change is in masked text." if path in small else "It is too large to compare here."
                    found.append(FileChange.model_validate({"path": snapshots.mask(path), "kind": kind, "note": note}))
            return FileChanges(files=sorted(found, key=lambda one: one.path), left_out=count - len(files))

        return await asyncio.to_thread(lambda: list(map(describe_one, shown, map(len, every))))


def _file_change(snapshots: SnapshotReader, patch: "pygit2.Patch") -> FileChange:
    delta, (_, added, removed) = patch.delta, patch.line_stats
    old, new, kind = delta.old_file, delta.new_file, _KINDS.get(delta.status_char(), "modified")
    _, mark, hunks = patch.data.decode(errors="replace").partition("\n@@")
    diff, notes = (mark + hunks).strip("\n"), []
    if delta.is_binary:
        notes.append("It is a binary file.")
    if new.mode and new.mode != old.mode and (old.mode or new.mode.name != "BLOB"):
        what = {"LINK": "a link", "BLOB_EXECUTABLE": "executable"}.get(new.mode.name or "", "no longer executable")
        notes.append(f"It is {what}.")
    if len(diff) > _SHOWN_CHARS:
        notes.append("Only the start of the diff is shown.")
    fields = {
        "kind": kind,
        "added": added,
        "removed": removed,
        "diff": diff[:_SHOWN_CHARS],
        "note": " ".join(notes) or None,
    }
    paths = {"path": new.path, "old_path": old.path if kind == "renamed" else None}
    return FileChange.model_validate(fields | {name: snapshots.mask(path) for name, path in paths.items()})
