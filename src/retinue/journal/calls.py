"""Puts the journal's pieces together for one attempt."""

from collections.abc import Callable

from retinue.journal.artifacts import Artifacts
from retinue.journal.budgets import Budgets, WaitingRequests
from retinue.journal.context import TaskContext
from retinue.journal.decisions import Decisions
from retinue.journal.delegation import Delegations
from retinue.journal.effects import Ledger
from retinue.journal.errors import Diagnose
from retinue.journal.fence import Fence
from retinue.journal.journal import Journal
from retinue.journal.model_calls import ModelCalls
from retinue.journal.reviews import Reviews
from retinue.journal.tool_calls import ToolCalls
from retinue.journal.tracker import CallTracker
from retinue.types.values import Json


class Calls:
    """The calls that a subagent can make in one attempt, by kind. It is all that a runner needs of the journal."""

    def __init__(
        self,
        context: TaskContext,
        fence: Fence,
        tracker: CallTracker,
        *,
        input: Json = None,
        waiting_requests: WaitingRequests,
        diagnose: Diagnose,
        check_subagent: Callable[[str], object],
    ) -> None:
        self.tracker = tracker
        self.journal = Journal(fence, tracker)
        self.reviews = Reviews(fence.store, tracker)
        self.budgets = Budgets(context, fence, tracker, waiting_requests)
        self.models = ModelCalls(context, self.journal, self.budgets, fence.store, diagnose)
        self.ledger = Ledger(fence.store, context, input)
        self.tools = ToolCalls(context, self.journal, fence, tracker, self.reviews, self.ledger, diagnose)
        self.artifacts = Artifacts(fence.store, context.task.root_id, self.journal)
        self.delegations = Delegations(self.journal, fence, tracker, self.ledger, check_subagent)
        self.decisions = Decisions(self.journal)
        self._task_id = context.task.task_id

    async def load(self) -> None:
        """Reads what earlier attempts left: their calls, their reviews and their children."""
        await self.journal.load()
        await self.reviews.load(self._task_id)
        await self.delegations.load()
