"""Puts the journal's pieces together for one attempt."""

from collections.abc import Callable
from typing import Any

from retinue.journal.artifacts import Artifacts
from retinue.journal.budgets import Budgets, WaitingRequests
from retinue.journal.context import TaskContext
from retinue.journal.decisions import Decisions
from retinue.journal.delegation import Delegations
from retinue.journal.drafts import Drafts
from retinue.journal.effects import ChangeSince, Ledger
from retinue.journal.errors import Diagnose
from retinue.journal.fence import Fence
from retinue.journal.files import TaskFiles
from retinue.journal.hints import Hints
from retinue.journal.journal import Journal
from retinue.journal.mailbox import Mailbox
from retinue.journal.model_calls import ModelCalls
from retinue.journal.past import Checkpoint, Past
from retinue.journal.playback import Playback
from retinue.journal.reviews import Reviews
from retinue.journal.tool_calls import ToolCalls
from retinue.journal.tracker import CallTracker
from retinue.journal.trial_artifacts import TrialArtifacts
from retinue.storage.versions import START
from retinue.types.values import Json


class Calls:
    """The calls that a subagent can make in one attempt, by kind. It is all that a runner needs of the journal."""

    def __init__(
        self,
        context: TaskContext,
        fence: Fence,
        tracker: CallTracker,
        past: Past,
        *,
        input: Json = None,
        playback: Playback | None = None,
        waiting_requests: WaitingRequests,
        drafts: Drafts,
        diagnose: Diagnose,
        check_subagent: Callable[[str], object],
        change_since: ChangeSince,
    ) -> None:
        self.tracker = tracker
        self.past = past
        self.playback = playback
        """Is set in an eval."""
        self.journal = Journal(fence, tracker, past.entries, past.result_snapshots)
        self.reviews = Reviews(fence.store, tracker, past.reviews)
        self.budgets = Budgets(context, fence, tracker, waiting_requests)
        self.models = ModelCalls(context, self.journal, self.budgets, fence.store, diagnose, fence, drafts, playback)
        self.ledger = Ledger(fence.store, context, input, change_since)
        self.tools = ToolCalls(context, self.journal, fence, tracker, self.reviews, self.ledger, diagnose, playback)
        workspace = (fence.store, context.task.root_id, self.journal)
        self.artifacts = TrialArtifacts(*workspace, playback) if playback else Artifacts(*workspace)
        start = (entry := past.entries.get(START)) and entry.row.result
        self.files = TaskFiles(fence.store, context.task.run_id, start, self.tools) if start else None
        """Is set if the task has a working directory."""
        self.delegations = Delegations(self.journal, fence, tracker, past, self.ledger, self.files, check_subagent)
        self.decisions = Decisions(self.journal)
        self.mailbox = Mailbox(self.journal, fence, tracker, self.reviews, playback)
        self.hints = Hints(self.journal, fence)

    def save_checkpoint(self, state: object) -> None:
        """Notes where the subagent stands, while no call is under way.

        `state` is all that its runner needs to go on from here. It must not change afterwards, or hold on to anything
        of this attempt.
        """
        changes = self.files.changes if self.files else {}
        self.past.checkpoint = Checkpoint(
            self.journal.outer_occurrences.copy(), frozenset(self.ledger.outer_asked), state, changes
        )

    def restore_checkpoint(self) -> Any:
        """Gives the state of an earlier attempt's last checkpoint, or None if the runner must start from the top.

        The calls before that checkpoint then count as replayed.
        """
        if (checkpoint := self.past.checkpoint) is None:
            return None
        self.journal.count_as_replayed(checkpoint.occurrences)
        self.ledger.start_pass(checkpoint.asked)
        if self.files:
            self.files.changes = checkpoint.changes
        return checkpoint.state
