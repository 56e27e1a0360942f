"""What a working directory costs on a real repository: a call that changes one file, and the start of a task.

python benchmarks/workdirs.py FOLDER
"""

import argparse
import json
import statistics
import time
from itertools import pairwise
from pathlib import Path

from rig import project_of, sql, start_serving

from retinue.testing import Call

CALLS, TASKS = 20, 6


def main(folder):
    agent = {"name": "coder", "tools": ["write", "bash", "list_artifacts"], "max_turns": 100}
    tasks = [{"id": f"t{n}", "agent": "coder", "prompt": f"task {n}", "after": [f"t{n - 1}"][:n]} for n in range(TASKS)]
    team = {"workdir": str(folder), "agents": [agent]}
    files = {"workflows/calls.yaml": json.dumps(team), "workflows/tasks.yaml": json.dumps(team | {"steps": tasks})}
    with project_of(files) as harness:
        start_serving(harness)
        asked, stored = [], []

        def timed(call):
            """The seconds from one request to the model until the next, and the bytes that are stored meanwhile."""

            def script(ask):
                asked.append(time.perf_counter())
                if ask.turn in (2, CALLS + 2):
                    stored.append(harness.call(sql(harness, "SELECT sum(size) FROM retinue.snapshots")))
                return call(ask.turn) if ask.turn <= CALLS + 1 else "done"

            asked.clear()
            harness.model.script = script
            began = time.perf_counter()
            run = harness.start("calls")
            frozen = time.perf_counter() - began
            assert harness.wait(run, 600).status == "succeeded"
            turns = [later - earlier for earlier, later in pairwise(asked)]
            return frozen, turns[0], statistics.median(turns[2:]), max(turns[2:]), (stored[-1] - stored[-2]) / CALLS

        text = "Ten bytes\n" * 1000
        rows = {
            "no files": timed(lambda turn: Call("list_artifacts")),
            "bash, 10 KB": timed(
                lambda turn: Call("bash", command=f"printf %010000d {turn} > new; mv new changed.txt")
            ),
            "write, 10 KB": timed(lambda turn: Call("write", file_path="changed.txt", content=f"{turn}{text}")),
        }
        count = sum(path.is_file() for path in folder.rglob("*"))
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        frozen, (frozen_again, first_command, *_) = rows["no files"][0], rows["bash, 10 KB"]
        print(f"{count:,} files, {size / 2**20:.0f} MiB. Frozen in {frozen:.1f} s, and again in {frozen_again:.1f} s")
        print(f"A worker's first command on them: {first_command:.1f} s")
        for name, (_, _, median, worst, size) in rows.items():
            print(f"{name:14} a turn {median * 1000:4.0f} ms (worst {worst * 1000:.0f}), {size:,.0f} bytes stored")

        harness.model.script = lambda ask: Call("bash", command=f"echo {ask.prompt} >> log") if ask.turn == 1 else "ok"
        run = harness.wait(harness.start("tasks"), 600)
        ready = [harness.call(harness.client.task(run.run_id, task.key)) for task in run.tasks[1:]]
        starts = [(task.calls[1].started_at - task.created_at).total_seconds() for task in ready]
        print(
            f"A later task, until its first command starts: {statistics.median(starts):.2f} s (worst {max(starts):.2f})"
        )
        seconds = [(task.ended_at - task.created_at).total_seconds() for task in run.tasks[1:]]
        print(f"A later task, from its creation through one command to its end: {statistics.median(seconds):.2f} s "
              f"(worst {max(seconds):.2f})")  # fmt: skip


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder.resolve())
