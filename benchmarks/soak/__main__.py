"""Runs with delegation, reviews and `once` tools, on three workers, under a seeded series of faults.

    python benchmarks/soak.py --seed 1            # 200 runs, 108 faults
    python benchmarks/soak.py --seed 1 --short    # 12 runs, one fault of each kind

The seed fixes the faults, their order and their lengths. What each one strikes is up to the machine's timing.
It starts servers of its own, on loopback, and exits with 1 if a promise was broken, keeping its folder.
"""

import argparse
import asyncio
import json
import logging
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import asyncpg
import soak_judge as judge
from soak_world import PROVIDER_FAULTS, SERVER_FAULTS, WORKER_FAULTS, Servers, World

from retinue import RetinueError
from retinue.testing import Harness
from retinue.testing.harness import MODEL

_WORKERS = 3
_OPEN_AT_ONCE = 16
_LEFT_OPEN = """
SELECT run_id, key, t.status FROM retinue.tasks t LEFT JOIN retinue.attempts a USING (task_id)
WHERE t.ended_at IS NULL OR a.status = 'running'"""


def plan_faults(dice: random.Random, short: bool) -> list[str]:
    kinds = [*WORKER_FAULTS, *PROVIDER_FAULTS, *SERVER_FAULTS]
    if short:  # the hang first, since it takes an attempt's whole timeout
        return sorted(dice.sample(kinds, len(kinds)), key=lambda kind: kind != "hang")
    kinds = [*WORKER_FAULTS * 16, *PROVIDER_FAULTS * 8, *SERVER_FAULTS * 6]
    return dice.sample(kinds, len(kinds))


class Soak:
    def __init__(self, world: World, runs: int) -> None:
        self.world, self.client, self.project = world, world.harness.client, world.harness.project
        self.orders = [f"order-{number}" for number in range(runs)]
        self.runs: dict[str, str] = {}
        self.outputs: dict[str, object] = {}
        self.decisions: Counter[str] = Counter()
        self.problems: list[str] = []
        self._allowed = 0

    async def run(self, faults: list[str], dice: random.Random) -> None:
        async with asyncio.TaskGroup() as group:
            reviewer = group.create_task(self._review())
            group.create_task(self._inject(faults, dice))
            await asyncio.gather(*(self._order(number) for number in range(len(self.orders))))
            reviewer.cancel()

    async def _inject(self, faults: list[str], dice: random.Random) -> None:
        """Lets orders in as it goes, and waits for a model call before each fault, so that faults strike work."""
        for done, kind in enumerate(faults):
            pause, own_dice = dice.uniform(0.1, 1.2), random.Random(dice.random())
            self._allowed = len(self.orders) * (done + 4) // (len(faults) + 3)
            await asyncio.sleep(pause)
            while len(self.outputs) < self._allowed - _OPEN_AT_ONCE:  # a slower machine gets its faults more slowly
                await asyncio.sleep(0.1)
            give_up = time.monotonic() + (3 if len(faults) < 20 else 10)
            while not self.world.busy_workers() and (time.monotonic() < give_up or not self.world.model_log):
                await asyncio.sleep(0.05)
            await asyncio.sleep(own_dice.uniform(0, 0.6))  # into the tool call that follows, at times
            while not self.world.inject(kind, own_dice):
                await asyncio.sleep(0.1)

    async def _order(self, number: int) -> None:
        order, team = self.orders[number], "python_orders" if number % 4 == 3 else "orders"
        while number >= self._allowed:
            await asyncio.sleep(0.1)
        while order not in self.runs:
            try:
                self.runs[order] = await self.client.start(team, {"order": order}, model=MODEL)
            except RetinueError:  # a server is down. If the run starts all the same, its effects come twice
                await asyncio.sleep(1)
        while order not in self.outputs:
            await asyncio.sleep(1)
            with suppress(RetinueError):
                if (view := await self.client.show(self.runs[order], limit=1)).ended_at:
                    self.outputs[order] = view.output if view.status == "succeeded" else view.error

    async def _review(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            self.world.revive()
            with suppress(RetinueError):
                for review in await self.client.reviews():
                    decision, output = "approve", None
                    if review.kind == "unknown_effect":
                        decision, output = self._look_into(review.tool, review.proposal["name"])
                    elif review.kind != "output":
                        self.problems.append(f"{review.run_id} asked needlessly: {review.question}")
                    if decision:
                        await self.client.decide(review.review_id, decision, output=output, by="soak")
                        self.decisions[decision] += 1

    def _look_into(self, tool: str | None, name: str) -> tuple[str | None, str | None]:
        """As a careful person would: by the tool's own log, and not while a frozen worker may yet act."""
        frozen = any(fault.kind == "freeze" and fault.ended > time.time() - 2 for fault in self.world.faults)
        for call in judge.read_tool_log(self.project):
            if (call.step, call.subject) == (tool, name) and call.result:
                return "happened", call.result
        return None if frozen else "retry", None

    async def judge(self, least_faults: int) -> dict[str, object]:
        world, problems = self.world, self.problems
        calls = [*world.model_log, *judge.read_tool_log(self.project)]
        problems += world.errors
        problems += [f"Only {len(world.faults)} faults struck"] * (len(world.faults) < least_faults)
        for order in self.orders:
            if (output := self.outputs.get(order, "nothing")) != judge.right_output(order):
                problems.append(f"{order} ({self.runs.get(order)}) ended with {output!r}")
        problems += judge.effects_not_made_once(self.orders, calls)
        problems += judge.needless_repeats(calls, world.faults)
        connection = await asyncpg.connect(world.harness.env["RETINUE_DATABASE_URL"])
        problems += [f"A row is still open: {tuple(row)}" for row in await connection.fetch(_LEFT_OPEN)]
        await connection.close()
        for run in self.runs.values():
            if not (verdict := await self.client.verify(run)).ok:
                problems.append(f"{run} does not verify: {verdict}")
        (self.project / "seen.json").write_text(json.dumps([world.faults, calls], default=vars))
        return {
            "runs": len(self.outputs),
            "faults": dict(sorted(Counter(fault.kind for fault in world.faults).items())),
            "calls": len(calls),
            "repeated": sum(len(tries) - 1 for tries in judge.repeats(calls)),
            "decisions": self.decisions,
            "problems": problems,
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--short", action="store_true")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # its own client would remark on every outage
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    dice, began = random.Random(options.seed), time.monotonic()
    faults = plan_faults(dice, options.short)
    runs, least_faults, limit = (12, 9, 180) if options.short else (200, 100, 1500)

    folder = Path(tempfile.mkdtemp(prefix="retinue-soak-"))
    project = shutil.copytree(Path(__file__).with_name("soak_project"), folder / "project")
    servers = Servers(folder / "servers")
    try:
        with Harness(project, servers) as harness:
            soak = Soak(World(harness, servers, _WORKERS), runs)
            try:
                harness.call(asyncio.wait_for(soak.run(faults, dice), limit))
            except TimeoutError:
                soak.problems.append(f"It was not over after {limit} s")
            finally:
                soak.world.calm()
            report = harness.call(soak.judge(least_faults))
    finally:
        servers.down()
    print(json.dumps({"seed": options.seed, "seconds": round(time.monotonic() - began)} | report, indent=2))
    if soak.problems:
        print(f"The logs and the database are in {folder}", file=sys.stderr)
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
