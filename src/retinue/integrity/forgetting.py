"""Erases a run's content from the database, and leaves its hash chains whole."""

from retinue.integrity.chains import NEVER_ERASED
from retinue.integrity.preconditions import require_ended, require_no_open_fork
from retinue.integrity.state import snapshot_in
from retinue.integrity.views import Forgotten
from retinue.storage import attested, queries
from retinue.storage.control import Actor
from retinue.storage.erasures import erasures_of, record_erasure
from retinue.storage.runs import existing_run
from retinue.storage.store import Transaction


async def forget_run(tx: Transaction, run_id: str, actor: Actor) -> Forgotten:
    """Erases a finished run's content. It is safe to repeat.

    The run's snapshots are only released here. `delete_released_snapshots` deletes them after the commit.
    """
    run = await require_ended(tx, run_id, "forgotten")
    await require_no_open_fork(tx, run_id)
    seal, heads_snapshots = "", []
    for event in await queries.erasures.seal_events(tx, run_id):
        if event.event_type == "tasks_sealed":  # `verify` still needs the list of heads that this event names
            heads_snapshots.append(snapshot_in(tx.event_body(event)[1], "heads"))
        elif event.task_id == run.root_id:
            seal = event.hash
    await record_erasure(tx, run_id, "forget", seal, trace_id=run.trace_id)
    evals = await queries.evals.holding_content_of(tx, run_id)
    await queries.effects.erase(tx, run_id)
    await queries.search.reopen(tx, run_id)  # first, since it waits for a worker that is adding to the index
    await queries.search.erase(tx, run_id)
    erased_events = await queries.erasures.erase_content(tx, run_id, NEVER_ERASED)
    await queries.erasures.release_snapshots(tx, run_id, list(filter(None, heads_snapshots)))
    if not run.forgotten_at:
        change = tx.change(await tx.task(run.root_id))
        at = attested.stamp((await existing_run(tx, run_id)).forgotten_at)
        await tx.apply(change.event("run_forgotten", reasoning=actor.reason, at=at, **actor.fields()))
    erasures = await erasures_of(tx, run_id)
    archives = [erasure.path for erasure in erasures if erasure.path and erasure.trace_id == run.trace_id]
    return Forgotten(
        run_id=run_id,
        seal=seal,
        events=erased_events,
        snapshots_removed=0,
        histories=0,
        shared_with=[*await queries.erasures.related_runs(tx, run_id), *evals],
        files=list(dict.fromkeys(archives)),
    )
