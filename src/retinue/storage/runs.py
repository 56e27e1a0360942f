"""The life of an execution on record: added, taken up by a workflow, closed and sealed."""

import secrets
import uuid
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from datetime import datetime

from retinue.storage import attested, hidden_names, mailbox, queries, threads
from retinue.storage.change import Change
from retinue.storage.digests import Digester
from retinue.storage.labels import label_entries, mask_labels
from retinue.storage.notifications import queue_notification
from retinue.storage.rows import RunRow, TaskRow
from retinue.storage.store import Reader, Transaction
from retinue.types.errors import Conflict, NotFound, RetinueError
from retinue.types.messages import SHARD_MARK, CloseRun, RunOptions
from retinue.types.specs import TeamSpec
from retinue.types.status import OPEN, Status
from retinue.types.values import Json, encode, fingerprint

SCHEDULE_PREFIX = "schedule:"
"""A schedule holds the snapshots of its files under this prefix and its name, in place of a run id."""
_HEADS_A_PAGE = 2000


@dataclass(kw_only=True)
class NewExecution:
    """All that is needed to put a run, a rerun or a fork on record."""

    run_id: str
    team: TeamSpec
    input: Json
    options: RunOptions
    task_queue: str
    artifacts: dict[str, bytes] = field(default_factory=dict)
    forked_from: str | None = None
    replayed: RunRow | None = None
    """The run that it replays. Its digests must compare with that run's, so they get the same key."""
    schedule: str | None = None
    thread: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    starter: dict[str, Json] = field(default_factory=dict)
    """Who started it, as `Actor.fields()`. Empty if a plain Temporal client did."""
    root_id: str = field(default_factory=lambda: uuid.uuid4().hex)


def new_run_id(prefix: str) -> str:
    """An id for a run that was given none, like `report-0131-143000-1a2b3c`."""
    return f"{prefix}-{datetime.now():%m%d-%H%M%S}-{secrets.token_hex(3)}"


def check_run_id(run_id: str) -> None:
    """Refuses text that cannot be a run's id."""
    taken = run_id == "last" or run_id.startswith(SCHEDULE_PREFIX) or SHARD_MARK in run_id
    if not run_id or len(run_id) > 200 or not run_id.isprintable() or taken:
        raise RetinueError(
            f"{run_id[:60]!r} cannot be a run id. Use up to 200 printable characters. "
            f"'last', '{SCHEDULE_PREFIX}' and '{SHARD_MARK}' are taken."
        )


def labels_digest(entries: list[str]) -> str | None:
    """What an execution's first event holds of the column `labels`, for `verify`. It is None if there are none."""
    return fingerprint(entries) if entries else None


async def existing_run(reader: Reader, run_id: str) -> RunRow:
    """The row of a run that is known to exist, unless it has been archived meanwhile."""
    if run := await queries.runs.get(reader, run_id):
        return run
    raise NotFound(f"Run {run_id} is not in the database. It may have been archived.")


def digester_after(reader: Reader, source: RunRow | None) -> Digester:
    """That of a rerun or a fork of `source`, or with None of a new run."""
    return reader.keyring.digester_of(source.definition) if source else reader.keyring.digester


async def add_execution(tx: Transaction, new: NewExecution, max_open_runs: int) -> TaskRow:
    """Puts a new run on record, or the next execution of a finished one. Returns its root, pending."""
    await queries.runs.lock_admission(tx)
    run = await queries.runs.get(tx, new.run_id)
    if run and run.root_id == new.root_id:
        return await tx.task(new.root_id)
    if run and run.status in OPEN:
        raise Conflict(f"Run {new.run_id} is still open. Follow it with `retinue wait {new.run_id}`, or cancel it.")
    if run and new.thread and run.thread != new.thread:
        raise Conflict(f"The id {new.run_id} belongs to a run outside that thread. Choose another id.")
    if await queries.runs.open_count(tx) >= max_open_runs:
        raise Conflict(
            f"{max_open_runs} runs are open, which is all that max_open_runs allows. "
            "Wait for some to end, or raise it in retinue.yaml."
        )

    source = run or (await queries.runs.get(tx, new.forked_from) if new.forked_from else None)
    trace_id = run.trace_id if run else uuid.uuid4().hex
    if run:
        await queries.notices.withdraw(tx, new.run_id)
        await queries.runs.set_root(tx, new.run_id, new.root_id, new.task_queue, new.team.name)
    else:
        lineage = source.lineage if source else uuid.uuid4().hex
        origin = (new.forked_from, new.schedule, new.thread)
        await queries.runs.insert(
            tx, new.run_id, trace_id, lineage, new.team.name, new.root_id, *origin, new.task_queue
        )
    if (entries := label_entries(tx.keyring, new.labels)) or run:
        await queries.runs.set_labels(tx, new.run_id, entries)
    if budget := new.options.budget:
        await queries.runs.set_budget(tx, new.run_id, budget.tokens, budget.usd)

    team = new.team.model_dump(mode="json", exclude_defaults=True)
    root = TaskRow(
        task_id=new.root_id, run_id=new.run_id, root_id=new.root_id, parent_id=None, trace_id=trace_id,
        revision=run.revision + 1 if run else 1, depth=0, key="", agent=new.team.name, kind="team",
        identity="", definition="", version=fingerprint(team), input="",
    )  # fmt: skip
    row = await queries.exports.run(tx, new.run_id)
    assert row
    change = tx.change(root, digester_after(tx, source or new.replayed)).create()
    given = change.snapshot_ref(new.input)
    root.input, root.definition = given["snapshot"], change.store_snapshot(team)
    root.options = change.store_snapshot(new.options.model_dump(mode="json", exclude_defaults=True))
    change.event(
        "run_created",
        input=given,
        definition={"snapshot": root.definition},
        options={"snapshot": root.options},
        files=(frozen := new.options.frozen_source) and {"snapshot": frozen.version},
        revision=root.revision,
        forked_from=new.forked_from,
        schedule=new.schedule,
        thread=new.thread,
        labels=mask_labels(tx.masker, new.labels) or None,
        labels_digest=labels_digest(entries),
        run=attested.run_facts(row),
        ceiling=attested.ceiling(row),
        **new.starter,
    )
    if source:
        await threads.follow_as_before(tx, change, source)
    await tx.apply(change)

    earlier = await queries.artifacts.written_by(tx, [source.root_id]) if source else []
    change = tx.change(root)
    files = {row.name: row.content for row in earlier}
    files |= {name: change.store_bytes(content) for name, content in new.artifacts.items()}
    for name, content in files.items():
        await publish_artifact(tx, change, name, content, "bytes")
    if files:
        await tx.apply(change)
    return root


async def publish_artifact(
    tx: Transaction, change: Change, name: str, content: str, format: str, reason: str | None = None
) -> int:
    """Adds the snapshot `content` to the workspace as the next version of `name`, by the task of `change`."""
    task, stored = change.task, change.store_name(name)
    version = await queries.artifacts.publish(tx, task.root_id, stored, task.task_id, content, format)
    change.retain_snapshots(content)
    about = {"name": change.summary(name), "version": version, "content": {"snapshot": content}}
    hidden = hidden_names.snapshot_of(stored)
    change.event("artifact_written", reasoning=reason, full_name=hidden and {"snapshot": hidden}, **about)
    return version


async def end_tasks(tx: Transaction, tasks: Sequence[TaskRow], status: Status, error: str, **payload: Json) -> None:
    """Ends those of `tasks` that are open, with their attempts and reviews."""
    changes = []
    for task in tasks:
        if task.status in OPEN:
            change = tx.change(task)
            ending: Status = "cancelled" if status == "skipped" and task.attempt else status
            cause = change.error_ref("abandoned" if ending == "failed" else ending, error)
            attempt = change.end_attempt("cancelled" if ending == "cancelled" else "interrupted", cause)
            changes.append(attempt.fail(ending, cause, **payload))
    await tx.apply(*changes)
    await queries.reviews.withdraw(tx, [change.task.task_id for change in changes])
    if changes:
        await mailbox.release_held(tx, changes[0].task.run_id)


async def close_execution(tx: Transaction, close: CloseRun, **payload: Json) -> TaskRow:
    """Ends an execution, unless it has ended, and leaves no row of it open. The root's head is then its seal."""
    root = await tx.task(close.root_id)
    if root.status not in OPEN:
        return root
    reason = close.error if close.status == "cancelled" and close.error else "The run ended first."
    await end_tasks(tx, await queries.tasks.still_open(tx, root.task_id), "cancelled", reason)
    change = tx.change(root)
    heads = await _store_heads(tx, root, change.digester)
    closing = await queries.runs.closing(tx, root.task_id)
    times = [attested.stamp(moment) for moment in (closing.created_at, closing.started_at, closing.ended_at)]
    digests = {"timeline": closing.timeline, "effect_times": closing.effect_times}
    change.event("tasks_sealed", heads={"snapshot": heads}, times=times, **digests)  # no content, so `forget` keeps it
    if close.status == "succeeded":
        payload["output"] = change.snapshot_ref(close.output)
        change.set(output=payload["output"]["snapshot"])
    else:
        payload["error"] = change.error_ref(close.error_type or close.status, close.error or "", close.traceback)
        change.set(error=payload["error"]["snapshot"], error_type=payload["error"]["type"])
    await tx.apply(change.set_status(close.status, "run_finished", **payload))
    await queries.runs.set_end(tx, root.task_id, closing.ended_at)
    if close.status in ("failed", "timed_out"):
        await queue_notification(tx, root.run_id, "failed", status=close.status, error_type=payload["error"]["type"])
    elif close.status == "succeeded" and (failed := (await existing_run(tx, root.run_id)).failed_tasks):
        await queue_notification(tx, root.run_id, "partial", failed_tasks=failed)
    await threads.wake_next(tx, root.run_id)
    return await tx.task(close.root_id)


async def _store_heads(tx: Transaction, root: TaskRow, digester: Digester) -> str:
    """Stores the list that the seal covers. At 175 bytes a task it may outgrow the limit on values, so it has none."""
    pages: list[bytes] = []
    after = None
    while rows := await queries.tasks.sealed(tx, root.task_id, after, _HEADS_A_PAGE):
        pages.append(encode([astuple(row) for row in rows])[1:-1])
        if len(rows) < _HEADS_A_PAGE:
            break
        after = rows[-1].task_id
    return await tx.store_bytes(root.run_id, b"[%b]" % b",".join(pages), digester)
