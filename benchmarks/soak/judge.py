"""Judges a soak by what the model servers and the tools saw, not by what Retinue says of itself."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_TO_RECORD = 2
"""Seconds for which a call still counts as in flight after its answer, if Postgres is there to take it."""
_TO_RECONNECT = 10
"""Seconds that a Temporal client may take to find its server again."""


@dataclass
class Made:
    """One request to a model, or one call of a tool."""

    subject: str
    """The order, or the part of it, that one subagent works on."""
    step: str
    pid: int
    began: float
    ended: float = math.inf
    spoiled: str | None = None
    """The provider's fault, if it was answered with one."""
    result: str | None = None
    """Of a tool, once it has acted."""


@dataclass
class Fault:
    kind: str
    pid: int | None
    began: float
    ended: float = math.inf


def read_tool_log(project: Path) -> list[Made]:
    made: list[Made] = []
    latest: dict[tuple[str, str, int], Made] = {}
    path = project / "tools.log"
    for line in map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else ()):
        whose = (line["name"], line["tool"], line["pid"])
        if line["stage"] == "began":
            made.append(Made(*whose, line["time"]))
            latest[whose] = made[-1]
        elif line["stage"] == "acted":
            if latest[whose].result:  # two calls overlapped in one process
                made.append(Made(*whose, line["time"], result=line["result"]))
            latest[whose].result = line["result"]
        else:
            latest[whose].ended = line["time"]
    return made


def right_output(order: str) -> str:
    return f"mailed(paid(price({order}/a)) + paid(price({order}/b)))"


def effects_not_made_once(orders: list[str], calls: list[Made]) -> Iterator[str]:
    acted = Counter((call.step, call.subject) for call in calls if call.result and call.step != "price")
    due = Counter(effect for o in orders for effect in (("mail", o), ("pay", f"{o}/a"), ("pay", f"{o}/b")))
    for effect in sorted(acted | due):
        if acted[effect] != due[effect]:
            yield f"{effect[0]} acted {acted[effect]} times for {effect[1]}"


def repeats(calls: list[Made]) -> list[list[Made]]:
    same = defaultdict(list)
    for call in calls:
        same[call.subject, call.step].append(call)
    return [tries for tries in same.values() if len(tries) > 1]


def needless_repeats(calls: list[Made], faults: list[Fault]) -> Iterator[str]:
    """Of the tries at one call, all but one must have been struck by a fault."""
    for tries in repeats(calls):
        if sum(not _was_struck(call, calls, faults) for call in tries) > 1:
            yield f"{tries[0].step} of {tries[0].subject} was repeated with no fault to blame: {tries}"


def _was_struck(call: Made, calls: list[Made], faults: list[Fault]) -> bool:
    """SIGTERM is no excuse, and neither is anything that happens to Postgres alone."""
    if call.spoiled:
        return True
    recorded_by = call.ended + _TO_RECORD
    for fault in sorted(faults, key=lambda fault: fault.began):
        # A frozen worker may hold a run's lock.
        if fault.kind.startswith(("postgres", "freeze")) and fault.began <= recorded_by:
            recorded_by = max(recorded_by, fault.ended + _TO_RECORD)
    # Whatever the clock says, a call is on record once its worker has gone on to the subagent's next.
    own = (other for other in calls if (other.subject, other.pid) == (call.subject, call.pid))
    recorded_by = min([recorded_by, *(other.began for other in own if other.began > call.began)])
    for fault in faults:
        if fault.kind in ("kill", "freeze") and fault.pid == call.pid:
            lasts_until = fault.ended + _TO_RECORD
        elif fault.kind in ("temporal restart", "temporal crash"):  # without heartbeats, Temporal lets attempts go
            lasts_until = fault.ended + _TO_RECONNECT
        else:
            continue
        if fault.began <= recorded_by and call.began <= lasts_until:
            return True
    return False
