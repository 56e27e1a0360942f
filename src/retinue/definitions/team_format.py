"""A team file as its author writes it. `team_file` turns it into a `TeamSpec`."""

import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SkipValidation, WithJsonSchema, model_validator

from retinue.types.model_settings import settings_json_schema
from retinue.types.options import (
    TEXT_AS_LIST,
    GatewayOptions,
    Repeat,
    ReviewPolicy,
    Strict,
    SubagentOptions,
    TeamOptions,
)
from retinue.types.status import Effect
from retinue.types.values import Json

MAX_NAME = 100


def validate_name(name: str) -> str:
    """Returns the name of a team or an agent, or raises `ValueError` if it cannot be one.

    A team's name becomes a Temporal workflow type. A subagent's becomes an activity type and a part of task keys.
    """
    if not 0 < len(name) <= MAX_NAME or not name.isprintable() or " " in name or "/" in name:
        raise ValueError(f"{name[:MAX_NAME]!r} cannot be a name. Use 1 to {MAX_NAME} characters, with no space or /")
    if name.startswith(("retinue.", "__temporal")):
        raise ValueError(f"{name!r} cannot be a name: `retinue.` and `__temporal` are reserved beginnings")
    return name


def _identifier(name: str) -> str:
    if not name.isidentifier() or len(name) > MAX_NAME:
        raise ValueError(f"{name[:MAX_NAME]!r} cannot follow `steps.`. Use letters, digits and _, like first_draft")
    return name


def _split(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


Name = Annotated[str, AfterValidator(validate_name)]
_TEXT_OR_LIST = WithJsonSchema({"type": ["string", "array"], "items": {"type": ["string", "number", "boolean"]}})
_OneOrMore = Annotated[list[str], TEXT_AS_LIST, _TEXT_OR_LIST]
_Duration = Annotated[Json, WithJsonSchema({"type": ["string", "number"]})]
"""A duration, or an expression that gives one."""


def _switch(value: Any) -> Any:
    return {} if value is True else None if value is False else value


class AgentEntry(SubagentOptions):
    """A subagent that belongs to this team alone: a model with instructions, or a program."""

    name: Name
    instructions: str = ""
    """Literal text, never a template."""
    tools: list[str] = Field(default=[])
    """Tools of activities/, built-in ones, and SERVER.PATTERN for those of an MCP server."""
    output: dict[str, Json] | None = None
    """A JSON Schema. Without it, text."""
    command: Annotated[list[str], BeforeValidator(_split), _TEXT_OR_LIST] = Field(default=[])
    """A program and its arguments, run with no shell. Input goes to stdin, and output comes from stdout."""
    gateway: Annotated[GatewayOptions | None, BeforeValidator(_switch)] = None
    """Journals the command's own model and tool calls, so that it resumes after a crash."""
    effect: Effect = "once"
    """Whether the command may run again after an interruption: `once` asks a person first."""


class StepEntry(Strict):
    """One step: a call of a subagent, a tool or a team, or a group of steps, made once or for each item of a list."""

    id: Annotated[str, AfterValidator(_identifier)]
    agent: str | None = None
    """The subagent that does it."""
    tool: str | None = None
    """In place of `agent`: one tool call, with no model."""
    wait: str | None = None
    """In place of `agent`: waits for a message of this name, and gives its value."""
    deadline: _Duration = None
    """The longest that `wait` waits."""
    otherwise: Json = None
    """What `wait` gives at its deadline. Without it, the task fails then."""
    message_schema: dict[str, Json] | None = Field(default=None, alias="schema")
    """A JSON Schema that the message of `wait` must fit."""
    sleep: _Duration = None
    """In place of `agent`: lets this long pass."""
    team: str | None = None
    """In place of `agent`: another team of the project, whose tasks become part of this run."""
    steps: "list[StepEntry] | None" = Field(default=None, min_length=1)
    """In place of `agent`: a group of steps. With `for_each`, each item goes through them at its own pace."""
    repeat: Repeat | None = None
    """Makes the step a loop."""
    output: Json = None
    """A group's output, which may hold ${{ }} expressions. Without it, its last step's."""
    prompt: str | None = None
    """Text for the subagent, which may hold ${{ }} expressions."""
    input: Json = None
    """In place of `prompt`: any value. With neither, the run's input, or the item of a `for_each`."""
    attach: Json = None
    """A file or a list of files that the agent's model gets with the prompt: images, PDFs, .xlsx, .docx or text."""
    for_each: Json = None
    """A list, or an expression that gives one. The step has one task an item."""
    key: Json = None
    """The label of each item's task. Without it, the index."""
    when: Json = True
    """An expression. If it does not hold, the step is skipped and gives null."""
    after: _OneOrMore = Field(default=[])
    """Steps to wait for, besides those that its expressions mention."""
    on_failure: Literal["fail", "continue"] = "fail"
    """With `continue`, a failed or rejected task gives null."""
    review: ReviewPolicy | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(kind is not None for kind in (self.agent, self.tool, self.team, self.steps, self.wait, self.sleep)) != 1:
            raise ValueError(f"give '{self.id}' either `agent` or `tool`, or else `team`, `steps`, `wait` or `sleep`")
        if self.steps and (given := self.model_fields_set & {"prompt", "input"}):
            raise ValueError(f"a group takes no `{min(given)}`. The steps in '{self.id}' see all that it sees")
        if (self.steps or self.team) and self.attach is not None:
            raise ValueError(f"`attach` is for an agent. Put it on a step within '{self.id}'")
        if self.output is not None and not self.steps:
            raise ValueError(f"`output` is for a group, and '{self.id}' has no `steps`. A schema goes on the agent")
        if (self.steps or self.team) and self.review and self.review.below is not None:
            raise ValueError(f"'{self.id}' has no confidence of its own. Put `below` on a step within it")
        if self.prompt is not None and "input" in self.model_fields_set:
            raise ValueError(f"give '{self.id}' either `prompt` or `input`, not both")
        if self.prompt is not None and self.tool:
            raise ValueError(f"a tool takes no `prompt`. Give '{self.id}' the tool's arguments as `input`")
        if self.attach is not None and self.agent is None:
            raise ValueError(f"`attach` gives files to an `agent`. Pass them in the `input` of '{self.id}'")
        if self.key is not None and self.for_each is None:
            raise ValueError(f"`key` labels the items of a `for_each`, and '{self.id}' has none. Remove it")
        if self.for_each is None and "for_each" in self.model_fields_set:
            raise ValueError(f"the `for_each` of '{self.id}' is empty. Give it a list or an expression")
        return self


class TeamFile(TeamOptions):
    """A Retinue team."""

    name: Name | None = None
    """Without it, the file's name."""
    input: dict[str, Json] | None = None
    """A JSON Schema for the run's input."""
    # Validated one by one, since pydantic would report each mistake once for each member of the union.
    agents: list[SkipValidation[str | AgentEntry]] = Field(default=[])
    """Each is declared here, or is the path of an agent file, or the name of a Python subagent."""
    coordinator: str | None = None
    """In place of `steps`: the agent that gets the input, and may delegate to all the others.

    `orchestrator` need not be declared.
    """
    steps: list[StepEntry] = Field(default=[])
    """Without them or a coordinator, the agents run in order."""
    output: Json = None
    """The run's output, which may hold ${{ }} expressions. Without it, the last step's."""
    state_store: Json = None
    """Has no effect: the record is always on, in Postgres."""
    audit: Json = None
    """Has no effect: the record is always on, in Postgres."""


def team_json_schema() -> dict[str, Any]:
    """Returns the JSON Schema of a team file, for editors.

    `python -m retinue.definitions.team_format > docs/team.schema.json` publishes it.
    """
    schema = TeamFile.model_json_schema()
    shapes = schema["$defs"]
    # The short forms that the models' own validators accept.
    shapes["ReviewPolicy"] = {"anyOf": [{"const": "always"}, shapes["ReviewPolicy"]]}
    shapes["Budget"] = {"anyOf": [{"type": ["string", "integer"]}, shapes["Budget"]]}
    shapes["EffectKeyOption"] = {"anyOf": [{"type": "string"}, shapes["EffectKeyOption"]]}
    shapes["WorkdirOptions"] = {"anyOf": [{"type": "string"}, shapes["WorkdirOptions"]]}
    shapes["GatewayOptions"]["properties"]["approval"]["type"] = ["string", "array"]
    shapes["GatewayOptions"] = {"anyOf": [{"type": "boolean"}, shapes["GatewayOptions"]]}
    shapes["ModelSettings"] = settings_json_schema()
    for owner in (schema, shapes["AgentEntry"]):
        owner["properties"]["settings"]["$ref"] = "#/$defs/ModelSettings"
    schema["properties"]["team"] = {"$ref": "#", "description": "All other keys may stand under this one."}
    server = shapes["McpServer"]["properties"]
    server["command"]["type"] = ["string", "array"]
    scalar = {"type": ["string", "number", "boolean"]}
    server["command"]["items"] = server["args"]["items"] = server["env"]["additionalProperties"] = scalar
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "Retinue team"}


if __name__ == "__main__":
    import json

    print(json.dumps(team_json_schema(), indent=2))
