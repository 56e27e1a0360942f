"""Every SQL statement, as a typed function: `await queries.tasks.by_key(store, root_id, key)`.

Each module declares the functions of the `.sql` file beside it. `storage/query.py` says how.
"""

from retinue.storage.queries import (
    artifacts,
    effects,
    erasures,
    exports,
    grants,
    histories,
    mailbox,
    notices,
    questions,
    reservations,
    reviews,
    runs,
    schema,
    sessions,
    snapshots,
    stats,
    tasks,
    threads,
    tokens,
    traces,
    views,
    workers,
)

__all__ = [
    "artifacts",
    "effects",
    "erasures",
    "exports",
    "grants",
    "histories",
    "mailbox",
    "notices",
    "questions",
    "reservations",
    "reviews",
    "runs",
    "schema",
    "sessions",
    "snapshots",
    "stats",
    "tasks",
    "threads",
    "tokens",
    "traces",
    "views",
    "workers",
]
