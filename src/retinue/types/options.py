"""The options that users write, the same in YAML and in Python."""

import os
import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, field_validator, model_validator

from retinue.types.errors import RetinueError
from retinue.types.labels import MAX_LABELS, label_name
from retinue.types.model_settings import ModelSettings
from retinue.types.status import Effect
from retinue.types.values import Json, fingerprint

DEFAULT_MAX_OUTAGE = 900
MAX_ROUNDS = 1000
SAMPLE_QUESTION = "Is this right? It was picked at random."
"""It is stored with each review that `sample` opens, and `calibrate` knows those reviews by it."""

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d) ?"


def seconds(value: object) -> object:
    """Converts a duration such as `90s`, `1h30m` or a `timedelta` to seconds. A number is returned as it is."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, str) and re.fullmatch(f"(?:{_PART})+", text := value.strip().lower()):
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    if isinstance(value, bool) or (isinstance(value, str) and not re.fullmatch(r"\d+(\.\d+)?", value)):
        raise ValueError(f"{value!r} is not a duration. Write it like 500ms, 90s, 2m, 4h or 7d")
    return value


Seconds = Annotated[
    float,
    Field(gt=0, le=3650 * 86400),
    BeforeValidator(seconds),
    WithJsonSchema({"type": ["string", "number"], "description": "A duration such as 500ms, 90s, 2m, 4h or 7d."}),
]

Models = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else [] if value is None else value),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]
"""A model's name, or several: fallbacks, in order."""


TEXT_AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""Lets a list of one text be written as that text."""
_OneOrMore = Annotated[
    list[str], TEXT_AS_LIST, WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}})
]


class Strict(BaseModel):
    """The base of options and specs: immutable, and an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=True)


class Backoff(Strict):
    """How long to wait before a retry: `initial` at first, then `factor` times as long each time, up to `max`."""

    initial: Seconds = 1
    factor: float = Field(default=2, ge=1, le=100)
    max: Seconds = 60

    def delay(self, failures: int) -> float:
        """Returns the seconds to wait after that many failures."""
        return min(self.initial * self.factor ** min(failures - 1, 64), max(self.max, self.initial))


class Budget(Strict):
    """The most that may be spent on model calls, in tokens, US dollars or both."""

    tokens: int | None = Field(default=None, gt=0, le=10**15)
    usd: float | None = Field(default=None, gt=0, le=10**9)

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        """Accepts the short forms: `50000`, `200k`, `$2`, `2usd` and `tokens=50000,usd=2`."""
        if isinstance(value, bool) or not isinstance(value, str | int):
            return value
        found: dict[str, float] = {}
        for part in re.split(r",(?!\d{3}\b)", re.sub(r"[\s_]", "", str(value).lower())):
            if usd := re.fullmatch(r"(?:\$|usd[=:])([\d.]+)|([\d.]+)(?:usd|\$)", part):
                found["usd"] = float(usd[1] or usd[2])
            elif tokens := re.fullmatch(r"(?:tokens[=:])?(\d+(?:\.\d+(?=[km]))?)([km]?)(?:tokens)?", part):
                found["tokens"] = round(float(tokens[1]) * {"": 1, "k": 1e3, "m": 1e6}[tokens[2]])
            else:
                raise ValueError(f"{value!r} is not a budget. Write it like 50000, 200k, 2usd or tokens=50000,usd=2")
        return found

    def is_above(self, tokens: int | None, usd: float | None) -> bool:
        """Whether it would raise one of those ceilings."""
        return any(new and old and new > old for new, old in ((self.tokens, tokens), (self.usd, usd)))


class ReviewPolicy(Strict):
    """When a person must see a task's output. With none of `below`, `when` and `sample`, always."""

    below: float | None = Field(default=None, ge=0, le=1)
    """Ask when the confidence is under this, or missing."""
    when: str | None = None
    """Ask when this `${{ }}` expression over `output`, `input` and `confidence` holds."""
    sample: float | None = Field(default=None, ge=0, le=1)
    """Ask about this share of the other outputs too, picked at random. At the deadline such an output passes."""
    deadline: Seconds | None = None
    otherwise: Literal["approve", "reject"] = "reject"
    """The decision taken at the deadline."""

    @model_validator(mode="before")
    @classmethod
    def _from_always(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lower() != "always":
            raise ValueError("write `always`, or a mapping with below, when, sample, deadline or otherwise")
        return {} if isinstance(value, str) else value

    @property
    def is_always(self) -> bool:
        """Whether it asks about every output."""
        return self.below is None and self.when is None and self.sample is None

    def question(self) -> str:
        """What a person is asked about an output for which `when` holds, or about any if there is no `when`."""
        if self.when is None:
            return "Is this right?"
        condition = " ".join(self.when.strip().removeprefix("${{").removesuffix("}}").split())
        return f"Is this right? It meets the condition: {condition}"

    def samples(self, *place: Json) -> bool:
        """Whether `sample` picks the output at that place. The draw is the same in every attempt and every rerun."""
        return bool(self.sample and int(fingerprint("sample", *place)[:13], 16) / 16**13 < self.sample)


class Repeat(Strict):
    """Makes a step a loop."""

    max: int = Field(ge=1, le=MAX_ROUNDS, strict=True)
    """The most rounds."""
    until: str | None = None
    """A `${{ }}` expression. The loop ends after the first round in which it holds."""
    on_max: Literal["continue", "fail"] = "continue"
    """What follows if `until` does not hold after the last round. With `continue`, a warning."""

    @model_validator(mode="before")
    @classmethod
    def _is_mapping(cls, value: Any) -> Any:
        if not isinstance(value, dict | cls):
            raise ValueError("write it like {max: 3}, with an `until` to end it sooner")
        return value

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.on_max == "fail" and self.until is None:
            raise ValueError("with no `until`, `on_max: fail` would always fail. Add the one or remove the other")
        return self


class SubagentOptions(Strict):
    """The options that every kind of subagent takes."""

    description: str = ""
    model: Models = []
    settings: ModelSettings = {}
    """How its model is to answer. Each of these replaces the team's of that name."""
    max_retries: int = Field(default=2, ge=0, le=100)
    max_outage: Seconds | None = None
    """How long a provider's faults may last. They then use up no retry. 15m, unless `max_retries` is set."""
    backoff: Backoff = Backoff()
    timeout: Seconds = 600
    """How long one attempt may take."""
    budget: Budget | None = None
    """What each of its tasks may spend."""
    max_turns: int = Field(default=20, ge=1, le=10_000)
    review: ReviewPolicy | None = None
    delegates: list[str] = []
    """The subagents that its model may hand work to."""
    remember: bool = False
    """In a thread, it goes on with the conversation that it had in the run before."""

    def outage_allowed(self) -> float | None:
        """The `max_outage` to store for options as their author wrote them.

        A stored definition cannot tell an explicit `max_retries: 2` from the default, so this is decided before.
        """
        return self.max_outage or (None if "max_retries" in self.model_fields_set else DEFAULT_MAX_OUTAGE)


class GatewayOptions(Strict):
    """How the gateway treats a program's tools. `true` stands for the defaults."""

    effects: dict[str, Effect] = {}
    """By a tool's name or a pattern. All other tools are `once`."""
    approval: Annotated[list[str], TEXT_AS_LIST] = []
    """Names or patterns of the tools that a person must approve."""
    resume: Literal["splice", "replay"] = "splice"
    """After a restart, `splice` skips the finished turns. `replay` has the program run their tools again."""


class Delegation(Strict):
    """Limits on the tasks that subagents start by delegating: how deeply nested, and how many."""

    max_depth: int = Field(default=5, ge=0, le=50)
    max_tasks: int = Field(default=1000, ge=0, le=100_000)


class Allow(Strict):
    """What the built-in tools may reach. Folders are relative to the project."""

    folders: list[str] = []
    hosts: list[str] = []


class McpServer(Strict):
    """An MCP server: a command to start, or a URL.

    `${NAME}` in any string is filled in from the worker's environment, so that no secret is stored with the run.
    """

    command: Annotated[list[str], TEXT_AS_LIST] = []
    args: list[str] = []
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    approval: list[str] = []
    """Names or patterns of its tools that a person must approve."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        return self


class WorkdirOptions(Strict):
    """The folder that a team's tasks work on, each in a private copy. A text stands for `from`."""

    model_config = ConfigDict(validate_by_name=True)

    source: str = Field(alias="from", min_length=1)
    """A folder, relative to the project, or a ${{ }} expression over `input` that gives one."""
    setup: str | None = None
    """A shell command that builds what is ignored, such as .venv. It runs in each new copy."""
    network: bool | Literal["setup"] = False
    """With `true`, commands have the network and are `once` tools. With `setup`, only that command has it."""
    ignore: _OneOrMore = []
    """Patterns as in .gitignore, and besides it, for what is neither copied nor recorded."""
    mounts: _OneOrMore = []
    """Folders of the worker that commands may read, such as a toolchain. Their `bin` is put on the PATH."""
    env: dict[str, str] = {}
    """Variables for commands. `${NAME}` is filled in from the worker's environment."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"from": os.fspath(value)} if isinstance(value, str | os.PathLike) else value

    @classmethod
    def on(cls, folder: str | None, options: "WorkdirOptions | None") -> "WorkdirOptions | None":
        """A team's options, for the folder that a run names in place of theirs, if it names one."""
        if folder is None:
            return options
        return options.model_copy(update={"source": folder}) if options else cls.model_validate(folder)


KeyScope = Literal["run", "project"]


class EffectKeyOption(Strict):
    """Says which act a call of a `once` tool is. A later call with the same key gets the recorded result."""

    key: str
    """Text with `${{ }}` expressions over `args`, the call's arguments, and `input`, that of its task."""
    scope: KeyScope = "run"
    """Where the key holds: in a run with its reruns and forks, or in the whole project."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"key": value}

    @model_validator(mode="after")
    def _has_expression(self) -> Self:
        if "${{" not in self.key:
            raise ValueError("a key with no expression would make all calls one. Write it like ${{ args.number }}")
        return self


class TeamOptions(Strict):
    """The options that team files and `@team` both take."""

    description: str = ""
    model: Models = []
    settings: ModelSettings = {}
    """How the models of its subagents are to answer."""
    concurrency: int = Field(default=8, ge=1, le=500)
    budget: Budget | None = None
    delegation: Delegation = Delegation()
    allow: Allow = Allow()
    workdir: WorkdirOptions | None = None
    mcp: dict[str, McpServer] = {}
    effect_keys: dict[str, EffectKeyOption] = {}
    """By the name of a tool or a command, or by a pattern such as `crm.create_*`."""
    labels: dict[str, str | bool | int | float] = Field(default={}, max_length=MAX_LABELS)
    """The labels of each run, which may hold ${{ }} expressions over `input`. Those of a sub-team have no effect."""

    @field_validator("labels")
    @classmethod
    def _have_label_names(cls, labels: dict[str, Any]) -> dict[str, Any]:
        try:
            return {label_name(name): value for name, value in labels.items()}
        except RetinueError as error:
            raise ValueError(str(error).removesuffix(".")) from None
