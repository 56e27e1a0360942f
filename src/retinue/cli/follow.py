"""Follows a run to its end, saying what it waits for, and serving it where no worker does."""

import asyncio
import shlex
import signal
import time
from contextlib import suppress
from typing import Any

from rich.live import Live

from retinue.cli.output import err, line, print_json, readable, say, show
from retinue.cli.tree import run_tree
from retinue.client import Client
from retinue.inspection.runs import pause_reason
from retinue.inspection.views import RunView
from retinue.inspection.waiting import NOT_TAKEN_UP

_FINAL_ROWS = 200


async def follow(client: Client, run: str, *, as_json: bool, timeout: float | None, serve: bool) -> int:
    """Returns the command's exit status."""
    follower = _Follower(client, (await client._run(run))["run_id"], serve)
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, follower.detached.set)
    try:
        await follower.watch(timeout)
        view = await client._glance(follower.run_id, _FINAL_ROWS)
        show(err, run_tree(view))
        await follower.pass_on_warning()
        await _report(client, view, as_json)
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)  # a second Ctrl-C does not wait for calls in flight
        served = await follower.stop_serving()
    if view.ended_at:
        return int(view.status != "succeeded")
    name = shlex.quote(view.run_id)
    if served:
        say(f"The run is still open, and waits for a worker. Go on with `retinue wait {name} --serve`.")
    else:
        say(f"The run is still open. Follow it with `retinue wait {name}`, or end it with `retinue cancel {name}`.")
    return 130 if follower.detached.is_set() else 3


async def _report(client: Client, view: RunView, as_json: bool) -> None:
    if view.error:
        say(f"\n{view.traceback or view.error}"[:20_000], "red")
        say(f"`retinue explain {shlex.quote(view.run_id)}` says what to do about it.", "dim")
    if as_json:
        print_json(await client.wait(view.run_id, timeout=0))
    elif view.status == "succeeded":
        say("")
        print(
            readable(await (await client._store()).snapshot_value((await client._run(view.run_id))["output"])),
            flush=True,
        )


class _Follower:
    def __init__(self, client: Client, run_id: str, serve: bool) -> None:
        self.run_id = run_id
        self.detached = asyncio.Event()
        self._client, self._serve = client, serve
        self._stop = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None
        self._began = time.monotonic()
        self._said: dict[str, str] = {}

    async def watch(self, timeout: float | None) -> None:
        with Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False) as live:
            while not self.detached.is_set() and (timeout is None or time.monotonic() - self._began < timeout):
                view = await self._client._glance(self.run_id, max(err.height - 10, 5) if err.is_terminal else 50)
                if view.ended_at:
                    return
                if err.is_terminal:
                    live.update(run_tree(view), refresh=True)
                else:
                    for task in view.tasks:
                        self._once(task.task_id, f"{task.key}: {task.status}" * (task.status != "pending"))
                await self._mind(view)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.detached.wait(), 0.2 if sum(view.counts.values()) < 1000 else 1)

    async def pass_on_warning(self) -> None:
        store = await self._client._store()
        if event := await store.one("views.start", (await self._client._run(self.run_id))["root_id"]):
            self._once("warning", store.event_body(event)[1].get("warning", ""), "yellow")

    def _once(self, topic: str, text: str, style: str = "") -> None:
        if text and self._said.get(topic) != text:
            say(text, style)
        self._said[topic] = text

    async def _mind(self, view: RunView) -> None:
        client, store, name = self._client, await self._client._store(), shlex.quote(self.run_id)
        run: Any = await client._run(self.run_id)
        if self._worker and self._worker.done():
            await self._worker
        if not self._worker and not (await store.fetch("workers.alive", run["task_queue"]))[0]["count"]:
            if self._serve and run["task_queue"] == client._settings.task_queue:
                from retinue.worker.worker import serve

                self._worker = asyncio.create_task(serve(client._settings.root, self._stop))
            else:
                self._once(
                    "worker", f"No worker is alive. Start `retinue worker`, or `retinue wait {name} --serve`.", "yellow"
                )
        elif view.status == "pending" and time.monotonic() - self._began > 15:
            self._once("pending", f"No worker has taken the run up. {NOT_TAKEN_UP}", "yellow")
        for review in await client.reviews(self.run_id, limit=20) if "needs_review" in view.counts else ():
            how = " | ".join(review.decisions)
            text = f"{review.task_key} waits for a review. {review.question}\n  {line(review.proposal)}"
            self._once(review.review_id, f"{text}\n  retinue decide {review.review_id} {how}", "magenta")
        text = ""
        if view.status == "paused":
            by_budget, reason = await pause_reason(store, run)
            text = f"The run is paused. {reason or ''}\n  retinue resume {name}{' --budget AMOUNT' * by_budget}"
        self._once("paused", text, "yellow")

    async def stop_serving(self) -> bool:
        """Returns whether it was serving."""
        if self._worker and not self._worker.done():
            if self.detached.is_set():
                say("Letting calls in flight finish. Ctrl-C again stops at once.", "dim")
            else:  # the workflow ends a moment after its record does
                with suppress(Exception):
                    if (await self._client._run(self.run_id))["ended_at"]:
                        handle = (await self._client.temporal()).get_workflow_handle(self.run_id)
                        await asyncio.wait_for(handle.result(), 5)
            self._stop.set()
            await self._worker
        return self._worker is not None
