"""`@query`: makes a typed function of a named SQL statement.

`queries/tasks.py` declares `async def by_key(db, root_id, key) -> TaskRow | None`, and `queries/tasks.sql` has its
statement under `-- name: by_key`. There `$root_id` and `$key` stand for the parameters. The return type says what
becomes of the rows:

    None          nothing
    list[X]       all of them
    X | None      the first, if there is one
    X             the first

`X` is a dataclass, which is filled by column name; `dict[str, Any]` for a whole row; or the type of the one column.
A field with `hidden` in its metadata gets the name itself where its column holds a reference: see `hidden_names.py`.
"""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Protocol, TypeVar, cast, get_args, get_origin

from asyncpg import Record

from retinue.storage.hidden_names import snapshot_of

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])


class Executor(Protocol):
    """Where a statement runs: on the pool, or in a transaction."""

    async def execute(self, sql: str, *args: object) -> Sequence[Record]:
        """Runs one statement, and returns its rows."""


class _SnapshotSource(Protocol):
    """An executor that can look hidden names up, as every `Reader` can."""

    async def snapshot_bytes(self, digests: Iterable[str | None]) -> dict[str, bytes]:
        """The plain bytes of those snapshots that exist, by digest."""


@functools.cache
def statements(path: Path) -> dict[str, str]:
    """The statements of a `.sql` file, by name."""
    _, *parts = re.split(r"^-- name: (\w+)\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def columns(row_type: type) -> dict[str, str]:
    """The column that fills each field of a dataclass. That is its namesake, unless its metadata names another."""
    return {field.name: field.metadata.get("column", field.name) for field in fields(row_type)}


def query(declared: F) -> F:
    """Gives a declared function its body. The result has `sql` and `row_type`, which a test holds against Postgres."""
    signature = inspect.signature(declared)
    names, returns = list(signature.parameters)[1:], signature.return_annotation
    text = statements(Path(inspect.getfile(declared)).with_suffix(".sql"))[declared.__name__]
    sql = re.sub(r"\$(\w+)", lambda found: f"${names.index(found[1]) + 1}" if found[1] in names else found[0], text)
    many, optional = get_origin(returns) is list, get_origin(returns) is UnionType
    row_type = next(part for part in get_args(returns) if part is not NoneType) if many or optional else returns
    convert = _converter(row_type)
    hidden = [field.name for field in fields(row_type) if "hidden" in field.metadata] if is_dataclass(row_type) else []

    @functools.wraps(declared)
    async def run(db: Executor, *args: object, **kwargs: object) -> Any:
        if kwargs or len(args) != len(names):
            bound = signature.bind(db, *args, **kwargs)
            bound.apply_defaults()
            args = tuple(bound.arguments[name] for name in names)
        records = await db.execute(sql, *args)
        if returns is None or (optional and not records):
            return None
        rows = [convert(record) for record in (records if many else records[:1])]
        if hidden:
            await _look_names_up(cast(_SnapshotSource, db), rows, hidden)
        return rows if many else rows[0]

    vars(run).update(sql=sql, row_type=row_type)
    return cast(F, run)


async def _look_names_up(db: _SnapshotSource, rows: list[Any], hidden: list[str]) -> None:
    references = [
        (row, field, digest) for row in rows for field in hidden if (digest := snapshot_of(getattr(row, field)))
    ]
    bodies = await db.snapshot_bytes(digest for _, _, digest in references)
    for row, field, digest in references:
        if digest in bodies:
            setattr(row, field, bodies[digest].decode(errors="replace"))


def _converter(row_type: Any) -> Callable[[Record], Any]:
    if isinstance(row_type, type) and is_dataclass(row_type):
        sources = columns(row_type).items()
        return lambda record: row_type(**{name: record[column] for name, column in sources})
    return dict if get_origin(row_type) is dict else lambda record: record[0]
