"""Replays a folder of workflow histories against the project in the current folder: `python replay.py FOLDER`."""

import asyncio
import gzip
import sys
from pathlib import Path
from urllib.parse import unquote

from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from retinue import Plugin


async def replay(folder):
    replayer = Replayer(workflows=[], plugins=[Plugin()])
    for path in sorted(folder.iterdir()):
        workflow_id, history = unquote(path.name.removesuffix(".json.gz")), gzip.decompress(path.read_bytes())
        await replayer.replay_workflow(WorkflowHistory.from_json(workflow_id, history.decode()))


if __name__ == "__main__":
    asyncio.run(replay(Path(sys.argv[1])))
