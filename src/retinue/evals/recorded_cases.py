"""Makes cases of recorded tasks, or of whole runs by their roots."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from retinue.evals.batches import CaseBatch
from retinue.evals.verdicts import ABSENT, Verdicts, read_verdicts
from retinue.journal.artifacts import LISTING
from retinue.storage import queries
from retinue.storage.labels import read_labels
from retinue.storage.queries.evals import TreeTask, VisibleArtifact
from retinue.storage.rows import CallRow
from retinue.storage.store import Reader
from retinue.storage.threads import place_of
from retinue.storage.versions import START
from retinue.types.evals import (
    REMEMBERED,
    Baseline,
    Case,
    RecordedArtifact,
    RecordedCall,
    RecordedReview,
    Recording,
    key_within,
    same_value,
)
from retinue.types.values import Json

T = TypeVar("T")

MAX_ARTIFACTS = 100
"""Of the workspace that a task began with, besides those that it read."""

_REPLAYED_KINDS = ("tool", "model", "library", "hint", "files")


def _grouped(rows: Iterable[T], field: str) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for row in rows:
        groups[getattr(row, field)].append(row)
    return groups


async def recorded_cases(reader: Reader, task_ids: Sequence[str], *, for_replay: bool = False) -> CaseBatch:
    """A case for each of the tasks. With `for_replay`, their recordings have models' and reviewers' answers too."""
    tasks = await queries.evals.trees(reader, task_ids)
    trees, batch = _grouped(tasks, "top_id"), CaseBatch(reader.keyring.digester)
    tops = [trees[task_id][0] for task_id in task_ids if task_id in trees]
    verdicts = await read_verdicts(reader, tasks)
    all_calls = await queries.tasks.journals(reader, [task.task_id for task in tasks])
    calls = _grouped({(call.task_id, call.position): call for call in all_calls}.values(), "task_id")
    workspaces = _grouped(await queries.evals.workspaces(reader, task_ids, MAX_ARTIFACTS), "reader_id")
    spends = {row.task_id: row for row in await queries.evals.model_spend(reader, task_ids)}
    roots = {root.task_id: root for root in await queries.tasks.get(reader, list({top.root_id for top in tops}))}
    options = await reader.snapshot_values(root.options for root in roots.values())
    for top in tops:
        tree = trees[top.task_id]
        own = verdicts[top.task_id] if top.parent_id else _of_run([verdicts[task.task_id] for task in tree], tree)
        made = [(key_within(task.key, top.key), call) for task in tree for call in calls[task.task_id]]
        reviews = {
            key_within(task.key, top.key): [RecordedReview(subject=r.subject, answer=r.answer or "") for r in rows]
            for task in tree
            if for_replay and (rows := verdicts[task.task_id].reviews)
        }
        recording = Recording(
            calls=[_recorded_call(key, call) for key, call in made if _is_played_back(call, for_replay)],
            artifacts=_artifacts(top, workspaces[top.task_id], [call for _, call in made]),
            reviews=reviews,
        )
        spend = spends.get(top.task_id)
        figures: dict[str, Json] = (
            {name: value for name, value in vars(spend).items() if name != "task_id"} if spend else {}
        )
        was_given = own.first is ABSENT and top.status == "succeeded"  # by a fork, so there is nothing to compare
        place = await place_of(reader, top.root_id) if top.may_follow and not top.parent_id else None
        case = Case(
            name=f"{top.run_id}/{top.key}" if top.parent_id else top.run_id,
            input=top.input,
            expected=None if own.expected is ABSENT else batch.add(own.expected),
            avoid=list(dict.fromkeys(map(batch.add, own.avoid))),
            baseline=None
            if was_given
            else Baseline(output=None if own.first is ABSENT else batch.add(own.first), **figures),
            recording=batch.add_recording(recording),
            source=options.get(roots[top.root_id].options, {}).get("frozen_source", {}).get("version"),
            files=next((call.result for call in calls[top.task_id] if call.position == START), None),
            run={
                "id": top.run_id,
                "started_at": top.run_created_at.isoformat(timespec="seconds"),
                "labels": read_labels(reader.keyring, top.run_labels),
            },
            key=top.key or None,
            previous=place.output if place else None,
        )
        batch.cases.append(case)
    return batch


def _of_run(verdicts: list[Verdicts], tree: list[TreeTask]) -> Verdicts:
    """Nobody reviews a run. So its output has a verdict only where it is the very output that a person decided on."""
    run = verdicts[0]
    for task, own in reversed(list(zip(tree, verdicts, strict=True))):
        if (
            run.first is not ABSENT
            and task.output == tree[0].output
            and (own.avoid or same_value(own.expected, run.first))
        ):
            return own
    return run


def _is_played_back(call: CallRow, for_replay: bool) -> bool:
    if call.result is None or (call.kind, call.position) == ("tool", "remember"):  # that only shows `REMEMBERED`
        return False
    return call.kind in _REPLAYED_KINDS if for_replay else call.kind == "tool" or call.position == REMEMBERED


def _recorded_call(task: str, call: CallRow) -> RecordedCall:
    return RecordedCall(
        task=task, **{name: getattr(call, name) for name in RecordedCall.model_fields.keys() - {"task"}}
    )


def _artifacts(top: TreeTask, there: list[VisibleArtifact], calls: list[CallRow]) -> dict[str, RecordedArtifact]:
    """What a task first read under a name holds, unless it had written that itself. A run begins with its files."""
    found = {
        row.name: RecordedArtifact(
            content=row.content, format=row.format, version=row.version, was_read=not top.parent_id
        )
        for row in there
    }
    seen = {LISTING}
    for call in calls if top.parent_id else ():
        if call.kind == "read" and call.result and call.name not in seen:
            version = found[call.name].version if call.name in found else 1
            found[call.name] = RecordedArtifact(content=call.result, format=call.format, version=version)
        if call.kind in ("read", "write"):
            seen.add(call.name)
    return found
