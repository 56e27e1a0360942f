"""What must be true of a run before it is exported, archived or forgotten."""

from retinue.storage import queries
from retinue.storage.rows import RunRow
from retinue.storage.store import Reader
from retinue.types.errors import Conflict, NotFound


async def require_ended(reader: Reader, run_id: str, action: str) -> RunRow:
    """Returns the run, or raises `Conflict` if it is still open. `action` goes into the message, as in "archived"."""
    if (run := await queries.runs.get(reader, run_id)) is None:
        raise NotFound(f"Run {run_id} has just been archived.")
    if run.ended_at is None:
        raise Conflict(f"Run {run_id} is still open, so it cannot be {action}. Wait for it, or cancel it.")
    return run


async def require_no_open_fork(reader: Reader, run_id: str) -> None:
    """Raises `Conflict` if the run has an open fork, which still needs it: a fork copies a task only on reaching it."""
    if fork_id := await queries.erasures.open_fork(reader, run_id):
        raise Conflict(f"Run {run_id} has an open fork, {fork_id}, that reuses its work. Let that end first.")
