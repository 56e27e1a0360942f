"""Teams and subagents as a run freezes them. Stored in snapshots, so a new field needs a default."""

from typing import Literal

from retinue.types.options import ReviewPolicy, Strict, SubagentOptions, TeamOptions
from retinue.types.status import Effect
from retinue.types.values import Json, fingerprint

BUILT_IN_TOOLS = ("read", "glob", "grep", "fetch", "write_artifact", "list_artifacts")
FALLBACK_MARK = " | "
"""Between the models of a task."""


class SubagentSpec(SubagentOptions):
    name: str
    kind: Literal["declared", "command", "function", "agent", "tool", "review"]
    """`function` and `agent` are Python's; `tool` is a tool step; `review` is a Python team's `run.review`."""
    instructions: str = ""
    tools: list[str] = []
    """Tools of `activities/`, built-in ones, and `SERVER.PATTERN` for MCP tools."""
    output: dict[str, Json] | None = None
    """JSON Schema. None means text for a declared agent, and anything for the other kinds."""
    command: list[str] = []
    effect: Effect = "once"
    code: str = ""
    """For Python: a digest of the source and `version=`."""

    @property
    def digest(self) -> str:
        """Of what shapes its answer. A new timeout, budget or retry count leaves finished work valid."""
        return fingerprint(
            self.name, self.kind, self.instructions, self.tools, self.output, self.command, self.code, self.delegates
        )


class StepSpec(Strict):
    """Each template is JSON data whose strings may hold `${{ }}` expressions."""

    id: str
    agent: str
    """The subagent's name, or with `tool` the tool's."""
    tool: bool = False
    needs: list[str] = []
    """The steps it waits for: those it mentions, and those in `after:`."""
    when: Json = True
    for_each: Json = None
    key: Json = None
    input: Json = None
    as_text: bool = False
    """Whether `input` was written as `prompt:`."""
    on_failure: Literal["fail", "continue"] = "fail"
    review: ReviewPolicy | None = None


class TeamSpec(TeamOptions):
    name: str
    source: str = ""
    """The file, relative to the project."""
    module: str | None = None
    """For a Python team, with `function`: where the worker finds it."""
    function: str | None = None
    code: str = ""
    input: dict[str, Json] | None = None
    """JSON Schema."""
    agents: dict[str, SubagentSpec] = {}
    """Those declared in the file. Python subagents are looked up by name when a task is dispatched."""
    members: list[str] = []
    """The names of all its agents, in the file's order."""
    coordinator: str | None = None
    """It may delegate to all other members."""
    steps: list[StepSpec] = []
    """A pipeline or a coordinator is spelled out as steps too."""
    output: Json = None
    output_needs: list[str] = []
    """The steps that `output` mentions."""
