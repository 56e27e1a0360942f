"""What the tools do: start a run, wait for it with progress, and report on it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import anyio

from retinue.client import Client
from retinue.client.options import StartOptions
from retinue.inspection.answers import Why
from retinue.inspection.links import console_link
from retinue.inspection.views import RunSummary, RunView
from retinue.mcp_server.background import BackgroundWorker
from retinue.mcp_server.schemas import ResultArguments, RunReport
from retinue.settings import Settings
from retinue.types.errors import NotFound, RetinueError
from retinue.types.status import OPEN
from retinue.types.values import Json, as_text

PAGE_CHARS = 40_000
"""Of an output in one result. Assistants cut a tool's result short at some 25,000 tokens."""

_PROGRESS_SECONDS = 5
"""Progress is sent at least this often, since many clients restart their timeout on it."""

_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class Caller:
    """Who calls a tool, and how they hear of progress."""

    name: str | None
    teams: Sequence[str]
    """Those whose runs they may reach."""
    is_operator: bool
    """Whether they may start runs, and get outputs unmasked."""
    report_progress: Callable[[float, float, str], Awaitable[None]]


@dataclass(kw_only=True)
class ServedRuns:
    """The runs of the teams that are served."""

    client: Client
    settings: Settings
    wait_seconds: float
    options: StartOptions = field(default_factory=StartOptions)
    """For every run that is started."""
    worker: BackgroundWorker | None = None

    async def start(self, caller: Caller, team: str, given: Json) -> RunReport:
        """Starts a run, and waits a while for its end."""
        if not caller.is_operator:
            raise RetinueError(f"Starting a run needs the operator role, which {caller.name} does not have.")
        options: StartOptions = {**self.options, "by": caller.name}
        with anyio.CancelScope(shield=True):  # a client that leaves now must not leave a run half started
            run_id = await self.client.start(team, given, allow_path=False, **options)
            await self._keep_going(run_id)
        await self._wait(caller, run_id, self.wait_seconds, knows_of_hold=False)
        return await self._with_output(caller, ResultArguments(run_id=run_id))

    async def result(self, caller: Caller, asked: ResultArguments) -> RunReport:
        """Waits a while for a run's end, and gives what there is."""
        run_id = await self._find(caller, asked.run_id)
        seconds = self.wait_seconds if asked.wait_seconds is None else asked.wait_seconds
        await self._wait(caller, run_id, seconds, knows_of_hold=_is_held(await self.client.overview(run_id, limit=1)))
        return await self._with_output(caller, asked.model_copy(update={"run_id": run_id}))

    async def status(self, caller: Caller, run: str) -> RunReport:
        """A run without its output."""
        run_id = await self._find(caller, run)
        await self._keep_going(run_id)
        report = await self._report(run_id)
        if report.status == "succeeded":
            report.next = "Call `result` for its output."
        return report

    async def newest(self, caller: Caller) -> list[RunSummary]:
        """The newest runs, for a client that has lost an id."""
        runs = [run for team in caller.teams for run in await self.client.runs(team=team, limit=_LISTED)]
        return sorted(runs, key=lambda run: run.created_at, reverse=True)[:_LISTED]

    async def why(self, caller: Caller, run: str, text: str | None) -> Why:
        """Where a value came from, masked."""
        return await self.client.why(await self._find(caller, run), text, limit=5)

    async def _find(self, caller: Caller, name: str) -> str:
        """A run of another team gets the same answer as none at all, with no suggestion that would name others."""
        try:
            run = await self.client.summary(name)
        except NotFound:
            run = None
        if run is None or run.team not in caller.teams:
            raise NotFound(f"The teams served here have no run {name[:200]!r}. `status` with no run_id lists theirs.")
        return run.run_id

    async def _keep_going(self, run_id: str) -> None:
        if self.worker:
            self.worker.ensure(await self.client.status(run_id))

    async def _wait(self, caller: Caller, run_id: str, seconds: float, *, knows_of_hold: bool) -> None:
        """Returns when the run ends, the time is up, or the run comes to wait for a person."""
        began, sent, last_sent, last_text = time.monotonic(), 0, 0.0, ""
        while not (run := await self.client.overview(run_id, limit=1)).ended_at:
            await self._keep_going(run_id)
            waited, total = time.monotonic() - began, sum(run.counts.values())
            ended = sum(count for status, count in run.counts.items() if status not in OPEN)
            text = f"Run {run_id} is {run.status}: {ended:,} of {total:,} tasks have ended."
            if text != last_text or waited - last_sent > _PROGRESS_SECONDS:
                # The number must rise each time, so it creeps towards the next task. The run's own end counts as one.
                await caller.report_progress(ended + sent / (sent + 100), total + 1, text)
                sent, last_sent, last_text = sent + 1, waited, text
            if waited >= seconds or (_is_held(run) and not knows_of_hold):
                return
            await asyncio.sleep(min(0.1 + waited / 20, 1, seconds - waited))

    async def _report(self, run_id: str) -> RunReport:
        run = await self.client.overview(run_id, limit=1)
        report = RunReport(
            run_id=run_id,
            team=run.team,
            status=run.status,
            ended=bool(run.ended_at),
            tasks=run.counts,
            tokens=run.usage.total_tokens,
            usd=run.usage.usd,
            error=run.error and run.error[:PAGE_CHARS],
            link=console_link(self.settings, run_id),
        )
        if not run.ended_at:
            waits = (await self.client.explain(run_id)).waiting
            report.waiting_for = [" ".join(filter(None, [wait.message, wait.detail])) for wait in waits]
            if self.worker and self.worker.problem and any(wait.topic == "worker" for wait in waits):
                report.waiting_for.append(self.worker.problem)
            report.next = "It goes on without you. Call `result` with this run_id, now or in a later session."
            if _is_held(run):
                report.next = f"It needs a person, who acts in Retinue's console. Tell the user. {report.next}"
        return report

    async def _with_output(self, caller: Caller, asked: ResultArguments) -> RunReport:
        report = await self._report(asked.run_id)
        report.artifacts = [artifact.name for artifact in await self.client.artifacts(asked.run_id)][:100]
        if asked.artifact is not None:
            output = await self._artifact(caller, asked.run_id, asked.artifact)
        elif report.status == "succeeded":
            output = await self._output(caller, asked.run_id)
        else:
            return report
        text = as_text(output)
        end = asked.offset + PAGE_CHARS
        report.output = text[asked.offset : end] if asked.offset or len(text) > end else output
        if len(text) > end:
            report.next_offset = end
            report.next = f"It has {len(text):,} characters. Call `result` with offset={end} for more."
        return report

    async def _output(self, caller: Caller, run_id: str) -> Json:
        """An operator gets it whole. That is recorded as a reveal if the masks would have hidden anything."""
        masked = (await self.client.show(run_id, limit=0)).output
        if not caller.is_operator or masked == (await self.client.wait(run_id, timeout=0, limit=0)).output:
            return masked
        return (await self.client.show(run_id, limit=0, reveal=True, by=caller.name)).output

    async def _artifact(self, caller: Caller, run_id: str, name: str) -> str:
        try:
            text = (await self.client.artifact(run_id, name)).decode()
        except UnicodeDecodeError:
            raise RetinueError(f"The artifact {name} is not text. `retinue artifacts` can save it.") from None
        if self.client.mask(text) == text:
            return text
        return (await self.client.show_artifact(run_id, name, reveal=caller.is_operator, by=caller.name)).decode()


def _is_held(run: RunView) -> bool:
    """Whether a person must act before the run can end."""
    return run.status == "paused" or "needs_review" in run.counts
