"""Every SQL statement, as a typed function: `await queries.tasks.by_key(store, root_id, key)`.

Each module declares the functions of the `.sql` file beside it. `storage/query.py` says how.
"""

from retinue.storage.queries import (
    artifacts,
    erasures,
    exports,
    histories,
    notices,
    questions,
    reviews,
    runs,
    snapshots,
    stats,
    tasks,
    tokens,
    views,
    workers,
)

__all__ = [
    "artifacts",
    "erasures",
    "exports",
    "histories",
    "notices",
    "questions",
    "reviews",
    "runs",
    "snapshots",
    "stats",
    "tasks",
    "tokens",
    "views",
    "workers",
]
