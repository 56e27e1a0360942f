"""Judges a soak by what the model servers and the tools saw, not by what Retinue says of itself."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HINT = "Mind the gap."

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
    """Of its worker."""
    began: float
    ended: float = math.inf
    spoiled: str | None = None
    """The provider's fault, if it was answered with one."""
    result: str | None = None
    """Of a tool, once it has acted."""
    is_redone: bool = False
    """Whether it came after its task was marked wrong, and so may repeat a call from before that."""


@dataclass
class Fault:
    kind: str
    pid: int | None
    began: float
    ended: float = math.inf
    order: str | None = None
    """The one that was cancelled."""
    is_part: bool = False
    """Whether it counts only as part of another fault, as one kill does in a kill of all."""


def read_tool_log(project: Path, last_bytes: int = 0) -> list[Made]:
    made: list[Made] = []
    latest: dict[tuple[str, str, int], Made] = {}
    path = project / "tools.log"
    lines = path.read_text()[-last_bytes:].split("\n")[bool(last_bytes) : -1] if path.exists() else []
    for line in map(json.loads, lines):
        whose = (line["name"], line["tool"], line["pid"])
        if line["stage"] == "began" or whose not in latest:
            made.append(Made(*whose, line["time"]))
            latest[whose] = made[-1]
        elif line["stage"] == "acted":
            if latest[whose].result:  # two calls overlapped in one process
                made.append(Made(*whose, line["time"], result=line["result"]))
            latest[whose].result = line["result"]
        else:
            latest[whose].ended = line["time"]
    return made


def right_output(order: str, team: str) -> str:
    paid = f"paid(price({order}/a)) + paid(price({order}/b))"
    text = {"books": "a1.a2.b1.b2.", "talks": f"{paid}!!! heard with 1 hint, early and once"}.get(team, paid)
    return f"mailed({text})"


def effects_not_made_once(teams: dict[str, str], calls: list[Made]) -> Iterator[str]:
    acted = Counter((call.step, call.subject) for call in calls if call.result and call.step != "price")
    due = Counter(("mail", order) for order in teams)
    due.update(("pay", f"{order}/{part}") for order, team in teams.items() if team != "books" for part in "ab")
    for effect in sorted(acted | due):
        if acted[effect] != due[effect]:
            yield f"{effect[0]} acted {acted[effect]} times for {effect[1]}"


def repeats(calls: list[Made]) -> list[list[Made]]:
    same = defaultdict(list)
    for call in calls:
        same[call.subject, call.step, call.is_redone].append(call)
    return [tries for tries in same.values() if len(tries) > 1]


def needless_repeats(calls: list[Made], faults: list[Fault]) -> Iterator[str]:
    """Of the tries at one call, all but one must have been struck by a fault."""
    for tries in repeats(calls):
        if sum(not _was_struck(call, calls, faults) for call in tries) > 1:
            yield f"{tries[0].step} of {tries[0].subject} was repeated with no fault to blame: {tries}"


def _was_struck(call: Made, calls: list[Made], faults: list[Fault]) -> bool:
    """SIGTERM is no excuse, nor is a full disk, nor anything that happens to Postgres alone."""
    if call.spoiled:
        return True
    recorded_by = call.ended + _TO_RECORD
    for fault in sorted(faults, key=lambda fault: fault.began):
        # A worker that is away may hold a run's lock.
        if fault.kind.startswith(("postgres", "freeze", "cut off")) and fault.began <= recorded_by:
            to_notice = _TO_RECONNECT if fault.kind in ("postgres unplugged", "cut off") else _TO_RECORD
            recorded_by = max(recorded_by, fault.ended + to_notice)
    # Whatever the clock says, a call is on record once its worker has gone on to the subagent's next.
    own = (other for other in calls if (other.subject, other.pid) == (call.subject, call.pid))
    recorded_by = min([recorded_by, *(other.began for other in own if other.began > call.began)])
    for fault in faults:
        is_its_own = fault.pid in (None, call.pid) and fault.order in (None, call.subject.partition("/")[0])
        lasts_until = fault.ended + (_TO_RECONNECT if fault.kind.startswith("temporal") else _TO_RECORD)
        overlaps = fault.began <= recorded_by and call.began <= lasts_until
        if ends_attempts(fault) and is_its_own and overlaps and not _went_on_superseded(call, calls, fault):
            return True
    return False


def ends_attempts(fault: Fault) -> bool:
    """Temporal lets attempts go when their heartbeats fail to reach it, too."""
    temporal_is_away = fault.kind.startswith("temporal") and fault.kind != "temporal drop"
    return temporal_is_away or fault.kind in ("kill", "freeze", "cut off", "cancel")


def _went_on_superseded(call: Made, calls: list[Made], fault: Fault) -> bool:
    """A worker that wakes after another has taken its task may make the call that it was cleared for, and no more."""
    same = [other for other in calls if other.subject == call.subject and other.began > fault.began]
    was_taken = any(other.pid != call.pid and other.began < fault.ended for other in same)
    is_further = any(other.pid == call.pid and other.began < call.began for other in same)
    return fault.kind == "freeze" and was_taken and is_further
