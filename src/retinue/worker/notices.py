"""Tells a run's workflow of what Postgres already holds."""

from datetime import timedelta

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from retinue.storage import queries
from retinue.storage.store import Store
from retinue.types.messages import NOTICE_SIGNAL, Notice


async def deliver(temporal: Client, store: Store, run_id: str, notice: Notice) -> None:
    """Sends a notice. If Temporal is away this raises `RPCError`, and the notice stays for a worker to send."""
    handle, timeout = temporal.get_workflow_handle(run_id), timedelta(seconds=5)
    try:
        if not notice.run_cancelled:
            await handle.signal(NOTICE_SIGNAL, notice, rpc_timeout=timeout)
        elif (run := await queries.runs.get(store, run_id)) and run.status == "cancelled":  # and not yet rerun
            await handle.cancel(rpc_timeout=timeout)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    await queries.notices.delivered(store, notice.number)
