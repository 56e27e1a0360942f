"""The places of an execution that hold a value."""

import io
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from retinue.insight import messages
from retinue.insight.answers import Hop, HopKind, Origin
from retinue.insight.execution import Execution
from retinue.insight.lens import Lens
from retinue.insight.matching import Hit, Needle, readings_in
from retinue.model.values import Json, as_text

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

    def hop(self, lens: Lens) -> Hop:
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
        self._readings: dict[str, list[Any]] | None = None
        self._asked = 0
        self._pages: dict[str, list[str]] = {}
        self._rows: dict[str, list[Any]] = {}

    async def rows(self, query: str, load: str | None = None) -> list[Any]:
        """Of a query on the execution, with the snapshots of the column `load`."""
        if query not in self._rows:
            self._rows[query] = await self._lens.reader.fetch(query, self._execution.root["task_id"])
            await self._lens.load(row[load] for row in self._rows[query] if load)
        return self._rows[query]

    async def producers(self, needle: Needle) -> list[Any]:
        """The team's own tasks whose output may hold it, the latest first."""
        tasks = self._execution.children[self._execution.root["task_id"]]
        self._asked += 1
        if self._asked == 1:
            await self._lens.load(task["output"] for task in tasks)
        if self._asked == 1 or not needle.readings:
            found = [task for task in tasks if task["output"] and needle.find(self._lens.true(task["output"]))]
        else:  # for many figures, one pass over the outputs and not one each
            if self._readings is None:
                self._readings = defaultdict(list)
                for task in tasks:
                    for reading in readings_in(self._lens.true(task["output"])):
                        self._readings[reading].append(task)
            found = list({t["task_id"]: t for one in needle.readings for t in self._readings.get(one, ())}.values())
        return sorted(filter(lambda task: task["ended_at"], found), key=lambda task: task["ended_at"], reverse=True)

    def in_artifact(self, needle: Needle, content: str | None) -> Hit | None:
        body = self._lens.raw(content)
        if not (content and body and body.startswith(b"%PDF-")):
            return self._lens.find(needle, messages.artifact_text(body))
        if content not in self._pages:
            self._pages[content] = _pdf_pages(body)
        for number, page in enumerate(self._pages[content], 1):
            if hit := self._lens.find(needle, page):
                return Hit(hit.excerpt, f"page {number} of {len(self._pages[content])}")
        return None

    def in_tasks(self, needle: Needle, tasks: Iterable[Any], side: HopKind) -> list[Place]:
        """`side` is `input` or `output`."""
        return [
            Place(side, task, hit, f"its {side}")
            for task in tasks
            if task[side] and (hit := self._lens.find(needle, self._lens.true(task[side])))
        ]

    def in_call(self, needle: Needle, task: Any, call: Any) -> Place | None:
        """In what a tool gave, a model said, or an artifact held."""
        lens, arguments, hit = self._lens, None, None
        kind: HopKind
        if call["kind"] == "model":
            kind, description = "model", "said by the model {name}"
            answers = [_answer(message.content) for message in messages.said(lens, call) if message.role != "thinking"]
            hit = next(filter(None, (lens.find(needle, answer) for answer in answers)), None)
        elif call["kind"] == "tool":
            result, arguments = lens.true(call["result"]), lens.true(call["arguments"])
            failed = result and call["format"] == "error"
            kind, description = "tool", f"{'error' if failed else 'result'} of the tool {{name}}"
            hit = lens.find(needle, result["message"] if failed else result)
        elif call["kind"] == "read" and call["name"] != messages.LISTING:
            kind, description, hit = "artifact", "read from {name}", self.in_artifact(needle, call["result"])
        reasoning = lens.true(call["reasoning"]) if hit else None
        return hit and Place(kind, task, hit, description, call, False, call["name"], arguments, reasoning)


def _answer(content: Json) -> Json:
    """Without the model's remarks on it."""
    if not isinstance(content, dict):
        return content
    if "output" in content and content.keys() <= {"reasoning", "output", "confidence"}:
        return content["output"]
    return {name: item for name, item in content.items() if name != "call_reason"}


def _pdf_pages(body: bytes) -> list[str]:
    from pypdf import PdfReader

    try:
        return [page.extract_text() for page in PdfReader(io.BytesIO(body)).pages]
    except Exception:  # on a damaged file pypdf raises nearly any built-in error
        return []
