"""Questions about the record. They need no Temporal, worker or model."""

from retinue.client.inspecting import Inspecting
from retinue.insight.answers import Diff, Explanation, Stats, Why
from retinue.insight.filters import Moment


class Asking(Inspecting):
    async def why(
        self, run: str, text: str | None = None, *, key: str | None = None, reveal: bool = False, by: str | None = None
    ) -> Why:
        """Where a figure, name or phrase entered the run. With no `text`, the output's figures that have no source.

        It starts from the run's output, or from that of the task `key`.
        """
        raise NotImplementedError

    async def explain(self, run: str, *, reveal: bool = False, by: str | None = None) -> Explanation:
        """What went wrong first, what is doubtful, what the run waits for, and what to do about each."""
        raise NotImplementedError

    async def diff(
        self, a: str, b: str, *, limit: int = 50, offset: int = 0, reveal: bool = False, by: str | None = None
    ) -> Diff:
        """Two runs, task by task. `limit` and `offset` page through the tasks that differ."""
        raise NotImplementedError

    async def stats(
        self, *, team: str | None = None, agent: str | None = None, since: Moment = None, until: Moment = None
    ) -> Stats:
        """Failures, retries, time and cost of the runs that began in a period."""
        raise NotImplementedError
