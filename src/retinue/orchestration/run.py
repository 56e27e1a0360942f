"""`Run`: the object through which a Python team calls its subagents."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, TypeVar, cast, overload

from pydantic import ValidationError

from retinue.definitions.python_teams import PythonTeam
from retinue.definitions.signatures import json_schema, parse
from retinue.definitions.subagents import Subagent
from retinue.definitions.tools import tool_of
from retinue.orchestration.submitter import Dispatcher, TaskSubmitter
from retinue.types.attachments import with_attachments
from retinue.types.errors import RetinueError, field_errors
from retinue.types.messages import UNKNOWN_SIZE, Plan, TaskRequest, TaskResult
from retinue.types.options import ReviewPolicy
from retinue.types.values import Json, fingerprint, from_json, to_json
from retinue.types.waits import NO_DEFAULT, MessageWait, Sleep, about_digest

In = TypeVar("In")
Out = TypeVar("Out")


class Run:
    """The first argument of a `@team` function. It runs subagents, tools and teams as tasks, and asks for reviews."""

    def __init__(self, run_id: str, dispatcher: Dispatcher, team_input: Json, plan: Plan) -> None:
        self.id = run_id
        self.labels = dict(plan.labels)
        """The run's labels, not masked."""
        self.previous = plan.previous
        """The output of the last run of its thread that succeeded, as JSON data. None if there is none."""
        self._input = team_input
        self._submitter = TaskSubmitter(dispatcher, plan.files)

    @overload
    async def call(
        self, subagent: Subagent[Out], input: object = None, *, key: str | None = None, attach: object = None
    ) -> Out: ...
    @overload
    async def call(
        self,
        subagent: Callable[..., Any] | PythonTeam | str,
        input: object = None,
        *,
        key: str | None = None,
        attach: object = None,
    ) -> Any: ...
    async def call(self, subagent: Any, input: object = None, *, key: str | None = None, attach: object = None) -> Any:
        """Runs one task and returns its output. Raises `TaskFailed` once its retries are used up.

        In place of a subagent it takes a `@tool`, whose arguments `input` gives by name. It also takes a team: a
        `@team` function, or any team's name. `attach` is a file or a list of files that a subagent's model gets too.
        """
        if tool := tool_of(subagent):
            if attach is not None:
                raise RetinueError(f"run.call: `attach` is for a subagent. Give {tool.name} its files as arguments.")
            request = TaskRequest(key=key or tool.name, agent=tool.name, kind="tool", input=to_json(input or {}))
            output_type = tool.signature.returns
        else:
            request = _request(subagent, key or _name_of(subagent), input, attach)
            output_type = _output_type(subagent)
        result = await self._submitter.submit(request)
        return None if tool and result.output is None else from_json(output_type, result.output)

    @overload
    async def map(
        self,
        subagent: Subagent[Out],
        inputs: Iterable[In],
        *,
        concurrency: int | None = None,
        key: str | Callable[[In], object] | None = None,
        attach: Callable[[In], object] | None = None,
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
        attach: Callable[[In], object] | None = None,
        on_failure: Literal["continue"],
    ) -> list[Out | None]: ...
    @overload
    async def map(
        self,
        subagent: PythonTeam | str,
        inputs: Iterable[In],
        *,
        concurrency: int | None = None,
        key: str | Callable[[In], object] | None = None,
        on_failure: Literal["fail", "continue"] = "fail",
    ) -> list[Any]: ...
    async def map(
        self,
        subagent: Subagent[Any] | PythonTeam | str,
        inputs: Iterable[In],
        *,
        concurrency: int | None = None,
        key: str | Callable[[In], object] | None = None,
        attach: Callable[[In], object] | None = None,
        on_failure: str = "fail",
    ) -> list[Any]:
        """Runs a subagent or a team for each input, and returns their outputs in the order of the inputs.

        Args:
            concurrency: At most this many at once, within the team's own limit.
            key: Tasks are labelled `NAME.INDEX`. A string replaces the name; a function of the input, the index.
            attach: A function of the input that gives the files of its task, as for `call`.
            on_failure: `fail` lets started tasks finish, skips the rest and raises `TaskFailed`. With `continue`
                a failed task gives `None`.
        """
        if on_failure not in ("fail", "continue"):
            raise RetinueError(f"run.map: on_failure must be 'fail' or 'continue', not {on_failure!r}.")
        if isinstance(inputs, str | bytes):
            raise RetinueError("run.map takes a list of inputs, and was given one text. Use run.call for that.")
        if concurrency is not None and concurrency < 1:
            raise RetinueError(f"run.map: concurrency must be at least 1, not {concurrency}.")
        name, output_type = _name_of(subagent), _output_type(subagent)
        prefix = self._submitter.reserve_key(f"{key if isinstance(key, str) else name}.")[:-1]
        items = list(inputs)
        requests = (
            _request(
                subagent,
                f"{prefix}.{key(item) if callable(key) else index}",
                item,
                attach(item) if callable(attach) else attach,
            )
            for index, item in enumerate(items)
        )

        def output_of(index: int, result: TaskResult) -> Any:
            return from_json(output_type, result.output) if result.status == "succeeded" else None

        return await self._submitter.submit_all(requests, len(items), output_of, concurrency, on_failure == "fail")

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
        value_type = (
            type(value) if hasattr(value, "model_json_schema") or hasattr(value, "__dataclass_fields__") else Any
        )
        review_input = {"question": question, "value": to_json(value), "schema": json_schema(value_type)}
        while True:
            request = TaskRequest(key=key or "review", agent="review", kind="review", input=review_input, review=policy)
            result = await self._submitter.submit(request)
            try:
                return (
                    value if result.output == review_input["value"] else cast(Out, from_json(value_type, result.output))
                )
            except ValidationError as error:  # the edit broke a rule that JSON Schema cannot express, so ask again
                review_input = review_input | {
                    "question": f"{question} The last edit did not fit: {field_errors(error)}"
                }

    async def receive(
        self,
        name: str,
        type: Any = Any,
        *,
        deadline: str | float | timedelta | None = None,
        otherwise: Any = NO_DEFAULT,
        about: object = NO_DEFAULT,
        key: str | None = None,
    ) -> Any:
        """Waits for the next message of that name, and returns its value. One that was sent earlier counts.

        Args:
            type: What the value must be, such as a pydantic model. A message that does not fit is not taken.
            deadline: The longest to wait. Then it returns `otherwise`, or without that raises `TaskFailed`.
            about: A rerun or a fork reuses the message while this is the same. By default the team's input.
        """
        digest = self._input_digest if about is NO_DEFAULT else about_digest(to_json(about))
        fields = {"name": name, "deadline": deadline, "schema": json_schema(type), "about": digest}
        asked = parse(MessageWait, fields, "The call of run.receive").model_dump(by_alias=True, exclude_none=True)
        asked |= {} if otherwise is NO_DEFAULT else {"otherwise": to_json(otherwise)}
        while True:
            request = TaskRequest(key=key or "wait", agent="wait", kind="wait", input=asked)
            result = await self._submitter.submit(request)
            if "otherwise" in asked and fingerprint(result.output) == fingerprint(asked["otherwise"]):
                return otherwise
            with suppress(ValidationError):  # it broke a rule that JSON Schema cannot express, so wait for another
                return from_json(type, result.output)

    async def sleep(self, duration: str | float | timedelta, *, key: str | None = None) -> None:
        """Lets that long pass, like `"90s"` or `"2d"`. It is a task, so a rerun does not sleep it again."""
        asked = parse(Sleep, {"duration": duration, "about": self._input_digest}, "The call of run.sleep")
        await self._submitter.submit(TaskRequest(key=key or "sleep", agent="sleep", kind="sleep", input=dict(asked)))

    @cached_property
    def _input_digest(self) -> str:
        return about_digest(self._input)


def _name_of(target: object) -> str:
    if isinstance(target, str):
        return target
    if not isinstance(target, Subagent | PythonTeam):
        label = getattr(target, "__name__", None) or repr(target)
        raise RetinueError(f"{label} is not a subagent. Wrap it with `subagent` in a file of activities/.")
    return target.name


def _request(target: object, key: str, input: object, attach: object) -> TaskRequest:
    if isinstance(target, Subagent):
        return TaskRequest(key=key, agent=target.name, input=with_attachments(to_json(input), attach))
    if attach is not None:
        raise RetinueError(f"`attach` is for a subagent. Give team {_name_of(target)} its files in its input.")
    given = {} if input is None else to_json(input)  # as for a run that is started with no input
    return TaskRequest(key=key, agent=_name_of(target), kind="team", input=given, size=UNKNOWN_SIZE)


def _output_type(target: Any) -> Any:
    return Any if isinstance(target, str) else target._output_type
