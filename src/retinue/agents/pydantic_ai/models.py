"""Models by name, each made once for a worker."""

import asyncio
import copy
from functools import partial

from cachetools import FIFOCache
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel

from retinue.agents.pydantic_ai.metered import MeteredModel
from retinue.agents.pydantic_ai.providers import import_provider, named_model, prepare_client
from retinue.journal.prices import is_local
from retinue.journal.tracker import CallTracker
from retinue.settings import Settings
from retinue.tools.threads import in_thread
from retinue.types.specs import FALLBACK_MARK


class Models:
    """A worker's models. Tasks share them, and so their connections."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._made: FIFOCache[tuple[str, int], tuple[Model, Model | None]] = FIFOCache(256)
        """Bounded, since a function may make a new model in each call."""
        self._making = asyncio.Lock()
        self._imported: set[str] = set()

    async def get(self, tracker: CallTracker, names: str, own: Model | None = None) -> Model:
        """The model with that name, or with its fallbacks those names.

        `own` is an Agent's own model, which may have settings that its name does not tell.
        """
        own = own if own and own.model_id == names else None

        async def make() -> Model:
            with tracker.rate_limited():  # a first download is not the task's time
                async with self._making:
                    if (names, id(own)) not in self._made:
                        model = self._metered(own) if own else await in_thread(lambda: self._named(names))
                        self._made[names, id(own)] = (model, own)  # holding `own` keeps its id from being reused
            return self._made[names, id(own)][0]

        made = self._made.get((names, id(own)))
        return made[0] if made else await tracker.run_shielded(make())

    async def import_providers(self, names: str) -> None:
        """Imports the libraries that those models need, ahead of their use."""
        for prefix in {name.partition(":")[0] for name in names.split(FALLBACK_MARK)} - self._imported:
            self._imported.add(prefix)
            async with self._making:  # two threads that import one library can each get half of it
                await in_thread(partial(import_provider, prefix))

    def _named(self, names: str) -> Model:
        models = [self._metered(named_model(name, self._settings), name) for name in names.split(FALLBACK_MARK)]
        return FallbackModel(*models) if len(models) > 1 else models[0]

    def _metered(self, model: Model, name: str | None = None) -> Model:
        if isinstance(model, FallbackModel):
            model = copy.copy(model)
            model.models = [self._metered(member) for member in model.models]
            return model
        prepare_client(model)
        return MeteredModel(model, name or model.model_id, self._drop_if_local)

    def _drop_if_local(self, name: str) -> None:
        """After an error, a local model's server may have died. The next attempt then starts it again."""
        if is_local(name):
            for key in [key for key in self._made if name in key[0].split(FALLBACK_MARK)]:
                del self._made[key]
