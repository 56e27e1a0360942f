"""What all activities of one worker share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from retinue.definitions.project import Project
from retinue.settings import Settings
from retinue.storage.rows import TaskRow
from retinue.storage.store import Reader, Store
from retinue.types.messages import RunOptions
from retinue.types.specs import SubagentSpec, TeamSpec

if TYPE_CHECKING:
    from retinue.agents.pydantic_ai.models import Models
    from retinue.journal.journal import Attempt

T = TypeVar("T")


@dataclass(frozen=True)
class RunConfig:
    """What cannot change during one execution of a run."""

    root: TaskRow
    team: TeamSpec
    options: RunOptions
    lineage: str
    sources: tuple[str, str | None] | None
    """The run and the run it was forked from, if either may hold work to reuse."""

    @classmethod
    async def read(cls, reader: Reader, root_id: str) -> "RunConfig":
        root = await reader.task(root_id)
        [run] = await reader.fetch("runs.get", root.run_id)
        values = await reader.snapshot_values([root.definition, root.options])
        team, options = TeamSpec(**values[root.definition]), RunOptions(**values[root.options])
        sources = (root.run_id, run["forked_from"]) if root.revision > 1 or run["forked_from"] else None
        return cls(root, team, options, run["lineage"], sources)


class _Cache(Generic[T]):
    """Of values that never change. When it is full, the oldest goes."""

    def __init__(self, load: Callable[[str], Awaitable[T]]) -> None:
        self._load = load
        self._held: dict[str, T] = {}

    async def __call__(self, key: str) -> T:
        if key not in self._held:
            loaded = await self._load(key)
            if len(self._held) >= 2000:
                del self._held[next(iter(self._held))]
            self._held.setdefault(key, loaded)
        return self._held[key]


class Runtime:
    def __init__(self, settings: Settings, project: Project, store: Store, worker_id: str) -> None:
        self.settings = settings
        self.project = project
        self.store = store
        self.worker_id = worker_id
        self.attempts: dict[tuple[str, int], Attempt] = {}
        """Those under way here, by task and number."""
        self.frozen = _Cache(lambda root_id: RunConfig.read(store, root_id))
        self.spec = _Cache(self._read_spec)
        self.execution = _Cache(self._read_execution)

    async def _read_execution(self, root_id: str) -> str:
        return str((await self.store.fetch("runs.execution_of", root_id))[0]["temporal_run_id"])

    async def _read_spec(self, definition: str) -> SubagentSpec:
        return SubagentSpec(**await self.store.snapshot_value(definition))

    @cached_property
    def models(self) -> "Models":
        from retinue.agents.pydantic_ai.models import Models  # pydantic-ai takes seconds to import

        return Models(self.settings)
