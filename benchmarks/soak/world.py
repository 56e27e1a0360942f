"""What the soak breaks: the servers, and workers that each have a disk and a model server of their own."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import judge
import model
from hosts import Host, Network
from judge import Fault, Made
from plans import Plan
from servers import Servers

from retinue.testing import Ask, Harness, Reply, ScriptedModel, Slowly

_WORKERS = 3
_WORKER_FAULTS = ("kill", "term", "freeze", "cut off", "disk full")
_REQUEST_FAULTS = ("429", "500", "hang", "cut stream")
_HANG = 65
"""Seconds. More than the subagents' timeout, which in turn is more than a freeze and an outage take together."""


class Worker:
    """Its disk is a file system in memory that only it can see, and that is gone when it dies."""

    def __init__(self, world: "World", host: Host) -> None:
        self.host, self.in_flight, self.troubled = host, 0, False
        project = world.harness.project
        self._log, self._disk = project / f"worker-{time.time_ns()}.log", project.with_name("disk")
        self._disk.mkdir(exist_ok=True)
        as_root = [] if os.getuid() == 0 else ["--map-root-user"]
        script = 'mount -t tmpfs -o size=300m disk "$RETINUE_WORKDIRS" && SOAK_WORKER=$$ exec "$0" -m retinue worker'
        with host.entered(), self._log.open("wb") as log:
            self.model = ScriptedModel()
            self.model.script = lambda ask: world.answer(self, ask)
            own = {"OPENAI_BASE_URL": f"{self.model.url}/v1", "RETINUE_WORKDIRS": str(self._disk)}
            own["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
            self.process = subprocess.Popen(
                ["unshare", "--mount", *as_root, "sh", "-c", script, sys.executable],
                cwd=project,
                env=world.harness.env | own | ({"PYTHONPATH": str(world.code)} if world.code else {}),
                stdout=log,
                stderr=log,
            )

    def is_serving(self) -> bool:
        return not self.troubled and self.process.poll() is None and b"Serving" in self._log.read_bytes()

    @contextmanager
    def disk_full(self) -> Iterator[None]:
        filler = Path(f"/proc/{self.process.pid}/root{self._disk}/filler")
        with filler.open("wb", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(2**20))
        yield
        filler.unlink(missing_ok=True)


class World:
    def __init__(self, harness: Harness, servers: Servers, network: Network, plan: Plan) -> None:
        self.harness, self._servers, self._plan = harness, servers, plan
        self.code: Path | None = None
        """The source that new workers run, if it is not today's."""
        self.model_log: list[Made] = []
        self.faults: list[Fault] = []
        self.errors: list[str] = []
        self.workers: list[Worker] = []
        self._armed: list[str] = []
        """Faults that wait for a request to strike."""
        self._hosts = [network.new_host() for _ in range(_WORKERS)]
        self._provider_is_down = False
        self._threads: list[threading.Thread] = []
        self._locks = {name: threading.RLock() for name in ("workers", "requests")}
        self._struck_servers: set[str] = set()

    def start_workers(self, code: Path | None) -> None:
        self.code = code
        self.workers = [Worker(self, host) for host in self._hosts]

    def stop_for_upgrade(self) -> None:
        """As the manual says, except that one worker is killed."""
        with self._locks["workers"]:
            workers, self.workers = self.workers, []
        for worker, kind in zip(workers, ["kill", "term", "term"], strict=True):
            self._signal(kind, worker, is_part=True)
        for worker in workers:
            worker.process.wait(120)

    def answer(self, worker: Worker, ask: Ask) -> object:
        made = Made(model.subject_of(ask), f"turn {ask.turn}", worker.process.pid, time.time())
        self.model_log.append(made)
        worker.model.asks.clear()
        if self._provider_is_down:
            made.spoiled, made.ended = "provider down", made.began
            return Reply(503)
        with self._locks["requests"]:
            worker.in_flight += 1
            if fitting := [kind for kind in self._armed if kind != "cut stream" or ask.body.get("stream")]:
                made.spoiled = fitting[0]
                self._armed.remove(made.spoiled)
                self.faults.append(Fault(made.spoiled, None, made.began, made.began))
        time.sleep(0.3)
        with self._locks["requests"]:
            worker.in_flight -= 1
        time.sleep(_HANG * (made.spoiled == "hang"))
        made.ended = time.time()
        if made.spoiled == "cut stream":
            return Slowly(model.answer(ask), _break_off)
        if made.spoiled:
            return Reply(429, headers={"Retry-After": "1"}) if made.spoiled == "429" else Reply(500)
        return model.answer(ask)

    def busy_workers(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.in_flight and not worker.troubled]

    def inject(self, kind: str, dice: random.Random) -> bool:
        """Starts a fault, which may overlap others. False if what it would strike is in trouble already."""
        seconds, serving = dice.uniform(*self._plan.lengths), [one for one in self.workers if one.is_serving()]
        if kind in _REQUEST_FAULTS:
            self._armed.append(kind)
        elif kind == "provider down":
            self._meanwhile(self._take_provider_down)
        elif kind == "kill all":
            if len(serving) < _WORKERS:
                return False
            with self.fault(kind):
                for worker in serving:
                    worker.troubled = True
                    self._signal("kill", worker, is_part=True)
            for worker in serving:
                self._replace(worker)
        elif kind in _WORKER_FAULTS:
            if not serving:
                return False
            aimed = kind == "kill" and dice.random() < 0.5 and self._worker_that_acts(serving)
            worker = aimed or dice.choice(self.busy_workers() or serving)
            worker.troubled = True
            self._meanwhile(lambda: self._strike_worker(kind, worker, seconds))
        elif (server := kind.split()[0]) not in self._struck_servers:
            self._struck_servers.add(server)
            self._meanwhile(lambda: self._strike_server(kind, seconds))
        else:
            return False
        return True

    def _worker_that_acts(self, workers: list[Worker]) -> Worker | None:
        """Waits a little for the worst moment: a `once` tool has acted, and has not yet returned."""
        now = time.time()
        while time.time() < now + 2:
            for call in judge.read_tool_log(self.harness.project, last_bytes=4000):
                if call.step != "price" and call.result and call.began > now and call.ended > time.time():
                    return next((worker for worker in workers if worker.process.pid == call.pid), None)
            time.sleep(0.02)
        return None

    def is_calm(self) -> bool:
        return not self._armed and not any(thread.is_alive() for thread in self._threads)

    def stop(self) -> None:
        """Waits until every fault is over, and ends the workers."""
        for thread in self._threads:
            thread.join()
        for worker in self.workers:
            worker.process.kill()
            worker.process.wait()

    def _meanwhile(self, work: Callable[[], None]) -> None:
        def noted() -> None:
            try:
                work()
            except Exception as error:
                self.errors.append(f"A fault did not end as it should: {error!r}")

        self._threads.append(threading.Thread(target=noted))
        self._threads[-1].start()

    @contextmanager
    def fault(self, kind: str, pid: int | None = None, order: str | None = None) -> Iterator[Fault]:
        self.faults.append(fault := Fault(kind, pid, time.time(), order=order))
        yield fault
        fault.ended = time.time()

    def _signal(self, kind: str, worker: Worker, *, is_part: bool = False) -> None:
        with self.fault(kind, worker.process.pid) as fault:
            fault.is_part = is_part
            worker.process.send_signal({"kill": signal.SIGKILL, "term": signal.SIGTERM}[kind])

    def _take_provider_down(self) -> None:
        with self.fault("provider down"):
            self._provider_is_down = True
            time.sleep(self._plan.provider_down)
            self._provider_is_down = False

    def _strike_worker(self, kind: str, worker: Worker, seconds: float) -> None:
        if kind in ("kill", "term"):
            self._signal(kind, worker)
            self._replace(worker)
            worker.process.wait(120)
            return
        trouble = {"freeze": lambda: _frozen(worker), "disk full": worker.disk_full}.get(kind) or worker.host.unplugged
        with self.fault(kind, worker.process.pid), trouble():
            time.sleep(seconds)
        worker.troubled = False

    def _replace(self, worker: Worker) -> None:
        with self._locks["workers"]:
            if worker in self.workers:
                self.workers[self.workers.index(worker)] = Worker(self, worker.host)

    def revive(self) -> None:
        """As an orchestrator would. Only a server that is down at its start may make a worker exit by itself."""
        for worker in self.workers:
            if not worker.troubled and (status := worker.process.poll()) is not None:
                self.errors += [f"Worker {worker.process.pid} exited with status {status}"] * (status != 2)
                self._replace(worker)

    def _strike_server(self, kind: str, seconds: float) -> None:
        name, how = kind.split()
        try:
            if how == "failover":
                self._servers.add_standby()
            with self.fault(kind):
                self._servers.strike(name, how, seconds)
            time.sleep(1 if how == "drop" else 5)  # or outages in a row would outlast the subagents' timeout
        finally:
            self._struck_servers.remove(name)


@contextmanager
def _frozen(worker: Worker) -> Iterator[None]:
    worker.process.send_signal(signal.SIGSTOP)
    yield
    worker.process.send_signal(signal.SIGCONT)


def _break_off(written: str) -> None:
    raise ConnectionError
