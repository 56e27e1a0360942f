"""The outbox of changes that a run's workflow has yet to hear of. `worker/notices.py` delivers them."""

from retinue.storage import queries
from retinue.storage.store import Transaction
from retinue.types.messages import Notice


async def queue_notice(tx: Transaction, run_id: str, notice: Notice) -> Notice:
    """Puts a notice into the run's outbox, and gives it its number."""
    notice.number = await queries.notices.add(tx, run_id, notice.model_dump_json())
    return notice
