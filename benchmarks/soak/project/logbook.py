"""What the tools do: they keep a log of their own, in `tools.log`, which the judge reads."""

import json
import os
import time


def act(tool: str, name: str, result: str) -> str:
    """Takes a while before and after it acts, so that faults land on both sides."""
    for stage in ("began", "acted", "ended"):
        line = {"stage": stage, "tool": tool, "name": name, "result": result, "pid": int(os.environ["SOAK_WORKER"])}
        with open("tools.log", "a") as log:
            log.write(json.dumps(line | {"time": time.time()}) + "\n")
        time.sleep(0.15 * (stage != "ended"))
    return result
