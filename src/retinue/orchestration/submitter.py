"""The way from a team to its dispatcher. Python teams (`run.py`) and team files (`steps.py`) both take it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from retinue.types.errors import TaskFailed
from retinue.types.messages import EvaluatedStep, EvaluateStep, TaskRequest, TaskResult
from retinue.types.values import storable

_MAX_KEY_CHARS = 120


class Dispatcher(Protocol):
    """Carries out a team's requests. A workflow has a `WorkflowDispatcher`; a dry run has one that runs nothing."""

    root_id: str
    key_prefix: str
    """For a sub-team or a group, its own key and a slash."""

    async def fan_out(
        self, requests: Sequence[TaskRequest], concurrency: int | None, stop_on_failure: bool, /
    ) -> list[TaskResult]:
        """Creates a task for each request, runs them all, and returns their results in the same order."""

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

    async def submit(
        self,
        requests: list[TaskRequest],
        concurrency: int | None = None,
        stop_on_failure: bool = True,
        files: LatestFiles | None = None,
    ) -> list[TaskResult]:
        """Runs the requests and returns their results. With `stop_on_failure`, a failure raises `TaskFailed`.

        They start from `files`, and their changes go into it. By default that is all that has ended here so far.
        """
        files = files or self._files
        for request in requests:
            label = self.reserve_key(storable(str(request.key))[:_MAX_KEY_CHARS].replace("/", "_"))
            request.key = self._dispatcher.key_prefix + label
            digest = request.digest()
            request.occurrence = self._occurrences[digest]
            self._occurrences[digest] += 1
        if not requests:
            return []
        start = await files.merged(self._dispatcher)
        for request in requests:
            request.files = start
        results = await self._dispatcher.fan_out(requests, concurrency, stop_on_failure)
        files.advance(start, results)
        failures = [
            (request, result)
            for request, result in zip(requests, results, strict=True)
            if result.status != "succeeded" and not request.skipped
        ]
        if stop_on_failure and failures:
            # Report a task that failed, and not one that was skipped because of it.
            request, result = min(failures, key=lambda failure: failure[1].status == "skipped")
            raise TaskFailed(request.key, result.status, result.error_type or result.status, result.error or "")
        return results
