"""Artifacts in an eval. All trials are in one run, so each writes into a folder of its own in that run's workspace."""

from retinue.journal.artifacts import Artifacts
from retinue.journal.journal import Journal
from retinue.journal.playback import Playback
from retinue.storage import queries
from retinue.storage.rows import ArtifactRow, now
from retinue.storage.store import Reader


class TrialArtifacts(Artifacts):
    """A trial sees what it has written itself, and beneath that what its case began with."""

    def __init__(self, reader: Reader, root_id: str, journal: Journal, playback: Playback) -> None:
        super().__init__(reader, root_id, journal)
        self._trial_key, self._folder = playback.trial_key, f"{playback.trial_key}/"
        self._recorded = playback.recording.artifacts

    async def _get(self, name: str, version: int | None) -> ArtifactRow | None:
        if own := await super()._get(name, version):
            return own
        if (found := self._recorded.get(name)) is None or version not in (None, found.version):
            return None
        fields = found.model_dump(include={"content", "format", "version"})
        return ArtifactRow(name=name, task_id=self._root_id, created_at=now(), **fields)

    async def _current_names(self) -> list[str]:
        own = await queries.evals.artifacts_of_trial(self._reader, self._root_id, self._trial_key)
        return sorted({*self._recorded, *(one.name.removeprefix(self._folder) for one in own)})
