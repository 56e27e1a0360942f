"""For each threshold of `review: {below: ...}`, what would have gone to people, and which errors would have passed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from retinue.evals.verdicts import ABSENT, read_verdicts
from retinue.inspection.views.evals import Calibration, Threshold
from retinue.storage import queries
from retinue.storage.store import Reader

_BATCH = 1000
_STEPS = 20


class _Judged(NamedTuple):
    confidence: float | None
    was_right: bool | None
    was_sampled: bool


async def calibrate(reader: Reader, team: str, agent: str, task_ids: Sequence[str]) -> Calibration:
    """Goes by each task's first output, and by what people then decided. The last task is the newest."""
    outputs: Counter[_Judged] = Counter()
    versions: set[tuple[str, str]] = set()
    for start in range(0, len(task_ids), _BATCH):
        tasks = await queries.tasks.get(reader, task_ids[start : start + _BATCH])
        versions |= {(task.version, task.model) for task in tasks}
        for one in (await read_verdicts(reader, tasks)).values():
            if one.first is not ABSENT:
                outputs[_Judged(one.confidence, one.was_right, one.was_sampled)] += 1
    newest = await reader.snapshot_value((await reader.task(task_ids[-1])).definition)
    current = (newest.get("review") or {}).get("below")
    counts = Counter[bool | None]()
    for judged, count in outputs.items():
        counts[judged.was_right] += count
    limits = sorted({step / _STEPS for step in range(_STEPS + 1)} | (set() if current is None else {current}))
    return Calibration(
        team=team,
        agent=agent,
        outputs=outputs.total(),
        right=counts[True],
        wrong=counts[False],
        unknown=counts[None],
        current=current,
        thresholds=[_threshold(outputs, below) for below in limits] if outputs else [],
        notes=_notes(outputs, counts[None], len(versions)),
    )


def _threshold(outputs: Counter[_Judged], below: float) -> Threshold:
    tally = Counter[str]()
    for judged, count in outputs.items():
        is_wrong = judged.was_right is False
        if judged.confidence is None or judged.confidence < below:
            tally.update(reviewed=count, caught=count * is_wrong)
        else:
            tally.update(errors=count * is_wrong, unknown=count * (judged.was_right is None))
            tally.update(sampled=count * judged.was_sampled, sampled_errors=count * judged.was_sampled * is_wrong)
    estimate: float | None = None if tally["unknown"] else tally["errors"]
    if tally["sampled"]:
        estimate = tally["errors"] + tally["unknown"] * tally["sampled_errors"] / tally["sampled"]
    return Threshold(
        below=below,
        reviewed=tally["reviewed"],
        share_reviewed=tally["reviewed"] / outputs.total(),
        errors_caught=tally["caught"],
        errors_passed=tally["errors"],
        unknown_passed=tally["unknown"],
        sampled=tally["sampled"],
        estimated_errors_passed=estimate,
    )


def _notes(outputs: Counter[_Judged], unknown: int, versions: int) -> list[str]:
    notes = []
    if unknown:
        notes.append(f"Nobody has reviewed {unknown:,} of the outputs. They are unknown, and may be wrong too.")
    if sampled := sum(count for judged, count in outputs.items() if judged.was_sampled):
        notes.append(
            f"The estimate rests on {sampled:,} reviewed at random. The fewer of them pass, the rougher it is."
        )
    elif unknown:
        notes.append("With `review: {sample: 0.05}`, people see some of the confident ones, which gives an estimate.")
    if missing := sum(count for judged, count in outputs.items() if judged.confidence is None):
        notes.append(f"With no confidence, {missing:,} would go to people at any threshold.")
    if versions > 1:
        notes.append(
            f"The tasks are of {versions} versions or models of the agent. Narrow them with NAME@VERSION or --since."
        )
    return notes
