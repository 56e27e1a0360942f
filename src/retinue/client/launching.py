"""Records a run and then starts its workflow. In that order, bad input is refused at once, even with no worker up."""

import asyncio
from datetime import timedelta

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from retinue.settings import Settings
from retinue.storage.labels import mask_labels
from retinue.storage.masking import Masker
from retinue.storage.runs import NewExecution, add_execution, close_execution
from retinue.storage.store import Store
from retinue.tasks.launch import NOT_STARTED
from retinue.types.errors import Conflict, RetinueError
from retinue.types.labels import MEMO_KEY
from retinue.types.messages import CloseRun, StartArguments
from retinue.types.values import Json

_RERUN_TRIES = 30
"""A rerun may find the previous workflow still open, because a workflow ends a moment after its record does."""


async def start_execution(store: Store, client: Client, settings: Settings, new: NewExecution) -> None:
    """Records the execution and starts its workflow. If Temporal refuses, the execution is recorded as failed."""
    root = await store.transact(new.run_id, lambda tx: add_execution(tx, new, settings.config.max_open_runs))
    try:
        await _start_workflow(client, new, labels_memo(store.masker, new.labels), rerun=root.revision > 1)
    except (RPCError, WorkflowAlreadyStartedError) as error:
        taken = isinstance(error, WorkflowAlreadyStartedError)
        why = (
            "Temporal has an open workflow with this id. Choose another." if taken else f"Temporal refused it: {error}"
        )
        close = CloseRun(root_id=root.task_id, status="failed", error=why)
        close.error_type = NOT_STARTED if root.revision == 1 else "abandoned"
        await store.transact(new.run_id, lambda tx: close_execution(tx, close))
        raise (Conflict if taken else RetinueError)(f"Run {new.run_id} was not started. {why}") from None


def labels_memo(masker: Masker, labels: dict[str, str]) -> dict[str, Json]:
    """A workflow's memo. Temporal Web shows it to all who may list workflows, so it is masked."""
    return {MEMO_KEY: mask_labels(masker, labels)} if labels else {}


async def _start_workflow(client: Client, new: NewExecution, memo: dict[str, Json], *, rerun: bool) -> None:
    for tries_left in reversed(range(_RERUN_TRIES if rerun else 1)):
        policy = (
            WorkflowIDConflictPolicy.TERMINATE_EXISTING if rerun and not tries_left else WorkflowIDConflictPolicy.FAIL
        )
        try:
            await client.start_workflow(
                new.team.name,
                args=[new.input, StartArguments(root_id=new.root_id)],
                id=new.run_id,
                task_queue=new.task_queue,
                memo=memo,
                id_conflict_policy=policy,
                rpc_timeout=timedelta(seconds=30),
            )
        except WorkflowAlreadyStartedError:
            if not tries_left:
                raise
            await asyncio.sleep(0.1)
        else:
            return
