"""The places of an execution that hold a value."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from retinue.inspection import messages
from retinue.inspection.answers import Hop, HopKind, Origin
from retinue.inspection.execution import Execution
from retinue.inspection.matching import Hit, Index, Needle
from retinue.inspection.snapshots import SnapshotReader
from retinue.types.values import Json, as_text

_ARGUMENT_CHARS = 1000


@dataclass(frozen=True, eq=False)
class Place:
    kind: HopKind
    task: Any
    hit: Hit
    description: str
    call: Any = None
    """For an artifact, the read of it; with `written`, its write."""
    written: bool = False
    name: str | None = None
    arguments: Json = None
    """Not masked."""
    reasoning: str | None = None

    @property
    def identity(self) -> tuple[object, ...]:
        return self.kind, self.task["task_id"], self.call and self.call["n"], self.name

    @property
    def origin(self) -> Origin:
        """If nothing before it holds the value."""
        origins: dict[HopKind, Origin] = {"tool": "tool", "model": "model", "review": "reviewer", "code": "code"}
        return origins.get(self.kind, "input")

    def hop(self, lens: SnapshotReader) -> Hop:
        task, call, arguments = self.task, self.call, lens.mask(self.arguments)
        if len(text := as_text(arguments)) > _ARGUMENT_CHARS:
            arguments = text[:_ARGUMENT_CHARS] + "…"
        name = self.name if self.kind == "review" else lens.mask(self.name)  # the record exists to name a reviewer
        return Hop(
            kind=self.kind,
            task_id=task["task_id"],
            task_key=task["key"],
            agent=task["agent"],
            description=self.description.replace("{name}", name or ""),
            name=name,
            arguments=arguments,
            attempt=call["attempt"] if call else None,
            reasoning=lens.mask(self.reasoning),
            **vars(self.hit),
        )


class Finder:
    """Looks for needles in an execution. What it learns on the way serves the next needle too."""

    def __init__(self, execution: Execution) -> None:
        self._execution, self._lens = execution, execution.lens
        # These two are by `id`, so each entry keeps its object alive.
        self._seen: dict[int, tuple[Json, Needle, Index | None]] = {}
        self._lists: dict[int, tuple[list[Any], Needle, dict[str, list[int]]]] = {}
        self._pages: dict[str, list[tuple[str | None, str | None]]] = {}
        self._rows: dict[str, list[Any]] = {}

    async def rows(self, query: str) -> list[Any]:
        """Of a query on the execution."""
        if query not in self._rows:
            self._rows[query] = await self._lens.reader.fetch(query, self._execution.root["task_id"])
        return self._rows[query]

    def find(self, needle: Needle, value: Json) -> Hit | None:
        """As `SnapshotReader.find`. A value in which one figure after another is looked for is indexed."""
        if not needle.readings:
            return self._lens.find(needle, value)
        _, first, index = self._seen.setdefault(id(value), (value, needle, None))
        if needle is first and index is None:
            return self._lens.find(needle, value)
        index = index or Index(self._lens.mask(value))
        self._seen[id(value)] = (value, first, index)
        return index.find(needle)

    async def among(self, needle: Needle, rows: list[Any], column: str) -> list[tuple[Any, Hit]]:
        """The rows whose snapshot in that column holds it, in order. `rows` must be the same list each time."""
        lens = self._lens
        chosen: Iterable[int] = range(len(rows))
        if id(rows) not in self._lists:
            await lens.load(row[column] for row in rows)
        _, first, index = self._lists.setdefault(id(rows), (rows, needle, {}))
        if needle.readings and needle is not first:
            for number in () if index else chosen:
                for reading in Index(lens.true(rows[number][column])).readings or [""]:
                    index.setdefault(reading, []).append(number)
            chosen = sorted({number for reading in needle.readings for number in index.get(reading, ())})
        return [(rows[at], hit) for at in chosen if (hit := self.find(needle, lens.true(rows[at][column])))]

    async def outputs_below(self, needle: Needle, parent: Any) -> list[Place]:
        """Of its children, the latest first."""
        found = await self.among(needle, self._execution.children[parent["task_id"]], "output")
        return [Place("output", task, hit, "its output") for task, hit in reversed(found)]

    def in_artifact(self, needle: Needle, content: str | None) -> Hit | None:
        if not (content and (body := self._lens.raw(content))):
            return None
        if content not in self._pages:
            self._pages[content] = (
                _pdf_pages(body) if body.startswith(b"%PDF-") else [(None, messages.artifact_text(body))]
            )
        return next(
            (Hit(hit.excerpt, at) for at, text in self._pages[content] if (hit := self.find(needle, text))), None
        )

    def in_tasks(self, needle: Needle, tasks: Iterable[Any], side: HopKind) -> list[Place]:
        """`side` is `input` or `output`."""
        return [
            Place(side, task, hit, f"its {side}")
            for task in tasks
            if task[side] and (hit := self.find(needle, self._lens.true(task[side])))
        ]

    def in_call(self, needle: Needle, task: Any, call: Any) -> Place | None:
        """In what a tool gave, a model said, or an artifact held."""
        lens, arguments, hit = self._lens, None, None
        kind: HopKind
        if call["kind"] == "model":
            kind, description = "model", "said by the model {name}"
            answers = [_answer(message.content) for message in messages.said(lens, call) if message.role != "thinking"]
            hit = next(filter(None, (self.find(needle, answer) for answer in answers)), None)
        elif call["kind"] == "tool":
            result, arguments = lens.true(call["result"]), lens.true(call["arguments"])
            failed = result and call["format"] == "error"
            kind, description = "tool", f"{'error' if failed else 'result'} of the tool {{name}}"
            hit = self.find(needle, result["message"] if failed else result)
        elif call["kind"] == "read" and call["name"] != messages.LISTING:
            kind, description, hit = "artifact", "read from {name}", self.in_artifact(needle, call["result"])
        reasoning = lens.true(call["reasoning"]) if hit else None
        return Place(kind, task, hit, description, call, False, call["name"], arguments, reasoning) if hit else None


def _answer(content: Json) -> Json:
    """Without the model's remarks on it."""
    if not isinstance(content, dict):
        return content
    if "output" in content and content.keys() <= {"reasoning", "output", "confidence"}:
        return content["output"]
    return {name: item for name, item in content.items() if name != "call_reason"}


def _pdf_pages(body: bytes) -> list[tuple[str | None, str | None]]:
    from pypdf import PdfReader

    try:
        pages = PdfReader(io.BytesIO(body)).pages
        return [(f"page {number} of {len(pages)}", page.extract_text()) for number, page in enumerate(pages, 1)]
    except Exception:  # on a damaged file pypdf raises nearly any built-in error
        return []
