"""The client's methods that verify, export, import, archive and forget runs.

They import `retinue.integrity` only when called, so that other commands start quickly.
"""

import asyncio
import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path

from retinue.client.base import BaseClient
from retinue.definitions.config_file import expand
from retinue.integrity.views import Archived, Forgotten, Imported, RecordVerification, RunFile, Verification
from retinue.storage import queries
from retinue.storage.erasures import delete_released_snapshots, privilege_errors
from retinue.types.errors import RetinueError
from retinue.types.options import seconds


class IntegrityMethods(BaseClient):
    """The part of `Client` that checks a run's record, moves it to and from files, and erases it."""

    async def verify(self, run: str, seal: str | None = None) -> Verification:
        """Checks the run's chains, snapshots and state, and compares them with Temporal's history and `seal`."""
        from retinue.integrity.database import verify_run
        from retinue.integrity.verification import parse_seal

        seal = parse_seal(seal)
        return await verify_run(self.temporal, await self._store(), await self._find_run(run), seal)

    async def verify_all(
        self, seal: str | None = None, *, progress: Callable[[int, int], object] | None = None
    ) -> RecordVerification:
        """Verifies every run, and that none is gone. `seal` is the seal over all runs that an earlier call gave.

        `progress` is told how many runs are done, and how many there are.
        """
        from retinue.integrity.database import verify_all_runs
        from retinue.integrity.verification import parse_seal

        seal = parse_seal(seal)
        return await verify_all_runs(self.temporal, await self._store(), seal, progress)

    async def verify_file(self, path: str | os.PathLike[str], seal: str | None = None) -> Verification:
        """Checks an export file as `verify` checks a run. It needs no server, so only `seal` can be a witness."""
        from retinue.integrity.locations import locate
        from retinue.integrity.verification import parse_seal, verify_location

        return await asyncio.to_thread(verify_location, self._unopened_store, locate(path), parse_seal(seal))

    async def export(self, run: str, to: str | os.PathLike[str] = ".", *, overwrite: bool = False) -> RunFile:
        """Writes a finished run to the file `to`, or to `RUN.jsonl` if `to` is a folder. It may be a URL, as `s3://B/K`.

        The file is not masked. What is encrypted in the database is encrypted in the file.
        """
        from retinue.integrity.exporting import export_run
        from retinue.integrity.locations import locate

        return await export_run(
            await self._store(), (await self._find_run(run)).run_id, locate(to), overwrite=overwrite
        )

    async def import_run(
        self, path: str | os.PathLike[str], seal: str | None = None, *, trust: bool = False
    ) -> Imported:
        """Adds the run in an export, if the file verifies. Importing it twice is harmless.

        With `trust`, its reruns and forks may start the file's commands and MCP servers, as if it was made here.
        """
        from retinue.integrity.importing import RunImport
        from retinue.integrity.locations import locate
        from retinue.integrity.verification import parse_seal
        from retinue.tasks.trust import needs_trust

        location, seal = locate(path), parse_seal(seal)
        with await asyncio.to_thread(location.open) as file:
            run_import = await asyncio.to_thread(RunImport, self._unopened_store, file, str(location), seal)
            store = await self._store()
            with privilege_errors("import"):
                imported = await run_import.apply(trust=trust)
        if run := await queries.runs.get(store, imported.run_id):  # a worker may already have archived it again
            imported.needs_trust = await needs_trust(store, run)
        return imported

    async def archive(
        self,
        runs: Sequence[str] | None = None,
        *,
        older_than: str | float | timedelta = "7d",
        keep: int = 100,
        to: str | os.PathLike[str] | None = None,
        dry_run: bool = False,
        progress: Callable[[RunFile], object] | None = None,
    ) -> Archived:
        """Moves runs to export files in the folder `to`, which may be the URL of an object store.

        By default that is `archive.to` in `retinue.yaml`, or else `archive` in `RETINUE_HOME`. Without `runs`, it takes
        those that ended over `older_than` ago, except the newest `keep`.
        """
        from retinue.integrity.archiving import archive_runs
        from retinue.integrity.locations import locate

        settings, due = self._settings, await self._runs_to_archive(runs, older_than, keep)
        if dry_run:
            return Archived(archived=[], due=due, left={}, snapshots_removed=0)
        if not to and (config := settings.config.archive):
            folder = locate(expand(config.to, where="archive.to in retinue.yaml"), settings.root)
        else:
            folder = locate(to or settings.home / "archive", Path.cwd())
        return await archive_runs(self.temporal, await self._store(), due, folder, progress)

    async def _runs_to_archive(self, runs: Sequence[str] | None, older_than: object, keep: int) -> list[str]:
        if runs is not None:
            names = [runs] if isinstance(runs, str) else runs
            return list(dict.fromkeys([(await self._find_run(run)).run_id for run in names]))
        try:
            age = float(seconds(older_than))  # type: ignore[arg-type]
        except ValueError as error:
            raise RetinueError(f"{error}.") from None
        if not (age >= 0 and 0 <= keep < 2**63):
            raise RetinueError("The age and the number of runs to keep cannot be negative.")
        return await queries.erasures.due_for_archive(await self._store(), age, keep)

    async def forget(self, run: str, *, by: str | None = None, reason: str | None = None) -> Forgotten:
        """Erases a finished run's content for good, in the database and in Temporal. Its chains still verify.

        If it is interrupted, call it again.
        """
        from retinue.integrity.cleanup import delete_histories
        from retinue.integrity.forgetting import forget_run

        run_row, store, temporal = await self._find_run(run), await self._store(), await self.temporal()
        run_id = run_row.run_id
        with privilege_errors("forget"):
            result = await store.transact(run_id, lambda tx: forget_run(tx, run_id, self._actor(by, reason)))
            result.snapshots_removed = await delete_released_snapshots(store)
        try:
            result.histories = await delete_histories(temporal, store, run_row)
        except RetinueError as error:
            raise RetinueError(
                f"Run {run_id} is erased in the database, but not yet in Temporal. {error} Forget it again."
            ) from None
        return result
