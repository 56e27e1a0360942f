"""Follows a run to its end, saying what it waits for, and serving it where no worker does."""

import asyncio
import shlex
import signal
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rich.console import Group
from rich.live import Live

from retinue.cli.bulk import progress_bar
from retinue.cli.filters import EVERY_ROW
from retinue.cli.output import (
    answer_form,
    counted,
    decide_command,
    err,
    one_line,
    print_json,
    print_stderr,
    readable,
    show,
)
from retinue.cli.tree import run_tree
from retinue.cli.writing import Writing
from retinue.client import Client
from retinue.inspection.formatting import NOT_TAKEN_UP
from retinue.inspection.views import RunStatus, RunView
from retinue.inspection.waits import describe_wait
from retinue.settings import Settings
from retinue.types.errors import Conflict
from retinue.types.specs import WRAP_QUEUE_PREFIX

if TYPE_CHECKING:
    from retinue.tools.terminal import Terminal

_FINAL_ROWS = 200
_DYING_SECONDS = 3
_PENDING_SECONDS = 15
"""How long a run may stay pending beside a live worker before the user is told."""


def no_worker_hint(run_id: str) -> str:
    """Says that nothing serves the run, and what to do about it."""
    return f"No worker is alive. Start `retinue worker`, or `retinue wait {shlex.quote(run_id)} --serve`."


async def follow(client: Client, run: str, *, as_json: bool, timeout: float | None, serve: bool) -> int:
    """Shows the run's progress on stderr and its output on stdout. Returns the command's exit status."""
    async with _Follower(client, (await client.summary(run)).run_id, serve) as follower:
        await follower.watch(timeout)
        view = await client.overview(follower.run_id, limit=_FINAL_ROWS)
        show(err, run_tree(view))
        if warning := (await client.status(view.run_id)).warning:
            print_stderr(warning, "yellow")
        await _print_outcome(client, view, as_json)
    if view.ended_at:
        return int(view.status != "succeeded")
    name = shlex.quote(view.run_id)
    if follower.has_served:
        print_stderr(f"The run is still open, and waits for a worker. Go on with `retinue wait {name} --serve`.")
    else:
        print_stderr(
            f"The run is still open. Follow it with `retinue wait {name}`, or end it with `retinue cancel {name}`."
        )
    return 130 if follower.interrupted.is_set() else 3


async def follow_many(client: Client, run_ids: list[str], timeout: float | None) -> int:
    """Shows how many of the runs have ended, and serves them where no worker does. Returns 0 once all have."""
    async with _Follower(client, run_ids[-1], serve=True) as follower:
        still_open = await follower.watch_many(run_ids, timeout)
    if not still_open:
        return 0
    hint = "wait for a worker. Start `retinue worker`" if follower.has_served else "go on"
    print_stderr(f"The runs that are still open ({still_open:,}) {hint}. `retinue runs --status open` lists them.")
    return 130 if follower.interrupted.is_set() else 3


async def follow_eval(client: Client, run_id: str, timeout: float | None) -> bool:
    """Shows an eval's progress on a terminal, and serves it where no worker does. Says whether it was interrupted."""
    async with _Follower(client, run_id, serve=True, shows_tasks=err.is_terminal) as follower:
        await follower.watch(timeout)
    return follower.interrupted.is_set()


async def follow_wrapped(client: Client, project: Path, run_id: str, terminal: "Terminal", *, as_json: bool) -> int:
    """Serves a wrapped command's run until it ends. Returns the command's exit status."""
    from retinue.worker.worker import serve_wrapped

    name, was_over = shlex.quote(run_id), (await client.summary(run_id)).ended_at
    print_stderr(f"Run {run_id} has succeeded before. Its output:" if was_over else f"Run {run_id}", "dim")
    async with _Follower(client, run_id, serve=False, shows_tasks=False) as follower:
        if not was_over:
            await _refuse_second_wrap(client, run_id)
            follower.start_worker(lambda stop: serve_wrapped(project, stop, run_id, terminal))
            await follower.watch(None)
        view = await client.wait(run_id, timeout=0)
    if as_json:
        print_json(view)
    elif view.status == "succeeded" and terminal.exit_code is None:
        print(view.output)
    if not view.ended_at:
        print_stderr(f"The run is still open. Go on with the same command, under `retinue wrap --id {name}`.")
        return 130
    if status := terminal.exit_code:
        return status if status > 0 else 128 - status  # as a shell reports a signal
    if view.status != "succeeded":
        print_stderr(view.error or f"The run was {view.status}.", "red")
    return int(view.status != "succeeded")


async def _refuse_second_wrap(client: Client, run_id: str) -> None:
    """A process that was just killed still counts as alive for a moment."""
    deadline = time.monotonic() + _DYING_SECONDS
    while (await client.status(run_id)).workers:
        if time.monotonic() > deadline:
            raise Conflict(f"Another `retinue wrap` is running {run_id}. Let it finish, or stop it first.")
        await asyncio.sleep(0.1)


async def _print_outcome(client: Client, view: RunView, as_json: bool) -> None:
    if view.error:
        print_stderr(f"\n{view.traceback or view.error}"[:20_000], "red")
        print_stderr(f"`retinue explain {shlex.quote(view.run_id)}` says what to do about it.", "dim")
    elif view.status == "succeeded" and view.failed_tasks:
        name = shlex.quote(view.run_id)
        print_stderr(f"\nThe run succeeded, but {counted(view.failed_tasks, 'task')} failed.", "yellow")
        print_stderr(f"`retinue explain {name}` says why, and `retinue rerun {name}` tries again.", "dim")
    if as_json:
        print_json(await client.wait(view.run_id, timeout=0))
    elif view.status == "succeeded":
        print_stderr("")
        print(readable((await client.wait(view.run_id, timeout=0, limit=0)).output), flush=True)


class _Follower:
    """Polls one run. With `serve`, it starts a worker in this process whenever none is alive."""

    def __init__(self, client: Client, run_id: str, serve: bool, *, shows_tasks: bool = True) -> None:
        self.run_id = run_id
        self._shows_tasks = shows_tasks
        self.interrupted = asyncio.Event()
        self._client, self._serve = client, serve
        self._stop_worker = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None
        self._began = time.monotonic()
        self._last_said: dict[str, str] = {}

    async def __aenter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self.interrupted.set)
        return self

    async def __aexit__(self, *_: object) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)  # a second Ctrl-C does not wait for calls in flight
        await self._stop_serving()

    @property
    def has_served(self) -> bool:
        """Whether this process has run a worker."""
        return self._worker is not None

    def start_worker(self, serve: Callable[[asyncio.Event], Coroutine[Any, Any, None]]) -> None:
        """`serve` runs a worker until the event is set."""
        self._worker = asyncio.create_task(serve(self._stop_worker))

    async def watch(self, timeout: float | None) -> None:
        """Returns when the run has ended, the time is up, or the user interrupts."""
        live = Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False)
        with live if self._shows_tasks else nullcontext(), self._reading_text() as writing:
            while not self.interrupted.is_set() and (timeout is None or time.monotonic() - self._began < timeout):
                text_rows = err.height // 2 - 2 if writing.has_news else 0
                rows = max(err.height - max(text_rows + 6, 10), 3) if err.is_terminal else 50
                view = await self._client.overview(self.run_id, limit=rows)
                if view.ended_at:
                    return
                if self._shows_tasks and err.is_terminal:
                    live.update(Group(run_tree(view), writing.view(text_rows)), refresh=True)
                elif self._shows_tasks:
                    for task in view.tasks:
                        self._say_if_new(task.task_id, "" if task.status == "pending" else f"{task.key}: {task.status}")
                status = await self._client.status(self.run_id)
                await self._check_workers(status)
                if "needs_review" in view.counts:
                    await self._report_reviews()
                self._report_pause(status)
                self._report_waits(view, status)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.interrupted.wait(), 0.2 if sum(view.counts.values()) < 1000 else 1)

    async def watch_many(self, run_ids: list[str], timeout: float | None) -> int:
        """Like `watch`, for several runs. Returns how many of them are still open."""
        own = set(run_ids)
        with progress_bar(len(own)) as report:
            while True:
                runs = [run for run in await self._client.runs(status="open", limit=EVERY_ROW) if run.run_id in own]
                is_late = timeout is not None and time.monotonic() - self._began >= timeout
                if not runs or is_late or self.interrupted.is_set():
                    return len(runs)
                report(len(own) - len(runs), "Ended")
                for run in runs:
                    waits = {"paused": "is paused", "needs_review": "waits for a review"}.get(run.status)
                    self._say_if_new(run.run_id, f"{run.run_id} {waits}." if waits else "", "yellow")
                self.run_id = runs[0].run_id  # the worker is kept until the workflow of the last one has closed
                await self._check_workers(await self._client.status(self.run_id))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.interrupted.wait(), 0.2 if len(runs) < 200 else 1)

    @contextmanager
    def _reading_text(self) -> Iterator[Writing]:
        """Only a terminal listens. A stream that fails leaves the run to be followed without it."""
        writing = Writing()
        if not (self._shows_tasks and err.is_terminal):
            yield writing
            return
        reading = asyncio.create_task(writing.read(self._client, self.run_id))
        try:
            yield writing
        finally:
            if not reading.cancel():
                reading.exception()

    async def _stop_serving(self) -> None:
        if self._worker and not self._worker.done():
            if self.interrupted.is_set():
                print_stderr("Letting calls in flight finish. Ctrl-C again stops at once.", "dim")
            else:  # the workflow ends a moment after its record does, and needs the worker for that
                with suppress(Exception):
                    if (await self._client.summary(self.run_id)).ended_at:
                        handle = (await self._client.temporal()).get_workflow_handle(self.run_id)
                        await asyncio.wait_for(handle.result(), 5)
            self._stop_worker.set()
            await self._worker

    def _say_if_new(self, topic: str, text: str, style: str = "") -> None:
        if text and self._last_said.get(topic) != text:
            print_stderr(text, style)
        self._last_said[topic] = text

    async def _check_workers(self, status: RunStatus) -> None:
        if self._worker and self._worker.done():
            await self._worker  # raises what stopped it
        if not (self._worker or status.workers):
            if self._serve and status.task_queue == (settings := Settings()).task_queue:
                from retinue.worker.worker import serve

                self.start_worker(lambda stop: serve(settings.root, stop))
            elif status.task_queue.startswith(WRAP_QUEUE_PREFIX):
                self._say_if_new("worker", "Nothing runs its command. Repeat its `retinue wrap` line.", "yellow")
            else:
                self._say_if_new("worker", no_worker_hint(self.run_id), "yellow")
        elif status.status == "pending" and time.monotonic() - self._began > _PENDING_SECONDS:
            self._say_if_new("pending", f"No worker has taken the run up. {NOT_TAKEN_UP}", "yellow")

    async def _report_reviews(self) -> None:
        for review in await self._client.reviews(self.run_id, limit=20):
            text = f"{review.task_key} waits for a review. {review.question}\n  {one_line(review.proposal)}"
            if review.kind == "question":
                text = "\n  ".join(filter(None, [f"{review.task_key} asks: {review.question}", answer_form(review)]))
            self._say_if_new(review.review_id, f"{text}\n  {decide_command(review)}", "magenta")

    def _report_waits(self, view: RunView, status: RunStatus) -> None:
        ahead = status.queued_behind
        self._say_if_new("thread", f"It waits for run {ahead} of its thread to end." if ahead else "", "yellow")
        waits = [(task, wait) for task in view.tasks for wait in task.waits]
        for task, wait in waits[:20]:
            command = f"\n  retinue send {shlex.join([self.run_id, wait.message])} JSON" if wait.message else ""
            self._say_if_new(f"{task.task_id} {wait.since}", f"{task.key} {describe_wait(wait)}.{command}", "magenta")

    def _report_pause(self, status: RunStatus) -> None:
        command = f"retinue resume {shlex.quote(self.run_id)}{' --budget AMOUNT' if status.paused_by_budget else ''}"
        by = f" by {status.paused_by}" if status.paused_by else ""
        text = f"The run is paused{by}. {status.pause_reason or ''}\n  {command}"
        self._say_if_new("paused", text if status.status == "paused" else "", "yellow")
