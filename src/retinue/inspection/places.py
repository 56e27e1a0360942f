"""Finds the places of an execution that hold a value: inputs, outputs, calls and artifacts."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from retinue.formats.files import office_text
from retinue.inspection import messages
from retinue.inspection.answers import Hop, HopKind, Origin
from retinue.inspection.execution import ExecutionReader
from retinue.inspection.matching import FigureIndex, Hit, Needle, digit_key, digit_keys
from retinue.inspection.snapshots import SnapshotReader
from retinue.storage import queries
from retinue.storage.queries.questions import EffectCall
from retinue.storage.queries.views import NumberedCall, TaskOutline
from retinue.storage.rows import ArtifactRow
from retinue.types.content import is_pdf
from retinue.types.errors import ToolError
from retinue.types.files import output_in
from retinue.types.values import Json, as_text

Row = TypeVar("Row")

_ARGUMENT_CHARS = 1000
_EARLY_CHILDREN = 200


@dataclass(frozen=True, eq=False)
class ValueLocation:
    """One place that holds the value. It is shown as a `Hop`."""

    kind: HopKind
    task: TaskOutline
    hit: Hit
    description: str
    """`{name}` in it stands for `name`, which is masked first."""
    call: NumberedCall | None = None
    """For an artifact, the call that read it, or with `written` the call that wrote it."""
    written: bool = False
    name: str | None = None
    arguments: Json = None
    """Not masked."""
    reasoning: str | None = None

    @property
    def identity(self) -> tuple[object, ...]:
        """A key that is equal for the same place, however it was reached."""
        return self.kind, self.task.task_id, self.call and self.call.n, self.name

    @property
    def origin(self) -> Origin:
        """What kind of source this is, if no earlier place holds the value."""
        origins: dict[HopKind, Origin] = {"tool": "tool", "model": "model", "review": "reviewer", "code": "code"}
        return origins.get(self.kind, "input")

    def hop(self, snapshots: SnapshotReader) -> Hop:
        """The place as the caller may see it."""
        # A reviewer's name is not masked: the record exists to name them.
        name = self.name if self.kind == "review" else snapshots.mask(self.name)
        return Hop(
            kind=self.kind,
            task_id=self.task.task_id,
            task_key=self.task.key,
            agent=self.task.agent,
            description=self.description.replace("{name}", name or ""),
            name=name,
            arguments=short_arguments(snapshots.mask(self.arguments)),
            attempt=self.call.attempt if self.call else None,
            reasoning=snapshots.mask(self.reasoning),
            **vars(self.hit),
        )


def short_arguments(shown: Json) -> Json:
    """Masked arguments for a `Hop`: as they are, or the start of their text if that is long."""
    return shown if len(text := as_text(shown)) <= _ARGUMENT_CHARS else text[:_ARGUMENT_CHARS] + "…"


class PlaceFinder:
    """Searches an execution for needles. What it reads and indexes for one needle serves the next too."""

    def __init__(self, execution: ExecutionReader) -> None:
        self._execution, self._snapshots = execution, execution.snapshots
        # These two are keyed by `id`, so each entry also holds its object, to keep that id in use.
        self._value_indexes: dict[int, tuple[Json, Needle, FigureIndex | None]] = {}
        self._row_indexes: dict[int, tuple[object, dict[str, list[int]]]] = {}
        self._early_children: dict[str, list[TaskOutline]] = {}
        self._pages: dict[str, list[tuple[str | None, str | None]]] = {}
        self._artifacts: list[ArtifactRow] | None = None
        self._effect_calls: list[EffectCall] | None = None

    async def artifacts(self) -> list[ArtifactRow]:
        """Every version of each of the execution's artifacts."""
        if self._artifacts is None:
            self._artifacts = await queries.artifacts.all(self._execution.reader, self._execution.root.task_id)
        return self._artifacts

    def find(self, needle: Needle, value: Json) -> Hit | None:
        """As `SnapshotReader.find`, but a value is indexed once a second figure is looked for in it."""
        if not needle.readings:
            return self._snapshots.find(needle, value)
        _, first, index = self._value_indexes.setdefault(id(value), (value, needle, None))
        if needle is first and index is None:
            return self._snapshots.find(needle, value)
        index = index or FigureIndex(self._snapshots.mask(value))
        self._value_indexes[id(value)] = (value, first, index)
        return index.find(needle)

    async def _candidates(self, needle: Needle, rows: Sequence[Row], column: str) -> list[Row]:
        """The rows whose snapshot in that column may hold the needle, in order. Pass the same list object each time."""
        values = (self._snapshots.unmasked(getattr(row, column)) for row in rows)
        if id(rows) not in self._row_indexes:
            await self._snapshots.load(getattr(row, column) for row in rows)
        _, index = self._row_indexes.setdefault(id(rows), (rows, {}))
        if not needle.figure:
            return [row for row, value in zip(rows, values, strict=True) if needle.find(value)]
        for number, value in enumerate(() if index else values):
            for key in digit_keys(value) or ["none"]:  # which marks the index as built
                index.setdefault(key, []).append(number)
        return [rows[number] for number in index.get(digit_key(needle.figure.digits), ())]

    async def in_effect_calls(self, needle: Needle) -> list[tuple[EffectCall, Hit]]:
        """The calls that gave the needle to a tool which may have stored it, in order."""
        if self._effect_calls is None:
            execution = self._execution
            self._effect_calls = await queries.questions.effect_calls(execution.reader, execution.root.task_id)
        calls = await self._candidates(needle, self._effect_calls, "arguments")
        return [(call, hit) for call in calls if (hit := self.find(needle, self._snapshots.unmasked(call.arguments)))]

    async def likely_children(self, needle: Needle, parent: TaskOutline, *, early: bool = False) -> list[TaskOutline]:
        """A task's children whose output may hold the needle, the latest first. `in_tasks` tells which of them do.

        With `early` it reads only the first few hundred, and any whose output is also the parent's.
        """
        children = self._execution.children[parent.task_id]
        if early and len(children) > _EARLY_CHILDREN:
            if parent.task_id not in self._early_children:
                passed_on = [child for child in children[_EARLY_CHILDREN:] if child.output == parent.output]
                self._early_children[parent.task_id] = children[:_EARLY_CHILDREN] + passed_on
            children = self._early_children[parent.task_id]
        return (await self._candidates(needle, children, "output"))[::-1]

    def in_artifact(self, needle: Needle, digest: str | None) -> Hit | None:
        """The first match in an artifact's text, with its page if the artifact is a PDF."""
        if not (digest and (body := self._snapshots.raw(digest))):
            return None
        if digest not in self._pages:
            self._pages[digest] = _pdf_pages(body) if is_pdf(body) else [(None, _text(body))]
        return next(
            (Hit(hit.excerpt, page) for page, text in self._pages[digest] if (hit := self.find(needle, text))), None
        )

    def in_tasks(
        self, needle: Needle, tasks: Iterable[TaskOutline], side: Literal["input", "output"]
    ) -> list[ValueLocation]:
        """The inputs, or the outputs, of those tasks that hold the needle."""
        return [
            ValueLocation(side, task, hit, f"its {side}")
            for task in tasks
            if (digest := task.input if side == "input" else task.output)
            if (hit := self.find(needle, self._snapshots.unmasked(digest)))
        ]

    def in_call(self, needle: Needle, task: TaskOutline, call: NumberedCall) -> ValueLocation | None:
        """The call as a place, if the needle is in what its tool returned, its model said, or its artifact held."""
        snapshots, arguments, hit = self._snapshots, None, None
        kind: HopKind
        if call.kind == "model":
            kind, description = "model", "said by the model {name}"
            if turns := messages.compacted_turns(snapshots, call):
                description = f"in the summary of the turns up to {turns}, by the model {{name}}"
            response = messages.response_messages(snapshots, call)
            answers = [_bare_answer(message.content) for message in response if message.role != "thinking"]
            hit = next(filter(None, (self.find(needle, answer) for answer in answers)), None)
        elif messages.is_memory(call):
            return self._in_memory(needle, task, call)
        elif (call.kind, call.name, call.effect) == ("tool", "receive", None):  # a project's own tool has an effect
            return self._in_message(needle, task, call)
        elif call.kind == "tool":
            result, arguments = snapshots.unmasked(call.result), snapshots.unmasked(call.arguments)
            failed = result and call.format == "error"
            kind, description = "tool", f"{'error' if failed else 'result'} of the tool {{name}}"
            hit = self.find(needle, result["message"] if failed else output_in(result, call.format))
        elif call.kind == "read" and call.name != messages.LISTING:
            kind, description, hit = "artifact", "read from {name}", self.in_artifact(needle, call.result)
        if not hit:
            return None
        reasoning = snapshots.unmasked(call.reasoning)
        return ValueLocation(
            kind, task, hit, description, call, name=call.name, arguments=arguments, reasoning=reasoning
        )

    def _in_memory(self, needle: Needle, task: TaskOutline, call: NumberedCall) -> ValueLocation | None:
        said = [_bare_answer(entry["content"]) for entry in self._snapshots.unmasked(call.result) or ()]
        if not (hit := next(filter(None, (self.find(needle, content) for content in said)), None)):
            return None
        earlier = self._snapshots.unmasked(call.arguments)["run_id"]
        return ValueLocation("memory", task, hit, "its conversation in run {name}", call, name=earlier)

    def _in_message(self, needle: Needle, task: TaskOutline, call: NumberedCall) -> ValueLocation | None:
        message = self._snapshots.unmasked(call.result)
        if not (message and (hit := self.find(needle, message["value"]))):
            return None
        sender = {"by": message["by"]} if message["by"] else None
        return ValueLocation("message", task, hit, "the message {name}", call, name=message["name"], arguments=sender)


def _bare_answer(content: Json) -> Json:
    """A model's answer or arguments, without the reasoning and the confidence that it gave with them."""
    if not isinstance(content, dict):
        return content
    if "output" in content and content.keys() <= {"reasoning", "output", "confidence"}:
        return content["output"]
    return {name: item for name, item in content.items() if name != "call_reason"}


def _text(body: bytes) -> str | None:
    try:
        return office_text("", body) or messages.artifact_text(body)
    except ToolError:
        return None


def _pdf_pages(body: bytes) -> list[tuple[str | None, str | None]]:
    from pypdf import PdfReader

    try:
        pages = PdfReader(io.BytesIO(body)).pages
        return [(f"page {number} of {len(pages)}", page.extract_text()) for number, page in enumerate(pages, 1)]
    except Exception:  # on a damaged file pypdf raises nearly any built-in error
        return []
