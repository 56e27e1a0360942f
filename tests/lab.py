"""The harness that users get, with what these tests need on top."""

import json
import shutil
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import asyncpg
from forkserver import ForkedCommand

from retinue.testing import Harness
from retinue.types.errors import Conflict

ROOT = Path(__file__).parents[1]
MODELS = {
    "chat": "openai-chat:gpt-4o",
    "responses": "openai-responses:gpt-5",
    "messages": "anthropic:claude-sonnet-5-5",
}
"""A model for each protocol. All are served by `lab.model`."""


def until(condition, timeout=90):
    """Returns the first true value of `condition()`. The timeout only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value


def by_key(run):
    return {task.key: task for task in run.tasks}


def statuses(run):
    return {task.key: task.status for task in run.tasks}


def attempts(task):
    return [attempt.status for attempt in task.attempts]


class Hold:
    """Keeps a model's answer back: the script calls it, and the test waits for that, then releases it."""

    def __init__(self):
        self.reached, self._released = threading.Event(), threading.Event()

    def __call__(self):
        self.reached.set()
        self._released.wait(120)

    def wait(self):
        assert self.reached.wait(90), "the model was never asked"

    def release(self):
        self._released.set()


def open_lab(folder, servers, *, source=ROOT / "tests/project", files=None, env=None):
    """`source` is copied, and `files` are written on top."""
    for part in ("workflows", "activities", "samples", "retinue.yaml", "worker.py", "starter.py"):
        if (source / part).exists():
            (shutil.copytree if (source / part).is_dir() else shutil.copy)(source / part, folder / part)
    for name, text in (files or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    lab = Lab(folder, servers, env)
    lab.servers = servers
    return lab


class Lab(Harness):
    """A harness whose commands and workers are forked from a warm process, unless a test asks for `fresh` ones."""

    def __init__(self, *args):
        super().__init__(*args)
        self._pools = {}
        self.model.strict = True

    def __exit__(self, *_):
        for pool in self._pools.values():
            self._loop.call_soon_threadsafe(pool.terminate)
        super().__exit__()

    def reset(self):
        self.model.asks.clear()
        self.model.strict = True
        self.model.tokens, self.model.context_tokens, self.model.ignored = 0, None, set()
        shutil.rmtree(self.project / "marks", ignore_errors=True)

    def tidy(self):
        for (run_id,) in self.sql("SELECT run_id FROM retinue.run_states WHERE ended_at IS NULL"):
            with suppress(Conflict):  # it has ended meanwhile
                self.do.cancel(run_id)

    def spawn(self, *args, **options):
        """Starts a `retinue` command without waiting for it. It is killed with the lab, if it still runs."""
        self._workers.append(ForkedCommand(args, cwd=self.project, env=self.env, **options))
        return self._workers[-1]

    def start_worker(self, *options, log=None, fresh=False, constants=None):
        with (self.project / "worker.log").open("ab") as default:
            log = log or default
            if fresh:
                return super().start_worker(*options, log=log)
            return self.spawn("worker", *options, stdout=log, stderr=log, constants=constants)

    def start_ready_worker(self, *options, **more):
        """Returns once the worker is on record as alive. Before that, `retinue run` would serve its run itself."""
        self.do.migrate()
        worker = self.start_worker(*options, **more)
        alive = "SELECT 1 FROM retinue.workers WHERE worker_id LIKE $1"
        until(lambda: worker.poll() is not None or self.sql(alive, f"%:{worker.pid}:%"))
        assert worker.poll() is None, self.worker_log()
        return worker

    def worker_log(self):
        return (self.project / "worker.log").read_text()

    @property
    def do(self):
        """The client, blocking: `lab.do.pause(run)`."""
        lab = self

        class Blocking:
            def __getattr__(self, name):
                return lambda *args, **kwargs: lab.call(getattr(lab.client, name)(*args, **kwargs))

        return Blocking()

    def team(self, text, name=None):
        """Writes a team file, and returns the team's name."""
        name = name or f"team_{uuid.uuid4().hex[:8]}"
        (self.project / f"workflows/{name}.yaml").write_text(textwrap.dedent(text))
        return name

    def cli(self, *args, status=0, stdin=None, fresh=False):
        """Runs a `retinue` command to its end, and checks its exit status unless `status` is None."""
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            if fresh:
                command = [sys.executable, "-m", "retinue", *map(str, args)]
                returncode = subprocess.run(command, cwd=self.project, env=self.env, **streams).returncode
            else:
                returncode = self.spawn(*args, **streams).wait()
            stdout.seek(0)
            stderr.seek(0)
            done = subprocess.CompletedProcess(args, returncode, stdout.read(), stderr.read())
        assert status is None or done.returncode == status, done.stdout + done.stderr
        assert status == 1 or "Traceback" not in done.stderr
        return done

    def json(self, *args, status=0):
        return json.loads(self.cli(*args, "--json", status=status).stdout)

    def temporal(self, *args, check=True):
        """Temporal's own command."""
        command = [self.servers.program("temporal"), *args, "--address", self.env["TEMPORAL_ADDRESS"]]
        done = subprocess.run(command, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout + done.stderr

    def start_plain(self, team, input, run_id=None):
        run_id = run_id or f"plain-{uuid.uuid4().hex[:8]}"
        queue = self.env["RETINUE_TASK_QUEUE"]
        self.temporal("workflow", "start", "--type", team, "-t", queue, "-w", run_id, "--input", json.dumps(input))
        until(lambda: self.sql("SELECT 1 FROM retinue.runs WHERE run_id = $1", run_id))
        return run_id

    def signal(self, run, name, payload=None):
        given = [] if payload is None else ["--input", json.dumps(payload)]
        self.temporal("workflow", "signal", "-w", run, "--name", name, *given)

    def handle(self, run):
        return self.do.temporal().get_workflow_handle(run)

    def history(self, run):
        """Waits for the workflow's end, which comes a moment after the record's."""
        until(lambda: self.call(self.handle(run).describe()).close_time)
        return self.call(self.handle(run).fetch_history())

    def sql(self, query, *args):
        """Runs a statement in the database that the lab's environment names now, and returns its rows."""

        async def fetch():
            if (url := self.env["RETINUE_DATABASE_URL"]) not in self._pools:
                self._pools[url] = await asyncpg.create_pool(url, min_size=0, statement_cache_size=0)
            return await self._pools[url].fetch(query, *args)

        return self.call(fetch())

    def events(self, run, *types):
        return [event for event in self.do.events(run, limit=10**6) if not types or event.event_type in types]

    def reviews(self, run, count=1):
        """Waits until that many are open."""
        return until(lambda: (found := self.do.reviews(run)) and len(found) >= count and found)

    def until_status(self, run, status, key=None):
        until(lambda: (statuses(view).get(key) if (view := self.do.show(run)) and key else view.status) == status)

    def marks(self, name):
        """What the tools of `tests/project` noted under that name."""
        path = self.project / "marks" / name
        return path.read_text().splitlines() if path.exists() else []

    def mark(self, name):
        """Lets a tool go on that waits for this mark."""
        (self.project / "marks").mkdir(exist_ok=True)
        (self.project / "marks" / name).write_text("go\n")

    def open_rows(self, run):
        return self.sql(
            """SELECT t.key FROM retinue.tasks t LEFT JOIN retinue.attempts a USING (task_id)
               WHERE t.run_id = $1 AND (t.ended_at IS NULL OR a.status = 'running')""",
            run,
        )
