"""Proving a run's record whole, moving it to and from files, and erasing it."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from retinue.client.base import BaseClient
from retinue.integrity.views import Archived, Forgotten, Imported, RunFile, Verification
from retinue.types.errors import Conflict, NotFound, RetinueError
from retinue.types.options import seconds

if TYPE_CHECKING:
    from retinue.integrity.rows import Row


class IntegrityMethods(BaseClient):
    async def verify(self, run: str, seal: str | None = None) -> Verification:
        """Checks the run's chains, snapshots and state, and holds them against Temporal's history and `seal`."""
        from retinue.integrity.checking import Checker
        from retinue.integrity.histories import testimony_of
        from retinue.integrity.reading import with_rows
        from retinue.integrity.verdict import Testimony, conclude, parse_seal

        seal, row, store = parse_seal(seal), await self._find_run(run), await self._store()
        testimony = Testimony() if row.forgotten_at else await testimony_of(self.temporal, store, row)

        async def check(rows: "AsyncIterator[Row]") -> Verification:
            checker = Checker(store)
            async for found in rows:
                checker.feed(found)
            return conclude(checker, testimony, seal)

        return await with_rows(store, row.run_id, check)

    async def verify_file(self, path: str | os.PathLike[str], seal: str | None = None) -> Verification:
        """The same for an export. It needs no server."""
        from retinue.integrity.checking import Checker
        from retinue.integrity.files import ExportFile
        from retinue.integrity.verdict import check_file, parse_seal

        return await asyncio.to_thread(
            check_file, Checker(self._unopened_store), ExportFile(Path(path)), parse_seal(seal)
        )

    async def export(self, run: str, to: str | os.PathLike[str] = ".", *, overwrite: bool = False) -> RunFile:
        """Writes a finished run to the file `to`, or to `RUN.jsonl` if `to` is a folder.

        The file is not masked. What is encrypted in the database is encrypted in the file.
        """
        from retinue.integrity.exporting import export
        from retinue.integrity.files import file_errors, file_stem

        run_id, path = (await self._find_run(run)).run_id, Path(to)
        with file_errors("write", path):
            if os.fspath(to).endswith("/"):
                path.mkdir(parents=True, exist_ok=True)
            path = path / f"{file_stem(run_id)}.jsonl" if path.is_dir() else path
            if path.exists() and not path.is_file():
                raise RetinueError(f"{path} is not an ordinary file. Give the name of a file or a folder.")
            if path.exists() and not overwrite:
                raise Conflict(f"{path} exists. Give another name, or overwrite it with --force.")
        return await export(await self._store(), run_id, path)

    async def import_run(self, path: str | os.PathLike[str], seal: str | None = None) -> Imported:
        """Adds the run in an export, if the file verifies. Importing it twice is harmless."""
        from retinue.integrity.erasing import as_owner
        from retinue.integrity.importing import Import
        from retinue.integrity.verdict import parse_seal

        checked = await asyncio.to_thread(Import, self._unopened_store, Path(path), parse_seal(seal))
        await self._store()
        with as_owner("import"):
            return await checked.apply()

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
        """Moves runs to export files in the folder `to`, by default `archive` in `RETINUE_HOME`.

        Without `runs`, those that ended over `older_than` ago, except the newest `keep`.
        """
        from retinue.integrity import exporting
        from retinue.integrity.erasing import as_owner, collect

        done = Archived(archived=[], due=await self._due(runs, older_than, keep), left={}, snapshots_removed=0)
        if dry_run:
            return done
        store, folder = await self._store(), Path(to or self._settings.home / "archive").resolve()
        with as_owner("archive"), exporting.archive_folder(folder):
            await self._release_abandoned()
            for run_id in done.due:
                try:
                    done.archived.append(await exporting.archive(store, run_id, folder))
                except (Conflict, NotFound) as reason:
                    done.left[run_id] = str(reason)
                else:
                    if progress:
                        progress(done.archived[-1])
            done.snapshots_removed = await collect(store)
        return done

    async def _due(self, runs: Sequence[str] | None, older_than: object, keep: int) -> list[str]:
        if runs is not None:
            named = [runs] if isinstance(runs, str) else runs
            return list(dict.fromkeys([(await self._find_run(run)).run_id for run in named]))
        try:
            age = float(seconds(older_than))  # type: ignore[arg-type]
        except ValueError as error:
            raise RetinueError(f"{error}.") from None
        if not (age >= 0 and 0 <= keep < 2**63):
            raise RetinueError("The age and the number of runs to keep cannot be negative.")
        return [run_id for (run_id,) in await (await self._store()).fetch("erasing.due", age, keep)]

    async def _release_abandoned(self) -> None:
        from retinue.integrity.histories import abandoned

        store = await self._store()
        for holder in await abandoned(self.temporal, store):
            await store.fetch("erasing.release", holder, [])

    async def forget(self, run: str, *, by: str | None = None, reason: str | None = None) -> Forgotten:
        """Erases a finished run's content for good, in the database and in Temporal. Its chains still verify.

        If it is interrupted, call it again.
        """
        from retinue.integrity.erasing import as_owner, collect, erase
        from retinue.integrity.histories import delete_histories

        row, store, temporal = await self._find_run(run), await self._store(), await self.temporal()
        run_id = row.run_id
        with as_owner("forget"):
            done = await store.transact(run_id, lambda tx: erase(tx, run_id, self._actor(by, reason)))
            done.snapshots_removed = await collect(store)
        try:
            done.histories = await delete_histories(temporal, store, row)
        except RetinueError as error:
            raise RetinueError(
                f"Run {run_id} is erased in the database, but not yet in Temporal. {error} Forget it again."
            ) from None
        return done
