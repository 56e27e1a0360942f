"""What `why`, `explain`, `diff` and `stats` return. New fields may be added; none is removed."""

from datetime import datetime
from typing import Literal, TypeAlias

from retinue.inspection.views import RunSummary, Usage, View
from retinue.types.status import Status
from retinue.types.values import Json

Origin: TypeAlias = Literal["tool", "input", "model", "code", "reviewer"]

HopKind: TypeAlias = Literal[
    "output", "input", "delegation", "artifact", "file", "tool", "model", "review", "definition", "code",
    "message", "memory",
]  # fmt: skip

Topic: TypeAlias = Literal[
    "input", "tool", "output", "retries", "model", "code", "person",
    "review", "limit", "budget", "pause", "worker", "work", "message", "sleep", "thread",
]  # fmt: skip

DifferenceKind: TypeAlias = Literal["definition", "model", "input", "calls", "status", "output", "error"]


class Hop(View):
    """One place that holds the value."""

    kind: HopKind
    task_id: str
    task_key: str
    """Empty for the run itself."""
    agent: str
    description: str
    """What this place is, like `result of the tool search`."""
    excerpt: str
    location: str | None = None
    """The path within structured data, like `[2].text`."""
    beside: dict[str, Json] = {}
    """The short fields next to it, which often name its file or row."""
    name: str | None = None
    """The name of the tool, model, artifact or reviewer."""
    arguments: Json = None
    attempt: int | None = None
    reasoning: str | None = None


class Trail(View):
    """The path of a value from where it entered a run to the output."""

    origin: Origin | None
    """Null if the text is nowhere in the run."""
    path: list[Hop]
    """From the output back to where the value entered the run."""
    masked: bool = False
    """The model or code that it ends at was given masked values, which may hold its source."""
    saw_images: bool = False
    """The model that it ends at was given images, which may hold its source and cannot be searched."""


class Figure(Trail):
    """A figure of the output, and where it came from."""

    text: str


class Why(Trail):
    """Where a value came from. `origin` and `path` are those of the likeliest candidate."""

    run_id: str
    text: str | None
    in_output: bool
    """Whether the output holds the text. If not, the paths start wherever else the run holds the text."""
    candidates: list[Trail]
    """Each place where it may have entered, the likeliest first."""
    more_candidates: bool
    """It stopped at the limit, and there may be more."""
    figures: int
    """With no text: how many figures the output has."""
    checked: int
    """How many of those figures were traced."""
    unsourced: list[Figure]
    """With no text: those that only a model or code came up with."""
    labels: list[str] = []
    """With no text: the output's names with digits in them, like `2024-Q1`, which do not count as figures."""
    note: str


class Finding(View):
    """One thing that `explain` points out, with what to do about it."""

    topic: Topic
    task_key: str | None
    message: str
    detail: str | None = None
    """The evidence: an excerpt, or an error's text."""
    commands: list[str] = []
    """What to run next. Words in capitals are to be filled in."""
    other_run: str | None = None
    """The id of another run, if the message names one."""
    until: datetime | None = None
    """The end of a wait. The message has it in the zone of the machine that wrote it."""


class Explanation(View):
    """What went wrong in a run, what deserves a look, and what it waits for."""

    run_id: str
    status: Status
    summary: str
    cause: Finding | None
    """The first thing that went wrong."""
    consequences: list[str]
    """Keys of tasks that failed or were cancelled because another task did. At most 100."""
    findings: list[Finding]
    """In the order to look: input, tool results, output, retries, model."""
    waiting: list[Finding]
    """What an open run waits for now."""


class Difference(View):
    """One thing in which two runs or two tasks differ."""

    what: DifferenceKind
    where: str
    """The path within structured data, like `posts[3].text`."""
    a: str | None
    """An excerpt. Null where that side has nothing."""
    b: str | None
    a_value: Json = None
    """What `a` is an excerpt of, if that is an object or a list of up to 4,000 characters as JSON."""
    b_value: Json = None


class Side(View):
    """A task as it went in one of the two runs that are compared."""

    key: str
    status: Status
    reused: bool
    seconds: float | None
    usage: Usage
    output: str | None
    """The beginning of the output."""


class TaskDiff(View):
    """A task in both runs. A side is null if that run has no such task."""

    key: str
    agent: str
    a: Side | None
    b: Side | None
    differences: list[Difference]


class Diff(View):
    """How two runs differ."""

    a: RunSummary
    b: RunSummary
    differences: list[Difference]
    """The differences of the runs themselves, as against those of their tasks."""
    first: str | None
    """The key of the task at which they first part."""
    forgotten: bool
    """One of them was forgotten, so inputs, calls and outputs are not compared."""
    same: int
    """How many tasks differ in nothing but time and cost."""
    differing: int
    tasks: list[TaskDiff]
    """A page of those that differ, in the order they ran."""


class StatsRow(View):
    """Counts runs for a team or a label, tasks for an agent or a version, and calls for a tool or a model."""

    name: str
    team: str | None = None
    version: str | None = None
    count: int
    failed: int
    ended: int = 0
    """How many have succeeded or failed. The others are open or were cancelled."""
    failure_rate: float
    """`failed` as a share of `ended`."""
    partial: int = 0
    """For runs: how many succeeded although tasks of theirs failed."""
    retried: int
    """How many needed a retry. For a tool or a model: how many calls repeated one that had failed."""
    retry_rate: float
    causes: dict[str, int]
    """Failures by type of error, the commonest first. For an agent, failed attempts."""
    p50_seconds: float | None
    p95_seconds: float | None
    """Both percentiles are of about the latest 5,000 that succeeded. For an agent, a task's longest attempt counts."""
    suggested_timeout: float | None = None
    """For an agent: twice the p95, in seconds."""
    usage: Usage
    first_at: datetime
    last_at: datetime


class Period(View):
    """The totals of the runs that were created in one stretch of time."""

    start: datetime
    runs: int
    failed_runs: int
    tasks: int
    failed_tasks: int
    retries: int
    p50_seconds: float | None
    p95_seconds: float | None
    """Both percentiles are of the period's runs that succeeded."""
    usage: Usage


class Stats(View):
    """Totals over many runs, by team, agent, version, tool and model, and over time."""

    since: datetime | None
    until: datetime | None
    teams: list[StatsRow]
    agents: list[StatsRow]
    versions: list[StatsRow]
    """Each version of each agent's definition, oldest first."""
    tools: list[StatsRow]
    models: list[StatsRow]
    group_by: str | None = None
    groups: list[StatsRow] = []
    """The runs by their value of the label `group_by`, the costliest first. Those that lack it have the name ""."""
    label_names: list[str] = []
    """The labels that these runs can be grouped by."""
    step_seconds: int
    """The length of each period of `series`."""
    series: list[Period]
