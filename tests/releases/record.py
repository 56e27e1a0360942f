"""Records what this release stores, for every later one to open: `python tests/releases/record.py`.

It writes a folder named after the version. Once that version is released, the folder never changes.
"""

import gzip
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

sys.path.append(str(Path(__file__).parents[1]))

from lab import Hold, open_lab, until

from retinue.embedded import Stack
from retinue.testing import Call

FILES = {
    "activities/parts.py": """
        import asyncio
        from pathlib import Path

        from retinue import Task, subagent, tool


        @tool(effect="read")
        def lookup(key: str) -> str:
            return f"value of {key}"


        @tool(approval=True)
        def pay(amount: int) -> str:
            return f"paid {amount}"


        @subagent
        async def double(number: int) -> int:
            while Path("hold").exists():
                await asyncio.sleep(0.1)
            return 2 * number


        @subagent
        async def note(task: Task, value: object) -> str:
            await task.write("note.txt", str(value))
            return await task.read("note.txt")
    """,
    "workflows/python.py": """
        from activities.parts import double, note
        from retinue import Run, team


        @team(concurrency=20)
        async def sums(run: Run, count: int) -> str:
            return await run.call(note, sum(await run.map(double, range(count))))


        @team
        async def signed(run: Run, text: str) -> str:
            return await run.call(note, await run.review(text, deadline="3650d"))
    """,
    "workflows/desk.yaml": """
        agents:
          - {name: lead, delegates: [clerk]}
          - {name: clerk, instructions: clerk, tools: [lookup, pay]}
          - note
        steps:
          - {id: lead, agent: lead}
          - {id: note, agent: note, input: "${{ steps.lead }}"}
    """,
}


def script(ask):
    if ask.turn > 1:
        return ask.news[0]
    if ask.instructions != "clerk":
        return Call("delegate", agent="clerk", input=ask.prompt)
    return Call("pay", amount=5) if ask.prompt == "pay" else Call("lookup", key=ask.prompt)


def make_runs(lab):
    hold = Hold()
    lab.model.script = lambda ask: hold() if (ask.prompt, ask.turn) == ("busy", 2) else script(ask)
    worker = lab.start_worker()
    lab.wait(lab.start("desk", "done", id="finished", by="release"))
    lab.wait(lab.do.fork("finished", id="forked", by="release"))
    lab.wait(lab.start("sums", 3, id="summed", by="release"))
    for name in ("cancelled", "paused"):
        lab.reviews(lab.start("signed", name, id=name, by="release"))
    lab.do.cancel("cancelled", by="release")
    lab.history("cancelled")
    lab.signal("paused", "pause")
    lab.until_status("paused", "paused")
    lab.reviews(lab.start("desk", "pay", id="in-review", by="release"))
    lab.start("desk", "busy", id="mid-call", by="release")
    hold.wait()
    (lab.project / "hold").touch()
    lab.start("sums", 501, id="sharded", by="release")
    until(lambda: lab.do.show("sharded", limit=0).counts.get("running") == 20)
    worker.kill()


def main():
    target = Path(__file__).parent / version("retinue")
    shutil.rmtree(target, ignore_errors=True)
    (target / "histories").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name:
        folder, servers = Path(name), Stack(Path(name, "servers"))
        try:
            with open_lab(folder, servers, source=folder, files=FILES, env={"RETINUE_TASK_QUEUE": "retinue"}) as lab:
                make_runs(lab)
                for (run,) in lab.sql("SELECT workflow_id FROM retinue.executions"):
                    history = lab.call(lab.handle(run).fetch_history()).to_json().encode()
                    (target / "histories" / f"{quote(run, safe='')}.json.gz").write_bytes(gzip.compress(history))
                lab.do.export("finished", target / "export.jsonl")
                dump = [servers.program("pg_dump"), "--no-owner", "--format=custom", f"--file={target}/postgres.dump"]
                subprocess.run([*dump, lab.env["RETINUE_DATABASE_URL"]], check=True)
        finally:
            servers.down()
        sqlite3.connect(folder / "servers/temporal/temporal.db").execute("VACUUM INTO ?", [f"{folder}/copy.db"])
        (target / "temporal.db.gz").write_bytes(gzip.compress((folder / "copy.db").read_bytes()))
        for part in ("activities", "workflows"):
            shutil.copytree(folder / part, target / part, ignore=shutil.ignore_patterns("__pycache__"))


if __name__ == "__main__":
    main()
