"""A subagent hands work to another. The parent suspends, and its workflow runs the children.

A delegation enters the journal when the attempt ends, in the commit that creates the child (`tasks/children.py`).
"""

from collections.abc import Callable

from retinue.journal.effects import Ledger
from retinue.journal.fence import Fence
from retinue.journal.files import TaskFiles
from retinue.journal.journal import Journal
from retinue.journal.past import Past
from retinue.journal.playback import Diverged
from retinue.journal.tracker import CallTracker
from retinue.storage.change import check_size
from retinue.storage.rows import TaskRow
from retinue.types.attachments import with_attachments
from retinue.types.errors import TaskFailed, ToolError
from retinue.types.messages import TaskRequest, TaskResult
from retinue.types.status import OPEN
from retinue.types.trials import DIVERGED
from retinue.types.values import Json, decode, encode


class Delegations:
    """One attempt's child tasks: those that it has, and those that it waits for."""

    def __init__(
        self,
        journal: Journal,
        fence: Fence,
        tracker: CallTracker,
        past: Past,
        ledger: Ledger,
        files: TaskFiles | None,
        check_subagent: Callable[[str], object],
    ) -> None:
        """`check_subagent` raises for a name that the team has no subagent for."""
        self.children = past.children
        """The task's children when the attempt began, by task key."""
        self.requested: dict[str, TaskRequest] = {}
        """Children yet to be created, by their key in the journal."""
        self.awaited: list[TaskRow] = []
        """Children that exist and have not ended."""
        self._results = past.child_results
        self._journal, self._fence, self._tracker, self._check_subagent = journal, fence, tracker, check_subagent
        self._ledger, self._files = ledger, files

    async def delegate(self, agent: str, input: Json, reason: str | None, attach: object = None) -> Json:
        """Gives the child's output. Raises `TaskFailed` if it has none, and `ToolError` past a limit of the team."""
        input = with_attachments(input, attach)
        request_hash = self._journal.digester.fingerprint(agent, input)
        occurrence = self._journal.next_occurrence("delegate", request_hash)
        key = f"delegate:{agent}:{request_hash[:12]}.{occurrence}"
        if (entry := self._journal.lookup(key, request_hash)) is None:
            check_size(encode(input))  # here the caller gets the error
            self._check_subagent(agent)
            self.requested[key] = TaskRequest(key="", agent=agent, input=input, occurrence=occurrence, reason=reason)
            if self._files:
                self.requested[key].files = await self._files.version_for_child()
            await self._tracker.suspend()
        if entry.row.format == "error":
            raise ToolError(entry.value["message"])
        child = self.children[f"{self._fence.task.key}/{entry.value['child']}"]
        self._ledger.note_asked(child.identity)
        if child.status in OPEN:
            self.awaited.append(child)
            await self._tracker.suspend()
        result = TaskResult(**decode(self._results[child.task_id]))
        if result.error_type == DIVERGED:  # the trial is over, so its parent need not spend more
            await self._tracker.end_attempt(Diverged(f"Its child {child.key} has left the record."))
        if result.status != "succeeded":
            raise TaskFailed(child.key, result.status, result.error_type or result.status, result.error or "")
        if self._files and result.files:
            await self._files.take_in(entry.value["child"], child.task_id, result.files)
        return result.output
