"""Time and memory of verify, export, import, archive and forget on one wide run: `python benchmarks/keeping.py`.

The run is written straight to the record, with no workflow, so Temporal's history is not among what is read. Each
task has one tool call with a result of 2 KB. Each command runs as a process of its own.
"""

import argparse
import os
import subprocess
import sys
import time

from rig import project_of

from retinue.settings import Settings
from retinue.storage.change import Change
from retinue.storage.rows import CallRow, TaskRow, now
from retinue.storage.runs import NewExecution, add_execution, close_execution
from retinue.storage.store import Store
from retinue.testing import Harness
from retinue.types.messages import CloseRun, RunOptions
from retinue.types.specs import TeamSpec

RUN = "wide"


def finished_task(store: Store, root: TaskRow, number: int) -> Change:
    own = {"task_id": f"{number:032x}", "parent_id": root.task_id, "depth": 1, "key": f"read.{number}", "kind": "tool"}
    task = TaskRow(**vars(root) | own | {"options": None})
    change = store.change(task).create()
    given, result = (
        change.snapshot_ref(number),
        change.snapshot_ref(f"Page {number}. " + "Nothing else happened that day. " * 64),
    )
    task.input, about = given["snapshot"], {"tool": "page", "position": "0"}
    change.event("task_created", input=given, definition={"snapshot": task.definition}).event("subagent_dispatched")
    change.event("subagent_received").begin_attempt("benchmark", b"", now()).set_status("running", "task_started")
    change.event("tool_call_started", arguments=given, **about).event("tool_call_finished", result=result, **about)
    change.call(
        CallRow(position="0", kind="tool", name="page", attempt=1, arguments=task.input, result=result["snapshot"])
    )
    return change.set(output=result["snapshot"]).set_status("succeeded", "task_succeeded", output=result)


async def write_run(store: Store, tasks: int) -> None:
    new = NewExecution(run_id=RUN, team=TeamSpec(name="wide"), input={}, options=RunOptions(), task_queue="none")
    root = await store.transact(RUN, lambda tx: add_execution(tx, new, 1))
    await store.commit(store.change(root).set_status("running", "run_resumed"))
    for start in range(0, tasks, 500):
        written = [store.post(finished_task(store, root, number)) for number in range(start, min(start + 500, tasks))]
        await written[-1]
    await store.transact(RUN, lambda tx: close_execution(tx, CloseRun(root_id=root.task_id, status="succeeded")))


def measure(harness: Harness, *command: str) -> None:
    began = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", "retinue", *command], cwd=harness.project, env=harness.env, stdout=sys.stderr
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    figures = f"{time.monotonic() - began:.1f} s | {usage.ru_utime + usage.ru_stime:.1f} s | {megabytes:.0f} MB"
    print(f"| `{' '.join(command)}` | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=20_000)
    tasks = parser.parse_args().tasks
    with project_of({}) as harness:
        settings = Settings(harness.project, harness.env)
        store = settings.new_store()
        harness.call(settings.open(store))
        harness.call(write_run(store, tasks))
        harness.call(store.db.close())
        print("| Command | Time | Its CPU time | Its peak memory |\n|---|---|---|---|")
        for command in ("verify RUN", "export RUN", "verify RUN.jsonl", "archive RUN", "import RUN.jsonl"):
            measure(harness, *command.replace("RUN", RUN).split())
        measure(harness, "forget", RUN, "--yes")


if __name__ == "__main__":
    main()
