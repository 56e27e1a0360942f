"""Keeps the large values of a team file's step out of its workflow, which then handles only references to snapshots.

On its way through a workflow and Temporal's SDK, a value is copied about twenty times.
"""

from collections.abc import Sequence

from retinue.storage.rows import TaskRow
from retinue.storage.store import Reader, Store
from retinue.types.messages import EvaluatedStep, StoredInput, TaskRequest
from retinue.types.values import BATCH_BYTES, encode

_SMALL_BYTES = 1000
"""A value of this size is not worth a reference."""


async def store_inputs(store: Store, root: TaskRow, step: EvaluatedStep) -> None:
    """Replaces each large input and item of the step with a reference."""
    bodies: dict[str, bytes] = {}
    size, digester = 0, store.keyring.digester_of(root.definition)
    for index, request in enumerate(step.requests):
        if len(body := encode(request.input)) > _SMALL_BYTES:
            request.stored_input = StoredInput(
                snapshot=digester.digest(body), size=len(body), request_digest=request.digest()
            )
            request.input, bodies[request.stored_input.snapshot] = None, body
            size += len(body)
        if step.items and len(body := encode(step.items[index])) > _SMALL_BYTES:
            step.items[index], step.item_snapshots[index] = None, digester.digest(body)
            bodies[step.item_snapshots[index]] = body
            size += len(body)
        if size > BATCH_BYTES or (bodies and index == len(step.requests) - 1):
            await store.store_snapshots(root.run_id, bodies)
            bodies, size = {}, 0


async def load_inputs(reader: Reader, requests: Sequence[TaskRequest]) -> None:
    """Gives the requests back the inputs that `store_inputs` took out."""
    values = await reader.snapshot_values(one.stored_input.snapshot for one in requests if one.stored_input)
    for request in requests:
        if request.stored_input:
            request.input, request.stored_input = values[request.stored_input.snapshot], None
