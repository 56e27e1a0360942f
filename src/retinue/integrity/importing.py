"""Adds an exported run to the database. The file is trusted no further than it verifies."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import asyncpg

from retinue.integrity import rows as r
from retinue.integrity.checking import Checker
from retinue.integrity.files import Damaged, ExportFile
from retinue.integrity.reading import PAGE_BYTES
from retinue.integrity.verdict import check_file
from retinue.integrity.views import Imported
from retinue.storage.erasures import erasures_of
from retinue.storage.runs import check_run_id
from retinue.storage.store import Store, Transaction
from retinue.types.errors import Conflict, RetinueError

_BATCH_ROWS = 5000
_TABLES = ("run", "execution", "task", "attempt", "call", "review", "artifact", "event", "effect")
"""In the order that their foreign keys need."""


class _Numbered(ExportFile):
    """Notes the values of `n`, which order rows within a database and must be given anew in another."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.numbers: dict[str, set[int]] = defaultdict(set)

    def rows(self) -> Iterator[r.Row]:
        for row in super().rows():
            if isinstance(row, r.Task | r.Call | r.Event):
                self.numbers[row.type].add(row.n)
            yield row


class Import:
    def __init__(self, store: Store, path: Path, seal: str | None) -> None:
        """Checks the whole file, with no connection yet."""
        self._store, self._file, self._checker = store, _Numbered(path), Checker(store)
        found, checker = check_file(self._checker, self._file, seal), self._checker
        if checker.missing_keys:  # an unchecked snapshot would stand in for that value in every later run
            raise RetinueError(
                f"{path} is encrypted with key {', '.join(sorted(checker.missing_keys))}, which RETINUE_KEY does not "
                "hold. Add it after the current key, separated by a comma."
            )
        if found.problems:
            raise RetinueError(f"{path} does not verify, so it was not imported. {found.problems[0].message}")
        if not (found.seal and checker.run and all(root.finished for root in checker.roots.values())):
            raise RetinueError(f"{path} holds a run that had not ended, which cannot be imported.")
        check_run_id(found.run_id)
        self._run, self._seal = checker.run, found.seal

    async def apply(self) -> Imported:
        path = self._file.path
        try:
            added = await self._store.transact(self._run.run_id, self._add)
        except asyncpg.UniqueViolationError as error:
            raise Conflict(f"{path} was not imported: it has an id that is taken. {error.detail}") from None
        except (asyncpg.IntegrityConstraintViolationError, asyncpg.DataError, OverflowError, Damaged) as error:
            raise RetinueError(f"{path} was not imported: {str(error)[:300]}") from None
        return Imported(run_id=self._run.run_id, path=str(path), seal=self._seal, added=added)

    async def _add(self, tx: Transaction) -> bool:
        run = self._run
        # There is no row to lock yet.
        await tx.fetch("keeping.lock_import", run.run_id)
        erased = [one for one in await erasures_of(tx, run.run_id) if one.trace_id == run.trace_id]
        if not run.forgotten_at and any(one.action == "forget" for one in erased):
            raise Conflict(f"Run {run.run_id} was forgotten here, and {self._file.path} would bring its content back.")
        if present := await tx.one("keeping.run", run.run_id):
            if (await tx.one("keeping.has_event", run.run_id, self._seal))["count"]:
                return tx.is_retry
            what = "an earlier state of this run" if present["trace_id"] == run.trace_id else "another run"
            raise Conflict(
                f"The id {run.run_id} is taken by {what}. Move that away with `retinue archive {run.run_id}`, "
                "or import into another database."
            )
        await self._copy(tx)
        return True

    async def _copy(self, tx: Transaction) -> None:
        fresh = {}
        for kind, numbers in self._file.numbers.items():
            given = await tx.fetch("keeping.numbers", f"{kind}s", len(numbers))
            fresh[kind] = dict(zip(sorted(numbers), sorted(number for (number,) in given), strict=True))
        batch: dict[str, list[Any]] = defaultdict(list)
        count = size = 0
        for row in self._file.rows():
            if isinstance(row, r.Task | r.Call | r.Event):
                row.n = fresh[row.type].get(row.n, 0)  # a file that changed since it was checked fails at its end
            batch[row.type].append(row)
            count, size = count + 1, size + (len(row.body) if isinstance(row, r.Snapshot) else 0)
            if count >= _BATCH_ROWS or size >= PAGE_BYTES:
                await self._flush(tx, batch)
                batch, count, size = defaultdict(list), 0, 0
        await self._flush(tx, batch)

    async def _flush(self, tx: Transaction, batch: dict[str, list[Any]]) -> None:
        for kind in filter(batch.get, _TABLES):
            columns = list(type(batch[kind][0]).model_fields)[1:]
            records = [list(vars(row).values())[1:] for row in batch[kind]]
            await tx.connection.copy_records_to_table(
                f"{kind}s", schema_name="retinue", columns=columns, records=records
            )
        if snapshots := batch.get("snapshot"):
            await tx.fetch(
                "snapshots.store",
                [self._run.run_id] * len(snapshots),
                [row.digest for row in snapshots],
                tx.keyring.key_id,
                [row.size for row in snapshots],
                [tx.keyring.encrypt(tx.keyring.decrypt(row.key_id, row.body)) for row in snapshots],
            )
