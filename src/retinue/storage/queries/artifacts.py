"""Artifacts: the named, versioned values of an execution's workspace."""

from collections.abc import Sequence
from dataclasses import dataclass

from retinue.storage.query import Executor, query
from retinue.storage.rows import ArtifactRow


@dataclass(kw_only=True)
class LatestArtifact(ArtifactRow):
    """An artifact's latest version, with the task that wrote it."""

    task_key: str
    size: int | None


@query
async def publish(db: Executor, root_id: str, name: str, task_id: str, content: str, format: str) -> int:
    """Adds the snapshot `content` as the next version of `name`, and returns that version."""


@query
async def get(db: Executor, root_id: str, names: Sequence[str], version: int | None) -> ArtifactRow | None:
    """That version of an artifact, or with None the latest. `names` comes from `hidden_names.stored_forms`."""


@query
async def latest(db: Executor, root_id: str) -> list[LatestArtifact]:
    """The latest version of each artifact. Hidden names are in no order."""


@query
async def all(db: Executor, root_id: str) -> list[ArtifactRow]:
    """Every version of every artifact, by name and version."""


@query
async def written_by(db: Executor, task_ids: Sequence[str]) -> list[ArtifactRow]:
    """The versions that those tasks wrote. A root's are the files that its run was given."""
