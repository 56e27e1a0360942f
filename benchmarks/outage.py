"""Whether tasks with default settings finish through a provider that fails 30% of calls, and is down for a while.

    python benchmarks/outage.py [--down 120] [--tasks 100]

There is one run for each of the three protocols, side by side. A task asks its model three times, and pays twice with
a `once` tool. The provider goes down when a third of all answers have been given. The exit status is 1 if a task
fails, or a finished call is repeated.
"""

import argparse
import random
import threading
import time
from collections import Counter

from rig import project_of, start_serving

from retinue.testing import Ask, Call, Reply

_MODELS = {"chat": "openai-chat:gpt-4o", "responses": "openai:gpt-5", "messages": "anthropic:claude-sonnet-5-5"}
_TURNS = 3
_FILES = {
    "workflows/clerks.yaml": """
agents: [{name: clerk, instructions: Pay., tools: [pay]}]
steps: [{id: each, agent: clerk, for_each: "${{ input }}"}]
""",
    "activities/pay.py": """
from retinue import tool

@tool
def pay(bill: str) -> str:
    with open("paid.txt", "a") as file:
        file.write(bill + "\\n")
    return "paid"
""",
}
_DROPPED = Reply(200, b"{", {"Content-Length": "99", "Connection": "close"})
_FAULTS = [Reply(429, headers={"retry-after-ms": "350"}), Reply(500), Reply(503), Reply(529), _DROPPED]


class FaultyProvider:
    """A script that counts its answers, and the requests that it fails."""

    def __init__(self, goes_down_after: int, down_seconds: float) -> None:
        self.answers: Counter[tuple[str, int]] = Counter()
        self.failed: Counter[tuple[str, str]] = Counter()
        self._goes_down_after, self._down_seconds, self._back_at = goes_down_after, down_seconds, 0.0
        self._dice, self._lock = random.Random(1), threading.Lock()

    def __call__(self, ask: Ask) -> object:
        with self._lock:
            if time.monotonic() < self._back_at:
                self.failed[ask.protocol, "down"] += 1
                return self._dice.choice([Reply(503), _DROPPED])
            if self._dice.random() < 0.3:
                self.failed[ask.protocol, "up"] += 1
                return self._dice.choice(_FAULTS)
            self.answers[ask.prompt, ask.turn] += 1
            if self.answers.total() == self._goes_down_after:
                self._back_at = time.monotonic() + self._down_seconds
        return Call("pay", bill=f"{ask.prompt}.{ask.turn}") if ask.turn < _TURNS else ask.prompt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--down", type=int, default=120, choices=range(3601), metavar="SECONDS")
    parser.add_argument("--tasks", type=int, default=100, choices=range(1, 1001), metavar="N")
    options = parser.parse_args()
    inputs = {protocol: [f"{protocol}.{n}" for n in range(options.tasks)] for protocol in _MODELS}
    provider, is_sound = FaultyProvider(options.tasks * len(_MODELS) * _TURNS // 3, options.down), True
    with project_of(_FILES) as harness:
        harness.model.script, harness.model.strict = provider, True
        start_serving(harness)
        runs = {protocol: harness.start("clerks", inputs[protocol], model=_MODELS[protocol]) for protocol in _MODELS}
        columns = ("finished", "answers", "repeated", "failed: up", "down", "seconds")
        print(f"{'protocol':10}" + "".join(f"{column:>12}" for column in columns))
        for protocol, run_id in runs.items():
            run = harness.wait(run_id, timeout=options.down + 1800)
            answers = [count for (prompt, _), count in provider.answers.items() if prompt.startswith(protocol)]
            paid = [bill for bill in (harness.project / "paid.txt").read_text().split() if bill.startswith(protocol)]
            repeated = sum(answers) - len(answers) + len(paid) - len(set(paid))
            is_sound &= run.output == inputs[protocol] and len(paid) == options.tasks * (_TURNS - 1) and not repeated
            figures = (
                sum(task.status == "succeeded" for task in run.tasks),
                sum(answers),
                repeated,
                provider.failed[protocol, "up"],
                provider.failed[protocol, "down"],
                round((run.ended_at - run.created_at).total_seconds()),
            )
            print(f"{protocol:10}" + "".join(f"{figure:12}" for figure in figures))
    raise SystemExit(0 if is_sound else 1)


if __name__ == "__main__":
    main()
