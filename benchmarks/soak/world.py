"""What the soak breaks: servers behind relays, and workers that each have a model server of their own."""

import asyncio
import random
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from soak_judge import Fault, Made

from retinue.embedded import Stack
from retinue.embedded.temporal import TemporalAddress
from retinue.testing import Ask, Call, Harness, Reply, ScriptedModel

WORKER_FAULTS = ("kill", "term", "freeze")
PROVIDER_FAULTS = ("429", "500", "hang")
SERVER_FAULTS = (
    "postgres restart",
    "postgres crash",
    "postgres drop",
    "temporal restart",
    "temporal crash",
    "temporal drop",
)
_HANG = 45
"""Seconds. More than the subagents' timeout, which in turn is more than a freeze and an outage take together."""


class Relay:
    """A loopback port in front of one of our servers, which can drop every connection through it."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.target: int | None = None
        """None while the server is down, since a stranger may take its port meanwhile."""
        self._loop = loop
        self._open: set[asyncio.StreamWriter] = set()
        self._server = asyncio.run_coroutine_threadsafe(asyncio.start_server(self._join, "127.0.0.1", 0), loop).result()
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def drop(self) -> None:
        self._loop.call_soon_threadsafe(lambda: [end.transport.abort() for end in list(self._open)])

    async def _join(self, near_in: asyncio.StreamReader, near_out: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            if self.target:
                far_in, far_out = await asyncio.open_connection("127.0.0.1", self.target)
                await asyncio.gather(self._pipe(near_in, far_out), self._pipe(far_in, near_out))
        near_out.close()

    async def _pipe(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        self._open.add(sink)
        with suppress(OSError):
            while data := await source.read(2**16):
                sink.write(data)
                await sink.drain()
        self._open.discard(sink)
        sink.close()


class Servers(Stack):
    def __init__(self, home: Path) -> None:
        super().__init__(home, lambda line: None)
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        self.relays = {"postgres": Relay(loop), "temporal": Relay(loop)}

    def postgres(self) -> str:
        url, relay = urlsplit(super().postgres()), self.relays["postgres"]
        relay.target = url.port
        return url._replace(netloc=f"{url.username}:{url.password}@{relay.address}").geturl()

    def temporal(self) -> TemporalAddress:
        real, relay = super().temporal(), self.relays["temporal"]
        relay.target = int(real.address.partition(":")[2])
        return TemporalAddress(relay.address, real.web_url)

    def restart(self, name: str, *, crash: bool) -> None:
        process = psutil.Process(next(service.pid for service in self.status() if service.name == name))
        self.relays[name].target = None
        process.send_signal(signal.SIGKILL if crash else signal.SIGINT)
        if psutil.wait_procs([process], timeout=10)[1]:
            process.kill()
            process.wait(10)
        getattr(self, name)()


class Worker:
    def __init__(self, world: "World") -> None:
        self.model = ScriptedModel()
        self.model.script = lambda ask: world.answer(self, ask)
        self.in_flight = 0
        self.troubled = False
        world.harness.env["OPENAI_BASE_URL"] = f"{self.model.url}/v1"
        self._log = world.harness.project / f"worker-{time.time_ns()}.log"
        with self._log.open("wb") as log:
            self.process = world.harness.start_worker(log=log)

    def is_serving(self) -> bool:
        return not self.troubled and b"Serving" in self._log.read_bytes()


class World:
    def __init__(self, harness: Harness, servers: Servers, workers: int) -> None:
        self.harness, self._servers = harness, servers
        self.model_log: list[Made] = []
        self.faults: list[Fault] = []
        self.errors: list[str] = []
        self.workers = [Worker(self) for _ in range(workers)]
        self._armed: deque[str] = deque()
        self._threads: list[threading.Thread] = []
        self._locks = {name: threading.Lock() for name in ("postgres", "temporal", "workers")}

    def answer(self, worker: Worker, ask: Ask) -> object:
        """Each answer is made of what the model was handed, so a wrong hand-over shows in the run's output."""
        made = Made(ask.prompt, f"turn {ask.turn}", worker.process.pid, time.time())
        self.model_log.append(made)
        with suppress(IndexError):
            made.spoiled = self._armed.popleft()
            self.faults.append(Fault(made.spoiled, None, made.began, made.began))
        with self._locks["workers"]:
            worker.in_flight += 1
        time.sleep(0.3)
        with self._locks["workers"]:
            worker.in_flight -= 1
        time.sleep(_HANG * (made.spoiled == "hang"))
        made.ended = time.time()
        if made.spoiled:
            return Reply(429, headers={"Retry-After": "1"}) if made.spoiled == "429" else Reply(500)
        if "delegate" in ask.tools:
            clerks = [Call("delegate", agent="clerk", input=f"{ask.prompt}/{part}") for part in "ab"]
            return clerks if ask.turn == 1 else " + ".join(ask.news)
        steps = [Call("price", name=ask.prompt), Call("pay", name=ask.prompt, text=ask.news[-1]), ask.news[-1]]
        return steps[ask.turn - 1]

    def busy_workers(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.in_flight and not worker.troubled]

    def inject(self, kind: str, dice: random.Random) -> bool:
        """Starts a fault, which may overlap others. False if what it would strike is in trouble already."""
        lot, seconds = dice.random(), dice.uniform(1, 14)
        if kind in PROVIDER_FAULTS:
            self._armed.append(kind)
        elif kind in WORKER_FAULTS:
            self.revive()
            # One is always spared. A task that loses five workers in a row is failed on purpose, as their killer.
            if len(serving := [worker for worker in self.workers if worker.is_serving()]) < 2:
                return False
            workers = self.busy_workers() or serving
            worker = workers[int(lot * len(workers))]
            worker.troubled = True
            self._meanwhile(lambda: self._strike_worker(kind, worker, seconds))
        elif self._locks[kind.split()[0]].acquire(blocking=False):
            self._meanwhile(lambda: self._strike_server(kind))
        else:
            return False
        return True

    def calm(self) -> None:
        """Waits until every fault is over."""
        for thread in self._threads:
            thread.join()

    def _meanwhile(self, work: Callable[[], None]) -> None:
        def noted() -> None:
            try:
                work()
            except Exception as error:
                self.errors.append(f"A fault did not end as it should: {error!r}")

        self._threads.append(threading.Thread(target=noted))
        self._threads[-1].start()

    @contextmanager
    def _fault(self, kind: str, pid: int | None = None) -> Iterator[None]:
        self.faults.append(fault := Fault(kind, pid, time.time()))
        yield
        fault.ended = time.time()

    def _strike_worker(self, kind: str, worker: Worker, seconds: float) -> None:
        process = worker.process
        with self._fault(kind, process.pid):
            process.send_signal({"kill": signal.SIGKILL, "term": signal.SIGTERM, "freeze": signal.SIGSTOP}[kind])
            if kind == "freeze":
                time.sleep(seconds)
                process.send_signal(signal.SIGCONT)
                worker.troubled = False
            else:
                self._replace(worker)
                process.wait(120)

    def _replace(self, worker: Worker) -> None:
        with self._locks["workers"]:
            if worker in self.workers:
                self.workers[self.workers.index(worker)] = Worker(self)

    def revive(self) -> None:
        """As an orchestrator would. Only a server that is down at its start may make a worker exit by itself."""
        for worker in self.workers:
            if not worker.troubled and (status := worker.process.poll()) is not None:
                self.errors += [f"Worker {worker.process.pid} exited with status {status}"] * (status != 2)
                self._replace(worker)

    def _strike_server(self, kind: str) -> None:
        name, how = kind.split()
        try:
            with self._fault(kind):
                if how == "drop":
                    self._servers.relays[name].drop()
                else:
                    self._servers.restart(name, crash=how == "crash")
        finally:
            self._locks[name].release()
