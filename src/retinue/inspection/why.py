"""Follows a value back to where it entered a run."""

from dataclasses import replace
from typing import Any

from retinue.inspection import messages
from retinue.inspection.answers import Figure, Trail, Why
from retinue.inspection.execution import Execution
from retinue.inspection.matching import Needle, figures_in
from retinue.inspection.places import Finder, Place
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.sources import Sources

UNSOURCED = ("model", "code")
_MOST_FIGURES = 1000
_BATCH = 200
_PLACES = 50
"""Explored for each candidate asked for: a value of the input may be in every task of a wide run."""

_CAVEAT = (
    "This is matching, not proof: the same text in two places may be chance, "
    "and a value that was computed, rounded or reworded shows as new where that happened."
)


async def why(execution: Execution, task: Any, text: str | None, limit: int) -> Why:
    """From the output of `task`, which may be the root. It stops at `limit` candidates."""
    lens, tracer = execution.lens, Tracer(execution)
    answer = Why(
        origin=None, path=[], run_id=execution.run["run_id"], text=text, in_output=False, candidates=[],
        more_candidates=False, figures=0, checked=0, unsourced=[], note=_CAVEAT,
    )  # fmt: skip
    needle = None if text is None else Needle(text)
    await execution.load([task])
    if execution.run["forgotten_at"]:
        answer.note = "The run was forgotten, so its content is gone."
    elif needle is None and task["output"] is None:
        answer.note = f"There is no output, since the status is {task['status']}. Give a text to look for."
    elif needle is None:
        answer.in_output = True
        answer.figures, answer.checked, answer.unsourced = await tracer.unsourced(task, _MOST_FIGURES)
    else:
        starts = tracer.finder.in_tasks(needle, [task], "output")
        answer.in_output = bool(starts)
        trails, cut = await tracer.trace(needle, starts or await tracer.elsewhere(needle, limit), limit + 1)
        answer.candidates, answer.more_candidates = trails[:limit], cut or len(trails) > limit
        if trails:
            answer.origin, answer.path, answer.masked = trails[0].origin, trails[0].path, trails[0].masked
        else:
            answer.note = "The text is in no input, output, artifact, tool result or model's answer of this run."
            answer.note += "" if lens.reveal else " What is masked is searched only with --reveal."
    return answer


class Tracer:
    def __init__(self, execution: Execution) -> None:
        self._execution, self._lens = execution, execution.lens
        self.finder = Finder(execution)
        self._masked: dict[str, bool] = {}

    async def unsourced(self, task: Any, most: int) -> tuple[int, int, list[Figure]]:
        """How many figures its output has, how many were followed, and those that have no source."""
        await self._execution.load([task])
        figures, found = figures_in(self._lens(task["output"])), []
        for text in figures[:most]:
            needle = Needle(text)
            trails, _ = await self.trace(needle, self.finder.in_tasks(needle, [task], "output"), 20, until_sourced=True)
            if trails and trails[0].origin in UNSOURCED:
                found.append(Figure(text=text, **dict(trails[0])))
        return len(figures), min(len(figures), most), found

    async def trace(
        self, needle: Needle, starts: list[Place], most: int, *, until_sourced: bool = False
    ) -> tuple[list[Trail], bool]:
        """One path to each origin, the likeliest first, and whether places were left unexplored."""
        sources = Sources(self._execution, self.finder, needle)
        after: dict[tuple[object, ...], tuple[Place, Place | None]] = {}
        stack: list[tuple[Place, Place | None]] = [(place, None) for place in reversed(starts)]
        origins: list[Place] = []
        while stack and len(origins) < most and not (origins and len(after) > most * _PLACES):
            place, later = stack.pop()
            if place.identity in after:
                continue
            after[place.identity] = (place, later)
            if earlier := await sources.of(place):
                stack += [(source, place) for source in reversed(earlier)]
            else:
                origins.append(place)
                if until_sourced and place.origin not in UNSOURCED:
                    return [Trail(origin=place.origin, path=[])], True

        paths = []
        for origin in origins:
            path = [origin]
            while later := after[path[-1].identity][1]:
                path.append(later)
            paths.append(path[::-1])
        return [await self._trail(path) for path in sorted(paths, key=_unlikelihood)], any(
            p.identity not in after for p, _ in stack
        )

    async def _trail(self, path: list[Place]) -> Trail:
        lens, end = self._lens, path[-1]
        path = [
            replace(place, reasoning=lens.true(place.task["reasoning"])) if place.kind == "output" else place
            for place in path
        ]
        masked = end.origin in UNSOURCED and not lens.reveal and await self._had_masked(end.task)
        return Trail(origin=end.origin, path=[place.hop(lens) for place in path], masked=masked)

    async def _had_masked(self, task: Any) -> bool:
        """The answer is the same for any needle, so it tells nothing of what is masked."""
        if task["task_id"] not in self._masked:
            lens, calls = self._lens, await self._execution.journal(task)
            outputs = [child["output"] for child in self._execution.children[task["task_id"]]]
            await lens.load(outputs)
            given = [lens.true(name) for name in (task["input"], *outputs)]
            given += [lens.true(call["result"]) for call in calls if call["kind"] == "tool"]
            given += [messages.artifact_text(lens.raw(call["result"])) for call in calls if call["kind"] == "read"]
            given += [sent.content for call in calls if call["kind"] == "model" for sent in messages.sent(lens, call)]
            self._masked[task["task_id"]] = any(lens.mask(value) != value for value in given)
        return self._masked[task["task_id"]]

    async def elsewhere(self, needle: Needle, most: int) -> list[Place]:
        """Where a text is that did not reach the output: the latest such places."""
        execution, finder, lens = self._execution, self.finder, self._lens
        tasks = [*reversed(execution.tasks), execution.root]
        await lens.load(task[side] for task in tasks for side in ("input", "output"))
        places = finder.in_tasks(needle, tasks, "output") + finder.in_tasks(needle, tasks, "input")
        sources = Sources(execution, finder, needle)
        artifacts = await finder.rows("artifacts.all")
        await lens.load(row["content"] for row in artifacts)
        for row in artifacts:
            if hit := finder.in_artifact(needle, row["content"]):
                places += await sources.writers(row["name"], row["content"], hit)
        for start in () if places else range(0, len(tasks), _BATCH):
            # Apart from the execution, which would keep all that it loads.
            batch = tasks[start : start + _BATCH]
            apart = Execution(SnapshotReader(lens.reader, reveal=lens.reveal), execution.run, [execution.root])
            await apart.load(batch)
            within = Finder(apart)
            calls = [(task, call) for task in batch for call in await apart.journal(task) if call["kind"] != "read"]
            places += filter(None, (within.in_call(needle, task, call) for task, call in calls))
            if len(places) > most:
                break
        return places


def _unlikelihood(path: list[Place]) -> tuple[bool, int, float]:
    """A real source comes first; then the one whose words are most like the output's; then the earliest."""
    end = path[-1]
    when = end.call["started_at"] if end.call else end.task["created_at"]
    return end.origin in UNSOURCED, -path[0].hit.likeness(end.hit), when.timestamp()
