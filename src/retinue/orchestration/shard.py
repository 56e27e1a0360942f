"""The child workflow that runs one chunk of a wide fan-out. Its parent's side is in `fan_out.py`."""

from temporalio import workflow

from retinue.orchestration.fan_out import COMMAND_SIGNAL, REPORT_SIGNAL, FanOutRunner
from retinue.orchestration.groups import run_group
from retinue.orchestration.local_activity import LocalQueue, run_local_activity
from retinue.orchestration.task_runner import Batch
from retinue.types.messages import (
    NOTICE_SIGNAL,
    SHARD_WORKFLOW,
    Notice,
    ShardCommand,
    ShardInput,
    ShardReport,
    ShardResults,
)

_EAGER_RETURNS = 20
"""A loop may want slots and give them back in every round. After this many times, it keeps them until it idles."""


@workflow.defn(name=SHARD_WORKFLOW)
class ShardWorkflow:
    """Runs tasks that its parent has created, on slots of the team's concurrency that it borrows from that parent."""

    @workflow.init
    def __init__(self, shard: ShardInput) -> None:
        self.local_queue = LocalQueue() if shard.has_groups else None
        self._fan_out = FanOutRunner(
            shard.root_id,
            slots=shard.slots,
            concurrency=shard.concurrency,
            heartbeat=shard.heartbeat,
            paused=shard.paused,
            run_group=run_group,
        )
        self._batch = Batch(self._fan_out.slots, shard.stop_on_failure)
        self._concurrency = shard.concurrency
        self._slots_held = shard.slots
        self._returns = 0
        self._awaits_grant = False
        self._reported_failure = False
        self._reported_reviews: list[str] = []

    @workflow.run
    async def run(self, shard: ShardInput) -> ShardResults:
        """Records this Temporal execution as part of the run, then runs the tasks and returns their results."""
        await run_local_activity("enlist", shard.model_copy(update={"tickets": []}), bool)
        self._fan_out.start_background(self._send_reports())
        return ShardResults(results=await self._fan_out.task_runner.run(shard.tickets, self._batch))

    @workflow.signal(name=NOTICE_SIGNAL)
    def notice(self, notice: Notice) -> None:
        """Receives a pause, a resume, a review's decision or a cancel that the parent forwards."""
        self._fan_out.apply_notice(notice)

    @workflow.signal(name=REPORT_SIGNAL)
    def report(self, report: ShardReport) -> None:
        """Receives the report of a shard of its own. It has those when a task delegates to very many children."""
        self._fan_out.apply_report(report)

    @workflow.signal(name=COMMAND_SIGNAL)
    def command(self, command: ShardCommand) -> None:
        """Receives more slots from the parent, or the command to start no further task."""
        self._batch.stopped |= command.stop
        if command.granted:
            self._awaits_grant = False
            self._slots_held += command.granted
            self._fan_out.slots.release(command.granted)

    def _slots_wanted(self) -> int:
        return 0 if self._awaits_grant else min(self._fan_out.slots.waiting, self._concurrency - self._slots_held)

    def _spare_slots(self) -> int:
        # Slots go back only once half are free, so the parent's history gets a few signals and not one for each slot.
        free = self._fan_out.slots.free
        if self.local_queue and self._returns > _EAGER_RETURNS and free < self._slots_held:
            return 0
        return free if free * 2 >= self._slots_held else 0

    def _has_news(self) -> bool:
        failed = self._batch.stopped and not self._reported_failure
        return bool(
            failed
            or self._slots_wanted()
            or self._spare_slots()
            or self._fan_out.open_reviews() != self._reported_reviews
        )

    async def _send_reports(self) -> None:
        info = workflow.info()
        assert info.parent
        parent = workflow.get_external_workflow_handle(info.parent.workflow_id, run_id=info.parent.run_id)
        while True:
            await workflow.wait_condition(self._has_news)
            reviews, reported = self._fan_out.open_reviews(), set(self._reported_reviews)
            report = ShardReport(
                workflow_id=info.workflow_id,
                wanted=self._slots_wanted(),
                freed=self._spare_slots(),
                failed=self._batch.stopped,
                tasks=self._fan_out.counts(),
                reviews_opened=[review_id for review_id in reviews if review_id not in reported],
                reviews_closed=sorted(reported.difference(reviews)),
            )
            self._awaits_grant |= bool(report.wanted)
            self._returns += bool(report.freed)
            self._slots_held -= report.freed
            self._fan_out.slots.free -= report.freed
            self._reported_failure, self._reported_reviews = report.failed, reviews
            await parent.signal(REPORT_SIGNAL, report)
            if not (report.wanted or report.freed):
                await workflow.sleep(1)  # reviews are reported in batches
