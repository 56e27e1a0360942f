"""Adds an exported run to the database, after verifying the whole file."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO

from retinue.integrity.export_file import DamagedExport, ExportReader
from retinue.integrity.rows import ExportedCall, ExportedEvent, ExportedSnapshot, ExportedTask, Row
from retinue.integrity.streaming import PAGE_BYTES
from retinue.integrity.verification import verify_export
from retinue.integrity.verifier import RunVerifier
from retinue.integrity.views import Imported
from retinue.storage import mailbox, queries
from retinue.storage.bulk import DuplicateRow, RowRejected, copy_rows, row_errors
from retinue.storage.erasures import erasures_of
from retinue.storage.runs import check_run_id
from retinue.storage.store import Store, Transaction
from retinue.types.errors import Conflict, RetinueError
from retinue.types.values import encode

_BATCH_ROWS = 5000
_ROW_TYPES = ("run", "execution", "task", "attempt", "call", "review", "artifact", "event")
"""The order in which rows must be inserted to satisfy their foreign keys."""


class _NumberingReader(ExportReader):
    """Also collects the values of `n`. They order rows within one database, so an import must replace them."""

    def __init__(self, file: IO[bytes], path: str) -> None:
        super().__init__(file, path)
        self.numbers: dict[str, set[int]] = defaultdict(set)

    def rows(self) -> Iterator[Row]:
        for row in super().rows():
            if isinstance(row, ExportedTask | ExportedCall | ExportedEvent):
                self.numbers[row.type].add(row.n)
            yield row


class RunImport:
    """The import of one file. Creating it verifies the file, which needs no connection; `apply` then adds the run."""

    def __init__(self, store: Store, file: IO[bytes], path: str, seal: str | None) -> None:
        self._store, self._file = store, _NumberingReader(file, path)
        verifier = RunVerifier(store)
        verification = verify_export(verifier, self._file, seal)
        # Snapshots are shared by digest, so one that could not be checked might give later runs a forged value.
        if verifier.missing_keys:
            raise RetinueError(
                f"{path} is encrypted with key {', '.join(sorted(verifier.missing_keys))}, which RETINUE_KEY does not "
                "hold. Add it after the current key, separated by a comma."
            )
        if verification.problems:
            raise RetinueError(f"{path} does not verify, so it was not imported. {verification.problems[0].message}")
        all_ended = all(execution.finished for execution in verifier.executions.values())
        if not (verification.seal and verifier.run and all_ended):
            raise RetinueError(f"{path} holds a run that had not ended, which cannot be imported.")
        check_run_id(verification.run_id)
        self._run, self._seal = verifier.run, verification.seal

    async def apply(self, *, trust: bool) -> Imported:
        """Adds all of the run's rows in one transaction. If the database already has the run, only `trust` counts."""
        path = self._file.path

        async def add(tx: Transaction) -> bool:
            added = await self._add(tx)
            if trust:
                await queries.exports.trust(tx, self._run.root_id)
            return added

        try:
            with row_errors():
                added = await self._store.transact(self._run.run_id, add)
        except DuplicateRow as error:
            raise Conflict(f"{path} was not imported: it has an id that is taken. {error}") from None
        except (RowRejected, DamagedExport) as error:
            raise RetinueError(f"{path} was not imported: {str(error)[:300]}") from None
        return Imported(run_id=self._run.run_id, path=path, seal=self._seal, added=added)

    async def _add(self, tx: Transaction) -> bool:
        run = self._run
        await queries.exports.lock_import(tx, run.run_id)
        erasures = [erasure for erasure in await erasures_of(tx, run.run_id) if erasure.trace_id == run.trace_id]
        if not run.forgotten_at and any(erasure.action == "forget" for erasure in erasures):
            raise Conflict(f"Run {run.run_id} was forgotten here, and {self._file.path} would bring its content back.")
        if (trace_id := await queries.exports.trace_id(tx, run.run_id)) is not None:
            if await queries.exports.has_event(tx, run.run_id, self._seal):
                return tx.is_retry  # on a retry, it was this import that added it
            holder = "an earlier state of this run" if trace_id == run.trace_id else "another run"
            raise Conflict(
                f"The id {run.run_id} is taken by {holder}. Move that away with `retinue archive {run.run_id}`, "
                "or import into another database."
            )
        await self._copy(tx)
        if not any(erasure.action == "archive" and erasure.seal == self._seal for erasure in erasures):
            await queries.exports.distrust(tx, run.root_id)
        return True

    async def _copy(self, tx: Transaction) -> None:
        new_numbers = {}
        for row_type, numbers in self._file.numbers.items():
            drawn = await queries.exports.next_numbers(tx, f"{row_type}s", len(numbers))
            new_numbers[row_type] = dict(zip(sorted(numbers), sorted(drawn), strict=True))
        batch: dict[str, list[Row]] = defaultdict(list)
        count = size = 0
        for row in self._file.rows():
            if isinstance(row, ExportedTask | ExportedCall | ExportedEvent):
                # A number is unknown only if the file has changed since it was verified. Then its last line raises.
                row.n = new_numbers[row.type].get(row.n, 0)
            batch[row.type].append(row)
            count, size = count + 1, size + (len(row.body) if isinstance(row, ExportedSnapshot) else 0)
            if count >= _BATCH_ROWS or size >= PAGE_BYTES:
                await self._flush(tx, batch)
                batch, count, size = defaultdict(list), 0, 0
        await self._flush(tx, batch)
        await queries.effects.merge(tx, self._run.lineage)
        await mailbox.restore(tx, self._run.run_id)

    async def _flush(self, tx: Transaction, batch: dict[str, list[Row]]) -> None:
        for row_type in filter(batch.get, _ROW_TYPES):
            columns = list(type(batch[row_type][0]).model_fields)[1:]  # the first field, `type`, is not a column
            records = [list(vars(row).values())[1:] for row in batch[row_type]]
            await copy_rows(tx, f"{row_type}s", columns, records)
        if effects := [row.model_dump(mode="json") | {"lineage": self._run.lineage} for row in batch["effect"]]:
            await queries.effects.add_imported(tx, encode(effects).decode())
        if snapshots := [row for row in batch["snapshot"] if isinstance(row, ExportedSnapshot)]:
            await queries.snapshots.store(
                tx,
                [self._run.run_id] * len(snapshots),
                [row.digest for row in snapshots],
                tx.keyring.key_id,
                [row.size for row in snapshots],
                [tx.keyring.encrypt(tx.keyring.decrypt(row.key_id, row.body)) for row in snapshots],
            )
