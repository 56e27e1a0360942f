"""The ledger of effects. Migration 008 describes its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from retinue.storage.query import Executor, query
from retinue.storage.rows import EffectRow


@dataclass(kw_only=True)
class PossibleRepeats:
    """The earlier acts that a call cannot be told apart from."""

    count: int
    keys: list[str]
    """The idempotency keys of the likeliest of them."""
    newest_at: datetime | None
    seen_until: datetime | None
    """The time of the newest row that another execution has for this tool, whatever that row is."""


@query
async def tries(db: Executor, keys: Sequence[str], call_key: str | None) -> list[EffectRow]:
    """The rows with one of those idempotency keys, or with that call key. Of each act, the last word comes first."""


@query
async def possible_repeats(
    db: Executor,
    lineage: str,
    root_id: str,
    task_id: str,
    task_key: str,
    tool: str,
    request_hash: str,
    call_key: str,
    key_rule: str | None,
    asked: Sequence[str],
    limit: int,
) -> PossibleRepeats:
    """`asked` holds the call keys and the children's identities that the task has asked for in its current pass.

    `task_key` and `request_hash` only sort the answer.
    """


@query
async def marked_wrong_at(db: Executor, lineages: Sequence[str], identities: Sequence[str]) -> datetime | None:
    """When a tool step or a command of one of those identities was last marked as wrong, in any run of a lineage."""


@query
async def marked_wrong_since(db: Executor, lineage: str, task_ids: Sequence[str]) -> bool:
    """Whether one of those tasks has ended, and its like in any run of the lineage was then marked as wrong."""


@query
async def saw_otherwise(db: Executor, task_id: str, run_id: str, root_id: str, identity: str) -> bool:
    """Whether a read or a child has given a task something other than it gave that task of another execution."""


@query
async def leave_behind(db: Executor, lineage: str, task_id: str, asked: Sequence[str]) -> None:
    """Notes which acts of a task, or below it, its current pass has not asked for. A new child might repeat them."""


@query
async def erase(db: Executor, run_id: str) -> None:
    """Takes the content out of a run's effects, and leaves them as marks."""


@query
async def add_imported(db: Executor, rows: str) -> None:
    """Adds a JSON list of rows. A row with content replaces its own mark, and a mark replaces nothing."""


@query
async def merge(db: Executor, lineage: str) -> None:
    """Completes a lineage's rows from an older export, and removes those that are copies."""
