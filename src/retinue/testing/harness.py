"""One project under test: its own database, task queue, scripted model and worker processes."""

import asyncio
import os
import re
import subprocess
import sys
import threading
import uuid
from collections.abc import Coroutine, Mapping
from pathlib import Path
from typing import IO, Any, Self, TypeVar, Unpack
from urllib.parse import urlsplit

import asyncpg

from retinue.client import Client
from retinue.client.options import StartOptions
from retinue.definitions.config_file import load_config
from retinue.embedded import Stack
from retinue.inspection.views import RunView
from retinue.testing.model import ScriptedModel

T = TypeVar("T")

MODEL = "openai-chat:scripted"
_HIDDEN_VARIABLES = re.compile(
    r"(RETINUE_(?!CACHE)|TEMPORAL_|OTEL_|OPENAI_|ANTHROPIC_|AWS_|GOOGLE_|AZURE_).*|.*_API_KEY"
)
"""These environment variables never reach a worker under test, so no test can spend money or touch a real run."""


class Harness:
    """Runs a project's teams from a plain test, on a new database and task queue, with a scripted model.

    Use it in a `with` block, which kills its workers at the end. `env` adds to the workers' environment.
    """

    def __init__(self, project: Path, servers: Stack, env: Mapping[str, str] | None = None) -> None:
        self.project = project
        self.model = ScriptedModel()
        """The model that subagents talk to. Set its `script` before you start a run."""
        self._workers: list[subprocess.Popen[bytes]] = []
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        name, server = f"test_{uuid.uuid4().hex[:12]}", servers.postgres()
        self.call(_create_database(server, name))
        own_keys = {model.api_key_env for model in load_config(project).models.values()}
        inherited = {k: v for k, v in os.environ.items() if not (_HIDDEN_VARIABLES.fullmatch(k) or k in own_keys)}
        self.env = inherited | {
            "RETINUE_DATABASE_URL": urlsplit(server)._replace(path=f"/{name}").geturl(),
            "RETINUE_TASK_QUEUE": name,
            "RETINUE_MODEL": MODEL,
            "TEMPORAL_ADDRESS": servers.temporal().address,
            "TEMPORAL_CONFIG_FILE": os.devnull,
            "OPENAI_BASE_URL": f"{self.model.url}/v1",
            "OPENAI_API_KEY": "scripted",
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "scripted",
            **(env or {}),
        }
        """The environment in which the `retinue` command, or any other process, uses this harness's servers."""
        self.client = Client(project, environ=self.env)
        """A client on this harness's database. Its methods are async, so run them through `call`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.kill()
            worker.wait()
        self.call(self.client.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self.model.close()

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine from a plain test and returns its result: `retinue.call(retinue.client.reviews())`."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def start_worker(self, *options: str, log: IO[bytes] | None = None) -> "subprocess.Popen[bytes]":
        """Starts `retinue worker`. It is killed when the test ends, if the test has not done so."""
        command = [sys.executable, "-m", "retinue", "worker", *options]
        self._workers.append(subprocess.Popen(command, cwd=self.project, env=self.env, stdout=log, stderr=log))
        return self._workers[-1]

    def start(self, team: str, input: object = None, **options: Unpack[StartOptions]) -> str:
        """Starts a run and returns its id.

        All of its subagents get the scripted model, whatever model they name, unless you pass `model=None`.
        """
        options.setdefault("model", MODEL)
        return self.call(self.client.start(team, input, **options))

    def wait(self, run: str, timeout: float = 90) -> RunView:
        """Returns the run once it has ended. Raises `TimeoutError` if it is still open after `timeout` seconds."""
        view = self.call(self.client.wait(run, timeout=timeout))
        if view.ended_at is None:
            tasks = ", ".join(f"{task.key} {task.status}" for task in view.tasks[:20])
            raise TimeoutError(f"Run {run} is still {view.status} after {timeout} s: {tasks}")
        return view

    def run(self, team: str, input: object = None, **options: Unpack[StartOptions]) -> RunView:
        """Starts a run as `start` does, and returns it once it has ended."""
        return self.wait(self.start(team, input, **options))

    def replay(self, export: str | os.PathLike[str], timeout: float = 90) -> None:
        """Replays an exported run on today's code, with no model and no tool. The path starts at the project.

        Raises `AssertionError` at the first request that differs from the record, and shows the difference.
        """
        __tracebackhide__ = True
        run = self.call(self.client.import_run(self.project / export)).run_id
        replay = self.wait(self.call(self.client.start_replay(run, model=MODEL)), timeout).run_id
        if difference := self.call(self.client.replay_difference(replay)):
            raise AssertionError(f"Run {run} no longer goes as recorded. {difference}")


async def _create_database(server: str, name: str) -> None:
    connection = await asyncpg.connect(server)
    try:
        await connection.execute(f"CREATE DATABASE {name}")
    finally:
        await connection.close()
