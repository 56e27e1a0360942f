"""The client's methods on the files of a run whose team has a `workdir`."""

import os
from pathlib import Path

from retinue.client.reading import ReadMethods
from retinue.inspection.changes import as_patch, changes_of, describe, frozen_source, require_files
from retinue.inspection.views import AppliedChanges, FileChanges
from retinue.storage.versions import content_batches
from retinue.tools.threads import in_thread
from retinue.tools.workdirs.applying import apply_changes, pending_changes
from retinue.types.errors import Conflict
from retinue.types.files import without_folders


class FileMethods(ReadMethods):
    """The part of `Client` that shows a run's changes to files, and makes them in the real folder."""

    async def changes(
        self, run: str, key: str | None = None, *, reveal: bool = False, by: str | None = None
    ) -> FileChanges:
        """The diffs of the task `key`, or of all that the run's tasks have succeeded with. Long ones are cut."""
        row, task = await self._find_task(run, key)
        await require_files(store := await self._store(), row, task)
        snapshots = await self._snapshots([row.run_id], reveal, "changes", by)
        return (await describe(snapshots, [await changes_of(store, task.root_id, task.task_id)]))[0]

    async def patch(self, run: str, key: str | None = None, *, by: str | None = None) -> bytes:
        """The same changes, whole and not masked, as `git apply` takes them. This is recorded as a reveal."""
        row, task = await self._find_task(run, key)
        await require_files(store := await self._store(), row, task)
        changes = await changes_of(store, task.root_id, task.task_id)
        await self._record_reveal([row.run_id], f"patch {task.key}".strip(), by)
        return await as_patch(store, changes)

    async def apply(
        self, run: str, *, to: str | os.PathLike[str] | None = None, by: str | None = None
    ) -> AppliedChanges:
        """Makes the changes of a run that has succeeded, in the folder that it read or in the folder `to`.

        It raises `Conflict`, and writes nothing, if a file that the run changed has changed there too.
        """
        row, store = await self._find_run(run), await self._store()
        frozen = await frozen_source(store, row, row.root_id)
        if row.status != "succeeded":
            raise Conflict(
                f"Run {row.run_id} has not succeeded: its status is {row.status}. To take what it has so far, "
                f"give `retinue patch {row.run_id}` to `git apply`."
            )
        folder, changes = Path(to or frozen.folder), without_folders(await changes_of(store, row.root_id, row.root_id))
        pending = await in_thread(lambda: pending_changes(folder, changes, store.keyring.digester_of(frozen.version)))
        needed = {after.content for _, after in pending.values() if after}
        contents = {name: body async for batch in content_batches(store, needed) for name, body in batch.items()}
        if pending:
            await self._record_reveal([row.run_id], f"apply to {folder}", by)
            await in_thread(lambda: apply_changes(folder, pending, contents))
        return AppliedChanges(folder=str(folder), written=sorted(pending), unchanged=sorted(changes.keys() - pending))
