"""What all activities of one worker share."""

from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from cachetools import FIFOCache

from retinue.agents.runner import Resources
from retinue.definitions.project import Project
from retinue.journal.budgets import WaitingRequests
from retinue.journal.context import RunConfig
from retinue.journal.drafts import Drafts
from retinue.journal.past import Pasts
from retinue.journal.tracker import CallTracker
from retinue.settings import Settings
from retinue.storage import queries
from retinue.storage.store import Reader, Store
from retinue.tasks.shared_values import SharedValues
from retinue.tools.terminal import Terminal
from retinue.types.specs import SubagentSpec
from retinue.types.trials import Trial

T = TypeVar("T")


class _Cache(Generic[T]):
    """Holds values that never change. When it is full, the oldest goes."""

    def __init__(self, load: Callable[[str], Awaitable[T]]) -> None:
        self._load = load
        self._held: FIFOCache[str, T] = FIFOCache(2000)

    async def __call__(self, key: str) -> T:
        if key not in self._held:
            self._held.setdefault(key, await self._load(key))
        return self._held[key]


class Runtime:
    """The state of one worker process."""

    def __init__(
        self, settings: Settings, project: Project, store: Store, worker_id: str, terminal: Terminal | None = None
    ) -> None:
        self.settings = settings
        self.project = project
        self.store = store
        self.worker_id = worker_id
        self.resources = Resources(settings, project, terminal)
        self.waiting_requests = WaitingRequests()
        self.pasts = Pasts()
        self.drafts = Drafts(store)
        self.shared_values = SharedValues()
        self.running: dict[tuple[str, int], CallTracker] = {}
        """The attempts under way here, by their task's id and their number."""
        self.run_config = _Cache(lambda root_id: RunConfig.read(store, root_id))
        """Gives an execution's configuration, for the id of its root."""
        self.definition = _Cache(self._read_definition)
        """Gives a subagent's definition, for the digest of its snapshot."""
        self.first_temporal_run = _Cache(self._read_first_temporal_run)
        """Gives the Temporal run id that took an execution up, for the id of its root."""

    async def in_trial(self, run: RunConfig, trial: str | None, reader: Reader) -> RunConfig:
        """The configuration for a task whose `options` are that snapshot. Outside an eval's trials, `run` itself."""
        return run.for_trial(Trial(**await reader.snapshot_value(trial))) if trial and run.evaluation else run

    async def _read_definition(self, snapshot: str) -> SubagentSpec:
        return SubagentSpec(**await self.store.snapshot_value(snapshot))

    async def _read_first_temporal_run(self, root_id: str) -> str:
        temporal_run_id = await queries.runs.execution_of(self.store, root_id)
        assert temporal_run_id  # a workflow opens its run before it does anything else
        return temporal_run_id
