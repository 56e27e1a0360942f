"""One execution of a run, for questions that roam over it. Calls and content are read only when they are needed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from retinue.inspection.messages import load_calls
from retinue.inspection.snapshots import SnapshotReader
from retinue.types.values import Json

MODEL_KINDS = ("declared", "agent")
"""Subagents whose every act is a model's. The others are code."""


@dataclass(frozen=True)
class Verdict:
    """A decided review."""

    kind: str
    tool: str | None
    proposal: Json
    answer: dict[str, Json]


class Execution:
    def __init__(self, lens: SnapshotReader, run: Any, rows: list[Any]) -> None:
        self.lens, self.run = lens.of(run), run
        self.by_id = {row["task_id"]: row for row in rows}
        self.root = self.by_id[run["root_id"]]
        self.tasks = [row for row in rows if row["parent_id"]]
        self.by_key = {row["key"]: row for row in self.tasks}
        self.children: dict[str, list[Any]] = defaultdict(list)
        for row in self.tasks:
            self.children[row["parent_id"]].append(row)
        self._journals: dict[str, list[Any]] = {}
        self._verdicts: dict[str, list[Verdict]] = {}

    @classmethod
    async def read(cls, lens: SnapshotReader, run: Any) -> Self:
        return cls(lens, run, await lens.reader.fetch("questions.outline", run["root_id"]))

    async def value(self, name: str | None) -> Json:
        """Not masked."""
        await self.lens.load([name])
        return self.lens.true(name)

    async def load(self, tasks: Iterable[Any]) -> None:
        """The content and the journals of all these at once."""
        new = {task["task_id"]: task for task in tasks if task["task_id"] not in self._journals}
        journals: dict[str, dict[str, Any]] = {task_id: {} for task_id in new}
        for call in await self.lens.reader.fetch("tasks.journals", list(new)) if new else ():
            if call["kind"] != "library":
                journals[call["task_id"]].pop(call["position"], None)  # of two at one position the later counts
                journals[call["task_id"]][call["position"]] = call
        own = [task[name] for task in new.values() for name in ("input", "output", "reasoning", "review", "definition")]
        await load_calls(self.lens, [call for calls in journals.values() for call in calls.values()], own)
        self._journals |= {task_id: list(calls.values()) for task_id, calls in journals.items()}

    async def journal(self, task: Any) -> list[Any]:
        """The calls that count towards its output, in order, with their snapshots loaded."""
        await self.load([task])
        return self._journals[task["task_id"]]

    async def verdicts(self, task: Any) -> list[Verdict]:
        if task["task_id"] not in self._verdicts:
            rows = await self.lens.reader.fetch("views.task_reviews", task["reused_from"] or task["task_id"])
            await self.lens.load(row[name] for row in rows for name in ("subject", "answer"))
            found = [(row["kind"], self.lens.true(row["subject"]), self.lens.true(row["answer"])) for row in rows]
            self._verdicts[task["task_id"]] = [
                Verdict(kind, subject["tool"], subject["proposal"], answer)
                for kind, subject, answer in found
                if subject and answer
            ]
        return self._verdicts[task["task_id"]]
