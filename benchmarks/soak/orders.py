"""Plays the people around the runs: those who start, review, message, cancel, rerun and fork them."""

import asyncio
import json
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import asyncpg
import builds
import judge
import temporalio.client
from plans import Plan
from world import World

from retinue import RetinueError
from retinue.testing.harness import MODEL

T = TypeVar("T")

_OPEN_AT_ONCE = 6
_PART_A = {
    "orders": "settle/clerk.0",
    "python_orders": "python_lead/python_clerk.0",
    "wrapped": "settle.0",
    "books": "write.0",
    "talks": "settle.0/clerk",
}
"""The key of the task for `ORDER/a`, by team."""
_LEFT_OPEN = """
SELECT run_id, key, t.status FROM retinue.tasks t LEFT JOIN retinue.attempts a USING (task_id)
WHERE t.ended_at IS NULL OR a.status = 'running'"""


@dataclass
class Order:
    name: str
    team: str
    sequel: str | None
    """`rerun` or `fork`, if that follows its first end, with part `a` marked wrong."""
    runs: list[str] = field(default_factory=list)
    outputs: list[object] = field(default_factory=list)
    began: float = field(default_factory=time.time)
    is_done: bool = False
    may_cancel: bool = False
    cancelled: asyncio.Event | None = None
    """Is set once its cancel has been answered."""
    last_refusal: str | None = None


class Soak:
    def __init__(self, world: World, plan: Plan, dice: random.Random) -> None:
        self.world, self.client, self.project = world, world.harness.client, world.harness.project
        self._plan, self._dice = plan, dice
        self.orders: list[Order] = []
        self.decisions: Counter[str] = Counter()
        self.problems: list[str] = []
        self._redone_from: dict[str, float] = {}

    def _new_order(self, teams: tuple[str, ...]) -> Order:
        number = len(self.orders)
        sequel = [None, "rerun", None, "fork"][number % 4]
        self.orders.append(Order(f"order-{number}", teams[number % len(teams)], sequel))
        return self.orders[-1]

    async def run(self, release: Path | None, code: Path | None) -> None:
        if release:
            await self._begin_on(release)
        builds.update_project(self.project)
        self.world.start_workers(code)
        async with asyncio.TaskGroup() as group:
            reviewer, faults = group.create_task(self._review()), group.create_task(self._inject())
            for order in self.orders:
                group.create_task(self._see_through(order))
            while not (faults.done() and self.world.is_calm()) or len(self.orders) < self._plan.least_runs:
                if sum(not order.is_done for order in self.orders) < _OPEN_AT_ONCE:
                    group.create_task(self._see_through(self._new_order(self._plan.teams)))
                await asyncio.sleep(0.1)
            await _until(lambda: all(order.is_done for order in self.orders))
            reviewer.cancel()

    async def _begin_on(self, release: Path) -> None:
        """Starts runs on the last release's workers, and upgrades while they are under way."""
        environment = self.world.harness.env
        early = [self._new_order(self._plan.teams[:2]) for _ in range(self._plan.runs_before_upgrade)]
        self.world.start_workers(release)
        await _until(lambda: all(worker.is_serving() for worker in self.world.workers))
        temporal = await temporalio.client.Client.connect(environment["TEMPORAL_ADDRESS"])
        for order in early:
            queue = environment["RETINUE_TASK_QUEUE"]
            await temporal.start_workflow(order.team, {"order": order.name}, id=order.name, task_queue=queue)
            order.runs.append(order.name)
        calls = self._dice.randint(2 * len(early), 5 * len(early))
        await _until(lambda: len(self.world.model_log) >= calls)
        with self.world.fault("upgrade"):
            await asyncio.to_thread(self.world.stop_for_upgrade)
            if not await self.client.migrate():
                self.problems.append("The upgrade had no migration to apply")

    async def _inject(self) -> None:
        """Most faults wait for a model call, so that they strike work. The rest pile on the one before."""
        for kind in self._plan.faults:
            dice = random.Random(self._dice.random())
            if dice.random() > 0.15 or not self.world.model_log:
                await _until(self.world.busy_workers)
            await asyncio.sleep(dice.uniform(0, 0.5))  # into the tool call that follows, at times
            while not await (
                self._cancel(dice) if kind == "cancel" else asyncio.to_thread(self.world.inject, kind, dice)
            ):
                await asyncio.sleep(0.1)

    async def _cancel(self, dice: random.Random) -> bool:
        if able := [order for order in self.orders if order.may_cancel and not order.cancelled]:
            order = dice.choice(able)
            order.cancelled = answered = asyncio.Event()
            with self.world.fault("cancel", order=order.name), suppress(RetinueError):
                await self.client.cancel(order.runs[-1], by="soak")
            answered.set()
        return bool(able)

    async def _see_through(self, order: Order) -> None:
        client = self.client
        if not order.runs:  # if a start that was refused goes ahead all the same, its effects come twice
            options = {"model": None if order.team == "wrapped" else MODEL}
            order.runs.append(await _insist(order, lambda: client.start(order.team, {"order": order.name}, **options)))
        listener = asyncio.create_task(self._listen(order.runs[0]))
        if order.team == "talks":
            await self._talk(order)
        await self._finish(order)
        listener.cancel()
        if order.sequel and order.outputs[0] == judge.right_output(order.name, order.team):
            await _insist(order, lambda: client.fail(order.runs[0], _PART_A[order.team], by="soak"))
            self._redone_from[f"{order.name}/a"] = time.time()
            order.runs.append(await _insist(order, lambda: getattr(client, order.sequel)(order.runs[0])))
            self.decisions[order.sequel] += 1
            await self._finish(order)
        order.is_done = True

    async def _listen(self, run: str) -> None:
        """Models are asked for a stream only while someone listens."""
        with suppress(RetinueError):
            async for _ in self.client.stream(run):
                pass

    async def _talk(self, order: Order) -> None:
        """Sends one message early and twice. Gives a hint once the listener waits, and then its message."""
        client, run = self.client, order.runs[0]
        for _ in range(2):
            await _insist(order, lambda: client.send(run, "go", "early", id="go"))
        while not (view := await _insist(order, lambda: client.show(run))).ended_at:
            if any(task.key == "listen" and task.waits for task in view.tasks):
                break
            await asyncio.sleep(1)

        async def tell_once() -> None:
            if not any(event.event_type == "hint_given" for event in await client.events(run, key="listen")):
                await client.tell(run, "listen", judge.HINT)

        if not view.ended_at:
            await _insist(order, tell_once)
            await _insist(order, lambda: client.send(run, "word", "heard", id="word"))

    async def _finish(self, order: Order) -> None:
        """Waits for the run's end. It is rerun if the soak has cancelled it, or has killed too many of its workers."""
        client, run = self.client, order.runs[-1]
        while True:
            order.may_cancel = order.team != "talks"
            while not (await _insist(order, lambda: client.status(run))).ended_at:
                await asyncio.sleep(1)
            order.may_cancel = False
            if order.cancelled:
                await order.cancelled.wait()
            view = await _insist(order, lambda: client.show(run))
            if view.status == "cancelled" and order.cancelled:
                self.decisions["rerun after a cancel"] += 1
            elif any(task.error_type == "worker_lost" for task in view.tasks) and self._lost_workers(order) >= 5:
                self.decisions["rerun after five lost workers"] += 1
            else:
                order.outputs.append(view.output if view.status == "succeeded" else view.error)
                return
            await _insist(order, lambda: client.rerun(run))

    def _lost_workers(self, order: Order) -> int:
        return sum(judge.ends_attempts(fault) and fault.ended > order.began for fault in self.world.faults)

    async def _review(self) -> None:
        first_seen: dict[str, float] = {}
        while True:
            await asyncio.sleep(0.5)
            self.world.revive()
            with suppress(RetinueError):
                for review in await self.client.reviews():
                    decision, output = "approve", None
                    if review.kind == "unknown_effect":
                        since = first_seen.setdefault(review.review_id, time.time())
                        decision, output = self._look_into(review.tool, review.proposal["name"], since)
                    elif review.kind != "output":
                        self.problems.append(f"{review.run_id} asked needlessly: {review.question}")
                    if decision:
                        await self.client.decide(review.review_id, decision, output=output, by="soak")
                        self.decisions[decision] += 1

    def _look_into(self, tool: str | None, name: str, since: float) -> tuple[str | None, str | None]:
        """As a careful person would: by the tool's own log, and not while a worker that was away may yet act."""
        away = [fault for fault in self.world.faults if fault.kind in ("freeze", "cut off") and fault.began < since]
        may_yet_act = time.time() < max([since, *(fault.ended for fault in away)]) + 3
        for call in judge.read_tool_log(self.project):
            if (call.step, call.subject) == (tool, name) and call.result:
                return "happened", call.result
        return None if may_yet_act else "retry", None

    async def judge(self) -> dict[str, object]:
        world, problems = self.world, self.problems
        calls = [*world.model_log, *judge.read_tool_log(self.project)]
        for call in calls:
            call.is_redone = call.began > self._redone_from.get(call.subject, call.began)
        faults = Counter(fault.kind for fault in world.faults if not fault.is_part)
        problems += world.errors
        if missing := Counter(self._plan.faults) - faults:
            problems.append(f"Some faults never struck: {dict(missing)}")
        for order in self.orders:
            if order.outputs != [judge.right_output(order.name, order.team)] * (2 if order.sequel else 1):
                problems.append(f"{order.name} {order.runs} ended with {order.outputs}. Refused: {order.last_refusal}")
        problems += judge.effects_not_made_once({order.name: order.team for order in self.orders}, calls)
        problems += judge.needless_repeats(calls, world.faults)
        connection = await asyncpg.connect(world.harness.env["RETINUE_DATABASE_URL"])
        problems += [f"A row is still open: {tuple(row)}" for row in await connection.fetch(_LEFT_OPEN)]
        await connection.close()
        for run in {run for order in self.orders for run in order.runs}:
            if not (verdict := await self.client.verify(run)).ok:
                problems.append(f"{run} does not verify: {verdict}")
        (self.project / "seen.json").write_text(json.dumps([world.faults, calls], default=vars))
        return {
            "runs": sum(order.is_done for order in self.orders),
            "faults": faults.total(),
            "kinds": dict(sorted(faults.items())),
            "calls": len(calls),
            "repeated": sum(len(tries) - 1 for tries in judge.repeats([one for one in calls if not one.spoiled])),
            "decisions": self.decisions,
            "problems": problems,
        }


async def _until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.1)


async def _insist(order: Order, request: Callable[[], Awaitable[T]]) -> T:
    """Repeats a request for as long as it is refused, as it is while a server is down."""
    while True:
        try:
            return await request()
        except RetinueError as error:
            order.last_refusal = str(error)
            await asyncio.sleep(1)
