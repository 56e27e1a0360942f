"""Teams and subagents as a run stores them. Old runs are read back, so a new field needs a default."""

from collections.abc import Iterator, Sequence
from typing import Literal

from retinue.types.model_settings import shaping_answers
from retinue.types.options import GatewayOptions, Repeat, ReviewPolicy, Strict, SubagentOptions, TeamOptions
from retinue.types.status import Effect
from retinue.types.values import Json, fingerprint

BUILT_IN_TOOLS = ("read", "glob", "grep", "fetch", "write_artifact", "list_artifacts")
WAITING_TOOLS = ("receive", "ask_person")
"""Built-in tools too, which an agent has only if it names them."""
WORKDIR_TOOLS = ("write", "edit", "multi_edit", "bash")
"""The built-in tools that only a team with a `workdir` has."""
FILE_TOOLS = ("read", "glob", "grep", *WORKDIR_TOOLS)
ALL_BUILT_IN_TOOLS = (*BUILT_IN_TOOLS, *WAITING_TOOLS, *WORKDIR_TOOLS)
FALLBACK_MARK = " | "
"""Separates a task's model from its fallbacks, where they are stored as one string."""

SubagentKind = Literal[
    "declared", "command", "gateway", "function", "agent", "tool", "review", "wait", "sleep", "team", "group", "loop",
    "scorer",
]  # fmt: skip
"""`function` and `agent` are Python's; `tool` is a tool step; `review` is a Python team's `run.review`.

`scorer` is a function that scores the outputs of an eval.
"""
AGENT_KINDS = ("declared", "agent")
"""Retinue runs the loop of these, with a model that it chooses."""
MODEL_LED_KINDS = (*AGENT_KINDS, "gateway")
"""A model decides what these do."""
MODEL_KINDS = (*AGENT_KINDS, "function")
"""These can call a model, and can act on a reviewer's feedback."""
GROUP_KINDS = ("team", "group", "loop")
"""These have no activity. Their body is workflow code, which runs the tasks below them."""

MAX_NESTING = 10
"""How many sub-teams, groups and loops may be within one another."""


class SubagentSpec(SubagentOptions):
    """The complete definition of a subagent, whether it came from YAML, an agent file or Python."""

    name: str
    kind: SubagentKind
    instructions: str = ""
    tools: list[str] = []
    """Tools of `activities/`, built-in ones, and `SERVER.PATTERN` for MCP tools."""
    output: dict[str, Json] | None = None
    """JSON Schema. None means text for a declared agent, and anything for the other kinds."""
    command: list[str] = []
    gateway: GatewayOptions | None = None
    allowed_commands: list[str] = []
    """If there are any, `bash` runs only the commands that fit one of these patterns."""
    effect: Effect = "once"
    code: str = ""
    """For a Python subagent, a digest of its source and its `version=`. For a group or a team, one of its body."""
    team: str = ""
    """The sub-team that its task works for. Empty for the run's own team."""

    @property
    def digest(self) -> str:
        """A digest of the fields that shape the subagent's answer. It is part of each task's identity.

        Timeouts, budgets and retries are left out, so that changing them does not stop finished tasks being reused.
        """
        parts = [self.name, self.kind, self.instructions, self.tools, self.output, self.command, self.code]
        if_set = [shaping_answers(self.settings), self.remember and "remember", self.allowed_commands]
        return fingerprint(*parts, self.delegates, *filter(None, if_set))

    @property
    def can_use_files(self) -> bool:
        """Whether it gets a working directory, in a team that has one."""
        if self.kind == "declared":
            return bool(self.delegates or set(self.tools) & set(FILE_TOOLS))
        return self.name in FILE_TOOLS if self.kind == "tool" else self.kind in (*MODEL_KINDS, "command", "gateway")


class StepSpec(Strict):
    """One step of a team file.

    `when`, `for_each`, `key` and `input` are templates: JSON data whose strings may hold `${{ }}` expressions.
    """

    id: str
    agent: str
    """The name of the subagent to run, or with `tool` or `team` of that. A group has its own id here."""
    tool: bool = False
    waits: Literal["wait", "sleep"] | None = None
    """Set for a step that only waits. Its `input` then has the fields of a `MessageWait` or a `Sleep`."""
    team: bool = False
    needs: list[str] = []
    """The steps beside it that it waits for: those it mentions, and those in `after:`."""
    outer_needs: list[str] = []
    """Those that it needs from outside its group. The group waits for them."""
    when: Json = True
    for_each: Json = None
    key: Json = None
    input: Json = None
    as_text: bool = False
    """Whether `input` was written as `prompt:`."""
    attach: Json = None
    """A template for the files that the subagent gets with its input."""
    on_failure: Literal["fail", "continue"] = "fail"
    review: ReviewPolicy | None = None
    steps: "list[StepSpec]" = []
    """With these it is a group, and with `repeat` too a loop."""
    repeat: Repeat | None = None
    output: Json = None
    output_needs: list[str] = []
    """Those of its own steps that `output` and `repeat` mention."""

    @property
    def runs_subagent(self) -> bool:
        """Whether it was written with `agent`."""
        return not (self.tool or self.team or self.steps or self.waits)


def all_steps(steps: Sequence[StepSpec]) -> Iterator[StepSpec]:
    """Yields the steps, each followed by those within it."""
    for step in steps:
        yield step
        yield from all_steps(step.steps)


class TeamSpec(TeamOptions):
    """The complete definition of a team, whether it came from a team file or from Python."""

    name: str
    source: str = ""
    """The file, relative to the project."""
    is_wrapped: bool = False
    """Whether it is the one command of `retinue wrap`, and has no file."""
    module: str | None = None
    """With `function`, where a worker finds a Python team."""
    function: str | None = None
    code: str = ""
    """For a Python team, a digest of its source."""
    input: dict[str, Json] | None = None
    """The JSON Schema of a run's input."""
    agents: dict[str, SubagentSpec] = {}
    """The subagents that the file declares. Python subagents are looked up by name when a task is created."""
    members: list[str] = []
    """The names of all its agents, in the file's order."""
    coordinator: str | None = None
    """The agent that gets the input, and may delegate to all other members."""
    steps: list[StepSpec] = []
    """A file that lists only agents, or names a coordinator, is converted to steps too."""
    output: Json = None
    output_needs: list[str] = []
    """The steps that `output` mentions."""
    teams: "dict[str, TeamSpec]" = {}
    """Every team that it may call, directly or through others, by name. They are frozen with it."""
    is_called: bool = False
    """Whether it is one of another's `teams`."""
    evaluation: str | None = None
    """If it is the team of an eval, the snapshot of that eval's `EvalPlan`."""

    @property
    def has_groups(self) -> bool:
        """Whether a run of it may have sub-teams, groups or loops."""
        return bool(self.teams) or any(step.steps for step in self.steps)

    def sub_team(self, name: str) -> "TeamSpec":
        """One of its `teams`, able to call the others. For any other name, such as "", the team itself."""
        return self.teams[name].model_copy(update={"teams": self.teams}) if name in self.teams else self

    def group_at(self, ids: Sequence[str]) -> StepSpec | None:
        """The group that those ids lead to, from the outermost on. None if there are no ids."""
        group = None
        for step_id in ids:
            group = next(step for step in (group or self).steps if step.id == step_id)
        return group


WRAP_QUEUE_PREFIX = "retinue-wrap-"


def wrap_queue(run_id: str) -> str:
    """The task queue of a wrapped command's run. Only the process that wraps it polls there."""
    return WRAP_QUEUE_PREFIX + fingerprint(run_id)[:20]
