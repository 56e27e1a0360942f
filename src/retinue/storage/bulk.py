"""Reading and writing a whole run at once, as `verify`, `export` and `import` do."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import asyncpg

from retinue.storage.store import Reader, Store, Transaction

T = TypeVar("T")


class RowRejected(Exception):
    """Postgres refused a row, because a value does not fit its column or breaks a constraint."""


class DuplicateRow(RowRejected):
    """Postgres refused a row, because another one has the same key."""


async def read_consistently(store: Store, work: Callable[[Reader], Awaitable[T]]) -> T:
    """Calls `work` with a reader that sees the database as of one moment, and holds up no writer.

    After a lost connection, `work` is called again from its start.
    """

    async def in_transaction(connection: Any, is_retry: bool) -> T:
        async with connection.transaction(isolation="repeatable_read", readonly=True):
            return await work(Transaction(connection, is_retry, store.masker, store.keyring))

    return await store.db.use(in_transaction)


async def copy_rows(tx: Transaction, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Adds rows to one of Retinue's tables with `COPY`."""
    await tx.connection.copy_records_to_table(table, schema_name="retinue", columns=columns, records=rows)


@contextmanager
def row_errors() -> Iterator[None]:
    """Turns the driver's errors about bad rows into `RowRejected`.

    Put it around the whole transaction, since some constraints are checked only at the commit.
    """
    try:
        yield
    except asyncpg.UniqueViolationError as error:
        raise DuplicateRow(error.detail) from None
    except (asyncpg.IntegrityConstraintViolationError, asyncpg.DataError, OverflowError) as error:
        raise RowRejected(str(error)) from None
