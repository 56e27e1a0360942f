"""`Run`: what a team's code hands work to."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Protocol, TypeVar, cast, overload

from pydantic import ValidationError

from retinue.definitions.signatures import json_schema
from retinue.definitions.subagents import Subagent
from retinue.definitions.tools import tool_of
from retinue.types.errors import RetinueError, TaskFailed, field_errors
from retinue.types.messages import EvaluatedStep, EvaluateStep, TaskRequest, TaskResult
from retinue.types.options import ReviewPolicy
from retinue.types.values import from_json, storable, to_json

In = TypeVar("In")
Out = TypeVar("Out")

_KEY_CHARS = 120


class Dispatcher(Protocol):
    """The workflow, or the forecast of a dry run."""

    root_id: str

    async def fan_out(
        self, requests: Sequence[TaskRequest], concurrency: int | None, stop: bool
    ) -> list[TaskResult]: ...

    async def evaluate(self, what: EvaluateStep) -> EvaluatedStep: ...


class Run:
    """A team's first argument."""

    def __init__(self, run_id: str, dispatcher: Dispatcher) -> None:
        self.id = run_id
        self._dispatcher = dispatcher
        self._keys: set[str] = set()
        self._repeats: Counter[str] = Counter()
        self._equals: Counter[str] = Counter()

    @overload
    async def call(self, subagent: Subagent[Out], input: object = None, *, key: str | None = None) -> Out: ...
    @overload
    async def call(self, subagent: Callable[..., Any], input: object = None, *, key: str | None = None) -> Any: ...
    async def call(self, subagent: Any, input: object = None, *, key: str | None = None) -> Any:
        """Runs one task and returns its output. Raises `TaskFailed` once its retries are used up.

        In place of a subagent it takes a `@tool`, whose arguments `input` gives by name.
        """
        if tool := tool_of(subagent):
            request = TaskRequest(key=key or tool.name, agent=tool.name, kind="tool", input=to_json(input or {}))
            returns = tool.signature.returns
        else:
            request = TaskRequest(key=key or _name(subagent), agent=_name(subagent), input=to_json(input))
            returns = subagent._output_type
        [result] = await self._dispatch([request])
        return None if tool and result.output is None else from_json(returns, result.output)

    @overload
    async def map(
        self,
        subagent: Subagent[Out],
        inputs: Iterable[In],
        *,
        concurrency: int | None = None,
        key: str | Callable[[In], object] | None = None,
        on_failure: Literal["fail"] = "fail",
    ) -> list[Out]: ...
    @overload
    async def map(
        self,
        subagent: Subagent[Out],
        inputs: Iterable[In],
        *,
        concurrency: int | None = None,
        key: str | Callable[[In], object] | None = None,
        on_failure: Literal["continue"],
    ) -> list[Out | None]: ...
    async def map(
        self,
        subagent: Subagent[Out],
        inputs: Iterable[In],
        *,
        concurrency: int | None = None,
        key: str | Callable[[In], object] | None = None,
        on_failure: str = "fail",
    ) -> list[Any]:
        """Runs one task for each input, and returns their outputs in the order of the inputs.

        Args:
            concurrency: At most this many at once, within the team's own limit.
            key: Tasks are labelled `NAME.INDEX`. A string replaces the name; a function of the input, the index.
            on_failure: `fail` lets started tasks finish, skips the rest and raises `TaskFailed`. With `continue`
                a failed task gives `None`.
        """
        if on_failure not in ("fail", "continue"):
            raise RetinueError(f"run.map: on_failure must be 'fail' or 'continue', not {on_failure!r}.")
        if isinstance(inputs, str | bytes):
            raise RetinueError("run.map takes a list of inputs, and was given one text. Use run.call for that.")
        if concurrency is not None and concurrency < 1:
            raise RetinueError(f"run.map: concurrency must be at least 1, not {concurrency}.")
        name = _name(subagent)
        prefix = self._unique(f"{key if isinstance(key, str) else name}.")[:-1]
        requests = [
            TaskRequest(key=f"{prefix}.{key(item) if callable(key) else index}", agent=name, input=to_json(item))
            for index, item in enumerate(inputs)
        ]
        results = await self._dispatch(requests, concurrency, on_failure == "fail")
        return [from_json(subagent._output_type, r.output) if r.status == "succeeded" else None for r in results]

    async def review(
        self,
        value: Out,
        *,
        question: str = "Is this right?",
        key: str | None = None,
        deadline: str | float | None = None,
        otherwise: Literal["approve", "reject"] = "reject",
    ) -> Out:
        """Waits for a person. Returns the value, or their edit of it; raises `TaskFailed` if they reject it."""
        policy = ReviewPolicy.model_validate({"deadline": deadline, "otherwise": otherwise})
        shape = type(value) if hasattr(value, "model_json_schema") or hasattr(value, "__dataclass_fields__") else Any
        given = {"question": question, "value": to_json(value), "schema": json_schema(shape)}
        while True:
            request = TaskRequest(key=key or "review", agent="review", kind="review", input=given, review=policy)
            [result] = await self._dispatch([request])
            try:
                return value if result.output == given["value"] else cast(Out, from_json(shape, result.output))
            except ValidationError as error:  # of what JSON Schema cannot say
                given = given | {"question": f"{question} The last edit did not fit: {field_errors(error)}"}

    def _unique(self, wanted: str) -> str:
        """`name`, then `name~2`; and `name.`, then `name~2.`."""
        key = wanted
        while key in self._keys:
            self._repeats[wanted] += 1
            stem, dot = (wanted[:-1], ".") if wanted.endswith(".") else (wanted, "")
            key = f"{stem}~{self._repeats[wanted] + 1}{dot}"
        self._keys.add(key)
        return key

    async def _dispatch(
        self, requests: list[TaskRequest], concurrency: int | None = None, stop: bool = True
    ) -> list[TaskResult]:
        """With `stop`, raises for the first task that failed."""
        for request in requests:
            request.key = self._unique(storable(str(request.key))[:_KEY_CHARS].replace("/", "_"))
            given = request.digest()
            request.occurrence = self._equals[given]
            self._equals[given] += 1
        results = await self._dispatcher.fan_out(requests, concurrency, stop) if requests else []
        failures = [(q, r) for q, r in zip(requests, results, strict=True) if r.status != "succeeded" and not q.skipped]
        if stop and failures:
            request, result = min(failures, key=lambda failure: failure[1].status == "skipped")
            raise TaskFailed(request.key, result.status, result.error_type or result.status, result.error or "")
        return results


def _name(subagent: object) -> str:
    if not isinstance(subagent, Subagent):
        what = getattr(subagent, "__name__", None) or repr(subagent)
        raise RetinueError(f"{what} is not a subagent. Wrap it with `subagent` in a file of activities/.")
    return subagent.name
