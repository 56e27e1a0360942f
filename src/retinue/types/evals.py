"""An eval as it is stored: its candidates, its scorers and its cases. A value of a case is a snapshot's digest."""

import re
from collections import defaultdict
from functools import cached_property
from typing import Literal

from retinue.types.messages import RunOptions
from retinue.types.options import Strict
from retinue.types.specs import TeamSpec
from retinue.types.status import CallKind
from retinue.types.values import Json

TRIAL_STEP, SCORE_STEP = "case", "score"
REMEMBERED = "remembered"
"""The key of the journal entry with the conversation that an agent in a thread began with."""


def same_value(a: Json, b: Json) -> bool:
    """Equality of JSON values: the order of keys does not count, 1 equals 1.0, and true is no number."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_value(a[name], b[name]) for name in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_value, a, b))
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def key_within(key: str, top: str) -> str:
    """A task's key below the task `top`, without the mark that a masked key gets from its task's identity."""
    return re.sub(r"~[0-9a-f]{6}(?=/|$)", "", key.removeprefix(top)).removeprefix("/")


class RecordedCall(Strict):
    """A finished call of the recorded task, or of one below it."""

    task: str = ""
    """As `key_within` gives it."""
    kind: CallKind = "tool"
    position: str = ""
    name: str
    request_hash: str
    arguments: str | None = None
    result: str
    format: str = "json"


class RecordedReview(Strict):
    """A decided review of a task's output."""

    subject: str
    answer: str


class RecordedArtifact(Strict):
    """An artifact that was there before the case began."""

    content: str
    format: str = "bytes"
    version: int = 1
    was_read: bool = True


class Recording(Strict):
    """What the world gave a case, and gives each trial of it again."""

    calls: list[RecordedCall] = []
    artifacts: dict[str, RecordedArtifact] = {}
    reviews: dict[str, list[RecordedReview]] = {}
    """By task, in order. Only a replay has them."""

    @cached_property
    def by_request(self) -> dict[str, list[RecordedCall]]:
        """The tool calls, by what they asked."""
        found = defaultdict(list)
        for call in self.calls:
            if call.kind == "tool":
                found[call.request_hash].append(call)
        return dict(found)

    @cached_property
    def by_task(self) -> dict[str, dict[str, RecordedCall]]:
        """All other calls, by task and key."""
        found: dict[str, dict[str, RecordedCall]] = defaultdict(dict)
        for call in self.calls:
            if call.kind != "tool":
                found[call.task][call.position] = call
        return dict(found)


class Baseline(Strict):
    """What the recorded task gave before any reviewer's feedback, and what that took."""

    output: str | None = None
    """None if it failed."""
    tokens: int | None = None
    usd: float | None = None
    seconds: float | None = None
    input_tokens: int = 0


class Case(Strict):
    """An input, with what is known about its output."""

    name: str
    input: str
    expected: str | None = None
    avoid: list[str] = []
    baseline: Baseline | None = None
    recording: str | None = None
    source: str | None = None
    files: str | None = None
    """The version that it starts from, if that is not `source`."""
    run: dict[str, Json] = {}
    """The `id`, `started_at` and `labels` of the run that it comes from."""
    key: str | None = None
    """The task that it comes from."""
    previous: str | None = None

    @property
    def recorded_output(self) -> str | None:
        """The baseline's output, if there is one."""
        return self.baseline.output if self.baseline else None

    @property
    def label(self) -> str:
        """What people have said of it: an `expected` output, only one to `avoid`, or `neither`."""
        return "expected" if self.expected else "avoid" if self.avoid else "neither"


class Candidate(Strict):
    """A team, with the models that it is to run on."""

    name: str
    team: TeamSpec
    options: RunOptions
    sandbox_only: bool = False
    """Whether the team's `workdir` is only there to confine its programs, so that no other subagent gets one."""


class Scorer(Strict):
    """One way to tell whether an output is good."""

    name: str
    kind: Literal["equals", "field", "check", "function", "judge"]
    text: str = ""
    """The field's path, the expression, or `FILE:NAME`."""

    @property
    def is_task(self) -> bool:
        """Whether it runs as a task, because it may be slow, cost money or answer otherwise the next time."""
        return self.kind in ("function", "judge")


class EvalPlan(Strict):
    """All that is frozen when an eval starts."""

    team: str
    agent: str | None
    """None if the cases are whole runs."""
    candidates: list[Candidate]
    scorers: list[Scorer]
    pages: list[str]
    """Snapshots, each of a list of cases. One page is in memory at a time."""
    page_size: int
    cases: int
    repeat: int = 1
    compares_with_record: bool = False
    """Whether the baseline is the recorded output. If not, it is the first candidate."""
    live_reads: bool = False
    is_replay: bool = False
    """Whether models and reviewers are answered from the record too, and no tool runs at all."""
    notes: list[str] = []
