"""What a task takes over from its predecessor besides calls. It is a snapshot, which an event of the task names.

So each task's record stands alone, whatever becomes of the runs before it.
"""

from dataclasses import asdict, dataclass, field
from typing import Self, TypeAlias

from retinue.storage import queries
from retinue.storage.change import Change
from retinue.storage.store import Reader
from retinue.types.values import Json

ConditionValues: TypeAlias = dict[str, list[Json]]
"""For each condition (see `conditions.py`), the values that it had. None stands for one that is not on record."""


@dataclass(frozen=True)
class Approval:
    """A review that ended in a yes, or a `revise` that led to one."""

    subject: str
    answer: str
    """This and `subject` are snapshots."""
    call: str | None = None
    """The approved call's key in the journal. None for a review of the output."""


@dataclass(frozen=True, kw_only=True)
class Inheritance:
    """The circumstances of the work that a task took over."""

    conditions: ConditionValues = field(default_factory=dict)
    """Those of the copied calls, and of a copied output."""
    approvals: list[Approval] = field(default_factory=list)
    failed_tools: list[str] = field(default_factory=list)
    """The tools that raised on the way to a copied output. Such calls are not in the journal."""

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        """Reads what `store` stored."""
        return cls(**stored | {"approvals": [Approval(**approval) for approval in stored["approvals"]]})

    @classmethod
    async def read(cls, reader: Reader, task_id: str) -> Self:
        """That of a task which runs. It is empty if the task has no predecessor."""
        for event in await queries.tasks.events(reader, [task_id], ["subagent_dispatched"]):
            if reference := reader.event_body(event)[1].get("inherited"):
                return cls.from_json(await reader.snapshot_value(reference["snapshot"]))
        return cls()

    def store(self, change: Change) -> dict[str, str]:
        """Stores it with the snapshots that it names, and returns the reference for an event."""
        change.retain_snapshots(*(name for approval in self.approvals for name in (approval.subject, approval.answer)))
        return {"snapshot": change.store_snapshot(asdict(self))}
