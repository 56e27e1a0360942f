"""A child workflow that runs a share of a wide fan-out, on slots that it borrows from its parent."""

from temporalio import workflow

from retinue.orchestration.bookkeeping import book
from retinue.orchestration.engine import ORDER_SIGNAL, REPORT_SIGNAL, Engine
from retinue.orchestration.tasks import Batch
from retinue.types.messages import (
    NOTICE_SIGNAL,
    SHARD_WORKFLOW,
    Notice,
    ShardCommand,
    ShardInput,
    ShardReport,
    ShardResults,
)


@workflow.defn(name=SHARD_WORKFLOW)
class ShardWorkflow:
    @workflow.init
    def __init__(self, shard: ShardInput) -> None:
        self._engine = Engine(
            shard.root_id,
            slots=shard.slots,
            concurrency=shard.concurrency,
            heartbeat=shard.heartbeat,
            paused=shard.paused,
        )
        self._batch = Batch(self._engine.slots, shard.stop_on_failure)
        self._concurrency = shard.concurrency
        self._held = shard.slots
        self._asked = False
        self._told_of_failure = False
        self._told_reviews: list[str] = []

    @workflow.run
    async def run(self, shard: ShardInput) -> ShardResults:
        await book("enlist", shard.model_copy(update={"tickets": []}), bool)
        self._engine.spawn(self._report())
        return ShardResults(results=await self._engine.tasks.run(shard.tickets, self._batch))

    @workflow.signal(name=NOTICE_SIGNAL)
    def notice(self, notice: Notice) -> None:
        self._engine.hear(notice)

    @workflow.signal(name=REPORT_SIGNAL)
    def report(self, report: ShardReport) -> None:
        self._engine.hear_report(report)

    @workflow.signal(name=ORDER_SIGNAL)
    def order(self, order: ShardCommand) -> None:
        self._batch.stopped |= order.stop
        if order.granted:
            self._asked = False
            self._held += order.granted
            self._engine.slots.give(order.granted)

    def _wanted(self) -> int:
        return 0 if self._asked else min(self._engine.slots.waiting, self._concurrency - self._held)

    def _spare(self) -> int:
        # Giving back by halves costs the parent's history a few signals, not one for each slot.
        free = self._engine.slots.free
        return free if free * 2 >= self._held else 0

    def _has_news(self) -> bool:
        failed = self._batch.stopped and not self._told_of_failure
        return bool(failed or self._wanted() or self._spare() or self._engine.open_reviews() != self._told_reviews)

    async def _report(self) -> None:
        info = workflow.info()
        assert info.parent
        parent = workflow.get_external_workflow_handle(info.parent.workflow_id, run_id=info.parent.run_id)
        while True:
            await workflow.wait_condition(self._has_news)
            reviews, told = self._engine.open_reviews(), set(self._told_reviews)
            report = ShardReport(
                workflow_id=info.workflow_id,
                wanted=self._wanted(),
                freed=self._spare(),
                failed=self._batch.stopped,
                tasks=self._engine.counts(),
                reviews_opened=[name for name in reviews if name not in told],
                reviews_closed=sorted(told.difference(reviews)),
            )
            self._asked |= bool(report.wanted)
            self._held -= report.freed
            self._engine.slots.free -= report.freed
            self._told_of_failure, self._told_reviews = report.failed, reviews
            await parent.signal(REPORT_SIGNAL, report)
            if not (report.wanted or report.freed):
                await workflow.sleep(1)  # reviews are reported in batches
