"""Adds ended executions to the index behind `--text`, a batch of tasks at a time. Workers do it in the background."""

import asyncio

from retinue.inspection.search import UNINDEXED, grams_of, index_entry
from retinue.storage import queries
from retinue.storage.labels import read_labels
from retinue.storage.queries.search import TaskToIndex
from retinue.storage.store import Store
from retinue.types.values import decode

_BATCH_TASKS = 250
_MAX_BYTES = 2**20
"""A batch ends at this much content. A larger value is not indexed, and so is read by every search."""


async def index_backlog(store: Store) -> None:
    """Indexes until no ended execution waits. With a key it does nothing, since the index would give content away."""
    while not store.keyring.key_id and (claim := await queries.search.claim(store)):
        tasks = await queries.search.tasks(store, claim.root_id, claim.indexed_up_to, _BATCH_TASKS)
        batch, digests = await _within_size(store, tasks)
        rows = await queries.snapshots.get(store, digests)
        if any(row.key_id for row in rows):
            await queries.search.give_up(store, claim.root_id, claim.free_at)
            continue
        labels = [read_labels(store.keyring, task.labels) for task in batch]
        entries = await asyncio.to_thread(_entries, batch, labels, {row.digest: row.body for row in rows})
        up_to = None if len(batch) == len(tasks) < _BATCH_TASKS else batch[-1].n
        await queries.search.add(store, claim.root_id, claim.free_at, [task.task_id for task in batch], entries, up_to)


def _digests(task: TaskToIndex) -> list[str]:
    return list(filter(None, (task.input, task.output, task.error)))


async def _within_size(store: Store, tasks: list[TaskToIndex]) -> tuple[list[TaskToIndex], list[str]]:
    """The first of the tasks that make up a batch, and those of their snapshots that are small enough to index."""
    found = await queries.snapshots.sizes(store, list({name for task in tasks for name in _digests(task)}))
    sizes = {row.digest: row.size for row in found if row.size <= _MAX_BYTES}
    wanted: dict[str, int] = {}
    for count, task in enumerate(tasks, 1):
        wanted |= {name: sizes[name] for name in _digests(task) if name in sizes}
        if sum(wanted.values()) >= _MAX_BYTES:
            return tasks[:count], list(wanted)
    return tasks, list(wanted)


def _entries(tasks: list[TaskToIndex], labels: list[dict[str, str]], bodies: dict[str, bytes]) -> list[str]:
    errors = {task.error for task in tasks} - {name for task in tasks for name in (task.input, task.output)}
    values = {name: decode(body) for name, body in bodies.items()}
    grams = {name: grams_of(value["message"] if name in errors else value) for name, value in values.items()}
    return [
        index_entry([grams_of([task.name, own]), *(grams[name] for name in _digests(task))])
        if all(name in grams for name in _digests(task))
        else UNINDEXED
        for task, own in zip(tasks, labels, strict=True)
    ]
