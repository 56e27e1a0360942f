"""Fencing: an attempt may change its task only while it is the task's running attempt."""

import time
from collections.abc import Awaitable, Callable

from retinue.journal.errors import Superseded
from retinue.journal.tracker import CallTracker, inside_call
from retinue.storage import queries
from retinue.storage.change import Change
from retinue.storage.rows import TaskRow, TaskState
from retinue.storage.store import Store

_ARCHIVED = TaskState(applied=False, status="cancelled", attempt=0, head="", paused=None)


class Fence:
    """An attempt's way of writing to the record. Each answer also tells it whether it is paused or superseded,
    and of hints and listeners.
    """

    def __init__(
        self,
        store: Store,
        task: TaskRow,
        tracker: CallTracker,
        *,
        max_state_age: float,
        is_given_up: Callable[[], Awaitable[bool]],
    ) -> None:
        """Args:
        max_state_age: For how many seconds the database's last answer is trusted.
        is_given_up: Tells whether the scheduler has given the attempt up, which Postgres may not know yet.
        """
        self.store = store
        self.task = task
        self.digester = store.keyring.digester_of(task.definition)
        self._tracker = tracker
        self._max_state_age = max_state_age
        self._is_given_up = is_given_up
        self.hints = 0
        """How many hints the task has been given."""
        self.listener: str | None = None
        """As in `TaskState`."""
        self._paused = False
        self._state_time = time.monotonic()

    def change(self) -> Change:
        """A new change, which the database applies only while this is the task's running attempt."""
        return self.store.change(self.task).only_if("running", attempt=self.task.attempt)

    async def commit(self, change: Change) -> None:
        """Returns once the change is durable. If the database did not apply it, the caller is suspended."""
        await self.apply_state(await self.store.commit(change))

    async def apply_state(self, state: TaskState | None) -> None:
        """Acts on an answer of the database: notes a pause, and ends the attempt if it has been superseded."""
        state = state or _ARCHIVED
        self._paused, self._state_time = bool(state.paused), time.monotonic()
        self.hints, self.listener = max(self.hints, state.hints), state.listener
        if not state.is_running(self.task.attempt):
            self._tracker.abort(Superseded())
        if not state.applied:
            await self._tracker.suspend()

    async def suspend_if_paused(self) -> None:
        """Comes before each model or tool call. A call that is under way is not stopped halfway."""
        if await self.is_paused() and not inside_call():
            await self._tracker.suspend()

    async def is_paused(self) -> bool:
        """Whether the task or its run is paused. If the attempt has been superseded, the caller is suspended."""
        if await self._is_given_up():
            self._tracker.abort(Superseded())
        if time.monotonic() - self._state_time > self._max_state_age:
            await self.apply_state(await queries.tasks.state(self.store, self.task.task_id))
        if isinstance(self._tracker.error, Superseded):
            await self._tracker.suspend()
        return self._paused
