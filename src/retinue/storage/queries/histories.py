"""Which of Temporal's histories belong to the runs in this database."""

from dataclasses import dataclass

from retinue.storage.query import Executor, query


@dataclass(frozen=True)
class HistoryId:
    """Names one workflow execution in Temporal, and so its history."""

    workflow_id: str
    temporal_run_id: str


@query
async def of_run(db: Executor, run_id: str) -> list[HistoryId]:
    """The histories of a run's workflows, those of shards included, oldest first."""


@query
async def newest(db: Executor) -> HistoryId | None:
    """The history that was begun last, of any run."""
