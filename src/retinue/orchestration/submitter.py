"""The way from a team to its dispatcher. Python teams (`run.py`) and team files (`steps.py`) both take it."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

from temporalio import workflow

from retinue.orchestration.task_runner import SKIPPED
from retinue.types.errors import TaskFailed
from retinue.types.messages import EvaluatedStep, EvaluateStep, TaskRequest, TaskResult
from retinue.types.values import storable

Out = TypeVar("Out")

_MAX_KEY_CHARS = 120
_MADE_AT_ONCE = 2000
"""Of more requests than this, each is made only when its turn is near. Temporal gives workflow code 2 s at a time."""


class Dispatcher(Protocol):
    """Carries out a team's requests. A workflow has a `WorkflowDispatcher`; a dry run has one that runs nothing."""

    root_id: str
    key_prefix: str
    """For a sub-team or a group, its own key and a slash."""

    async def fan_out(
        self,
        requests: Iterable[TaskRequest],
        concurrency: int | None,
        stop_on_failure: bool,
        keep: Callable[[int, TaskRequest, TaskResult], Out],
        /,
    ) -> list[Out]:
        """Creates a task for each request, runs them all, and returns what `keep` makes of each result, in order.

        `keep` also gets the request and its index. A stopped fan-out's list may end early, with skipped tasks.
        """

    async def evaluate(self, request: EvaluateStep, /) -> EvaluatedStep:
        """Evaluates the expressions of a team file's step, or of its output."""

    async def merge(self, versions: list[str], /) -> str:
        """Gives the version of the files that has the changes of all of those."""


class LatestFiles:
    """The versions of the files that tasks have left, and that the next task starts from.

    It is empty while the files are as the run found them, and always in a run with no `workdir`.
    """

    def __init__(self, versions: Iterable[str | None] = ()) -> None:
        self.versions = set(filter(None, versions))

    async def merged(self, dispatcher: Dispatcher) -> str | None:
        """One version with the changes of them all."""
        if len(versions := sorted(self.versions)) < 2:
            return next(iter(versions), None)
        merged = await dispatcher.merge(versions)
        self.versions = self.versions.difference(versions) | {merged}
        return merged

    def advance(self, start: str | None, results: Iterable[TaskResult]) -> None:
        """Takes in what tasks have left that began at `start`."""
        if left := {result.files for result in results if result.files}:
            self.versions = self.versions - {start} | left


class TaskSubmitter:
    """Gives each request of one execution a key and an occurrence of its own, and passes it to the dispatcher."""

    def __init__(self, dispatcher: Dispatcher, files: str | None) -> None:
        self._dispatcher = dispatcher
        self._files = LatestFiles([files])
        self._keys: set[str] = set()
        self._key_collisions: Counter[str] = Counter()
        self._occurrences: Counter[str] = Counter()

    def reserve_key(self, wanted: str) -> str:
        """Returns a key that is not yet in use: `name`, then `name~2`. A prefix `name.` becomes `name~2.`."""
        key = wanted
        while key in self._keys:
            self._key_collisions[wanted] += 1
            stem, dot = (wanted[:-1], ".") if wanted.endswith(".") else (wanted, "")
            key = f"{stem}~{self._key_collisions[wanted] + 1}{dot}"
        self._keys.add(key)
        return key

    async def submit(self, request: TaskRequest) -> TaskResult:
        """Runs one request and returns its result. A failure raises `TaskFailed`."""
        [result] = await self.submit_all([request], 1, lambda _, result: result)
        return result

    async def submit_all(
        self,
        requests: Iterable[TaskRequest],
        count: int,
        keep: Callable[[int, TaskResult], Out],
        concurrency: int | None = None,
        stop_on_failure: bool = True,
        files: LatestFiles | None = None,
    ) -> list[Out]:
        """Runs `count` requests, and returns what `keep` makes of each one's index and result.

        Only that stays in memory of a task that has ended. With `stop_on_failure`, a failure raises `TaskFailed`.
        They start from `files`, and their changes go into it. By default that is all that has ended here so far.
        """
        if not count:
            return []
        labelled: Iterable[TaskRequest] = map(self._label, requests)
        if count <= _MADE_AT_ONCE or (workflow.in_workflow() and not workflow.patched("requests-in-turn")):
            labelled = list(labelled)
        files = files or self._files
        start = await files.merged(self._dispatcher)
        left: list[TaskResult] = []
        failures: dict[tuple[bool, int], TaskFailed] = {}

        def with_files(request: TaskRequest) -> TaskRequest:
            request.files = start
            return request

        def note(index: int, request: TaskRequest, result: TaskResult) -> Out:
            if result.files and not request.trial:  # the trials of an eval each have files of their own
                left.append(result)
            if stop_on_failure and result.status != "succeeded" and not request.skipped:
                error = TaskFailed(request.key, result.status, result.error_type or result.status, result.error or "")
                failures[result.status == "skipped", index] = error
            return keep(index, result)

        kept = await self._dispatcher.fan_out(map(with_files, labelled), concurrency, stop_on_failure, note)
        files.advance(start, left)
        if failures:
            raise failures[min(failures)]  # a task that failed, and not one that was skipped because of it
        return kept + [keep(index, SKIPPED) for index in range(len(kept), count)]

    def _label(self, request: TaskRequest) -> TaskRequest:
        label = self.reserve_key(storable(str(request.key))[:_MAX_KEY_CHARS].replace("/", "_"))
        request.key = self._dispatcher.key_prefix + label
        digest = request.digest()
        request.occurrence = self._occurrences[digest]
        self._occurrences[digest] += 1
        return request
