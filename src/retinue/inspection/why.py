"""`why`: follows a value back to where it entered a run."""

from dataclasses import replace

from retinue.inspection import messages
from retinue.inspection.answers import Figure, Trail, Why
from retinue.inspection.blame import blame
from retinue.inspection.execution import ExecutionReader
from retinue.inspection.matching import Needle, figures_in, labels_in
from retinue.inspection.places import PlaceFinder, ValueLocation
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.sources import SourceFinder
from retinue.storage.queries.views import TaskOutline
from retinue.types.errors import NotFound
from retinue.types.inline import inline_files

_UNSOURCED = ("model", "code")
"""The origins that mean that nothing outside the run backs a value."""
_MAX_FIGURES = 1000
_BATCH = 200
_PLACES_PER_CANDIDATE = 50
"""Bounds the search: a value of the input may be in every task of a wide run."""

_CAVEAT = (
    "This is matching, not proof: the same text in two places may be chance, "
    "and a value that was computed, rounded or reworded shows as new where that happened."
)


async def why(
    execution: ExecutionReader, task: TaskOutline, text: str | None, limit: int, artifact: str | None = None
) -> Why:
    """Traces `text` back from the output of `task`, which may be the root, to at most `limit` origins.

    With no text, it traces each figure of that output and lists those that have no source. With `artifact`, it starts
    from the latest version of that, and not from the output.
    """
    tracer = ValueTracer(execution)
    answer = Why(
        origin=None, path=[], run_id=execution.run.run_id, text=text, in_output=False, candidates=[],
        more_candidates=False, figures=0, checked=0, unsourced=[], note=_CAVEAT,
    )  # fmt: skip
    needle = None if text is None else Needle(text)
    await execution.load([task])
    if execution.run.forgotten_at:
        answer.note = "The run was forgotten, so its content is gone."
    elif text and (trail := await blame(execution, task, text)):
        answer.origin, answer.path, answer.candidates, answer.in_output = trail.origin, trail.path, [trail], True
        answer.note = "This follows the line through the diffs of its file."
    elif needle is None and task.output is None:
        answer.note = f"There is no output, since the status is {task.status}. Give a text to look for."
    elif needle is None:
        answer.in_output, answer.labels = True, labels_in(execution.snapshots.shown(task.output))[:_MAX_FIGURES]
        answer.figures, answer.checked, answer.unsourced = await tracer.unsourced(task, _MAX_FIGURES)
    else:
        starts = (
            await tracer.find_in_artifact(needle, artifact)
            if artifact
            else tracer.finder.in_tasks(needle, [task], "output")
        )
        answer.in_output = bool(starts)
        trails, cut = await tracer.trace(needle, starts or await tracer.find_anywhere(needle, limit), limit + 1)
        answer.candidates, answer.more_candidates = trails[:limit], cut or len(trails) > limit
        if trails:
            answer.origin, answer.path, answer.masked = trails[0].origin, trails[0].path, trails[0].masked
            answer.saw_images = trails[0].saw_images
        else:
            answer.note = "The text is in no input, output, artifact, tool result or model's answer of this run."
            answer.note += "" if execution.snapshots.reveal else " What is masked is searched only once it is revealed."
    return answer


class ValueTracer:
    """Walks back through an execution, from the places that hold a value to those where it entered."""

    def __init__(self, execution: ExecutionReader) -> None:
        self._execution, self._snapshots = execution, execution.snapshots
        self.finder = PlaceFinder(execution)
        self._got_masked: dict[str, bool] = {}
        self._saw_images: dict[str, bool] = {}

    async def unsourced(self, task: TaskOutline, limit: int) -> tuple[int, int, list[Figure]]:
        """How many figures a task's output has, how many of them were traced, and those that have no source."""
        await self._execution.load([task])
        figures, unsourced = figures_in(self._snapshots.shown(task.output)), []
        for text in figures[:limit]:
            needle = Needle(text)
            starts = self.finder.in_tasks(needle, [task], "output")
            for quick in (True, False):  # one source settles it, and the first way back mostly leads to one
                trails, _ = await self.trace(needle, starts, 20, until_sourced=True, quick=quick)
                if not trails or trails[0].origin not in _UNSOURCED:
                    break
            else:
                unsourced.append(Figure(text=text, **dict(trails[0])))
        return len(figures), min(len(figures), limit), unsourced

    async def trace(
        self,
        needle: Needle,
        starts: list[ValueLocation],
        limit: int,
        *,
        until_sourced: bool = False,
        quick: bool = False,
    ) -> tuple[list[Trail], bool]:
        """One path to each origin, the likeliest first, and whether places were left unexplored.

        With `until_sourced` it stops at the first real source, and returns that without its path. `quick` is as
        for `SourceFinder`.
        """
        sources = SourceFinder(self._execution, self.finder, needle, quick=quick)
        reached_from: dict[tuple[object, ...], ValueLocation | None] = {}
        stack: list[tuple[ValueLocation, ValueLocation | None]] = [(place, None) for place in reversed(starts)]
        origins: list[ValueLocation] = []
        while stack and len(origins) < limit and not (origins and len(reached_from) > limit * _PLACES_PER_CANDIDATE):
            place, later = stack.pop()
            if place.identity in reached_from:
                continue
            reached_from[place.identity] = later
            if earlier := await sources.sources_of(place):
                stack += [(source, place) for source in reversed(earlier)]
            else:
                origins.append(place)
                if until_sourced and place.origin not in _UNSOURCED:
                    return [Trail(origin=place.origin, path=[])], True

        paths = []
        for origin in origins:
            path = [origin]
            while later := reached_from[path[-1].identity]:
                path.append(later)
            paths.append(path[::-1])
        unexplored = any(place.identity not in reached_from for place, _ in stack)
        return [await self._trail(path) for path in sorted(paths, key=_rank)], unexplored

    async def _trail(self, path: list[ValueLocation]) -> Trail:
        snapshots, end = self._snapshots, path[-1]
        path = [
            replace(place, reasoning=snapshots.unmasked(place.task.reasoning)) if place.kind == "output" else place
            for place in path
        ]
        masked = end.origin in _UNSOURCED and not snapshots.reveal and await self._got_masked_values(end.task)
        saw_images = end.origin == "model" and await self._got_images(end.task)
        hops = [place.hop(snapshots) for place in path]
        return Trail(origin=end.origin, path=hops, masked=masked, saw_images=saw_images)

    async def _got_images(self, task: TaskOutline) -> bool:
        if task.task_id not in self._saw_images:
            calls = [call for call in await self._execution.journal(task) if call.kind == "model"]
            sent = [message.content for call in calls for message in messages.request_messages(self._snapshots, call)]
            self._saw_images[task.task_id] = any(file.is_image for file in inline_files(sent))
        return self._saw_images[task.task_id]

    async def _got_masked_values(self, task: TaskOutline) -> bool:
        """Whether anything that the task received is masked. It ignores the needle, so it leaks nothing."""
        if task.task_id not in self._got_masked:
            snapshots, calls = self._snapshots, await self._execution.journal(task)
            outputs = [child.output for child in self._execution.children[task.task_id]]
            await snapshots.load(outputs)
            received = [snapshots.unmasked(digest) for digest in (task.input, *outputs)]
            for call in calls:
                if call.kind == "tool":
                    received.append(snapshots.unmasked(call.result))
                elif call.kind == "read":
                    received.append(messages.artifact_text(snapshots.raw(call.result)))
                elif call.kind == "model":
                    received += [message.content for message in messages.request_messages(snapshots, call)]
            self._got_masked[task.task_id] = any(snapshots.mask(value) != value for value in received)
        return self._got_masked[task.task_id]

    async def find_in_artifact(self, needle: Needle, name: str) -> list[ValueLocation]:
        """Where the latest version of that artifact was written, if it holds the needle."""
        versions = [artifact for artifact in await self.finder.artifacts() if artifact.name == name]
        if not versions:
            raise NotFound(f"Run {self._execution.run.run_id} has no artifact {name!r}.")
        content = max(versions, key=lambda artifact: artifact.version).content
        await self._snapshots.load([content])
        hit = self.finder.in_artifact(needle, content)
        return await SourceFinder(self._execution, self.finder, needle).writers(name, content, hit) if hit else []

    async def find_anywhere(self, needle: Needle, limit: int) -> list[ValueLocation]:
        """The latest places that hold a text which did not reach the output. Calls are searched as a last resort."""
        execution, finder, snapshots = self._execution, self.finder, self._snapshots
        tasks = [*reversed(execution.tasks), execution.root]
        await snapshots.load(digest for task in tasks for digest in (task.input, task.output))
        places = finder.in_tasks(needle, tasks, "output") + finder.in_tasks(needle, tasks, "input")
        sources = SourceFinder(execution, finder, needle)
        artifacts = await finder.artifacts()
        await snapshots.load(artifact.content for artifact in artifacts)
        for artifact in artifacts:
            if hit := finder.in_artifact(needle, artifact.content):
                places += await sources.writers(artifact.name, artifact.content, hit)
        for start in () if places else range(0, len(tasks), _BATCH):
            places += await self._find_in_calls(needle, tasks[start : start + _BATCH])
            if len(places) > limit:
                break
        return places

    async def _find_in_calls(self, needle: Needle, tasks: list[TaskOutline]) -> list[ValueLocation]:
        # A reader keeps all that it loads, so each batch gets its own, and memory stays bounded.
        snapshots = SnapshotReader(self._execution.reader, reveal=self._snapshots.reveal)
        batch = ExecutionReader(snapshots, self._execution.run, [self._execution.root])
        await batch.load(tasks)
        finder = PlaceFinder(batch)
        calls = [(task, call) for task in tasks for call in await batch.journal(task) if call.kind != "read"]
        return [place for task, call in calls if (place := finder.in_call(needle, task, call))]


def _rank(path: list[ValueLocation]) -> tuple[bool, int, float]:
    """A real source comes first; then the one whose words are most like the output's; then the earliest."""
    end = path[-1]
    when = end.call.started_at if end.call else end.task.created_at
    return end.origin in _UNSOURCED, -path[0].hit.shared_words(end.hit), when.timestamp()
