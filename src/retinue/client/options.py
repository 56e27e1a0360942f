"""The keyword options that start a run, whether by `start`, `rerun`, `fork` or a schedule.

An option that is stored with the run needs only a key here and a field of the same name in `RunOptions`. The command
line (`cli/options.py`) and the console (`console/api/actions.py`) pass theirs on by name too.
"""

import os
from collections.abc import Mapping
from typing import Any, TypedDict

from pydantic import ValidationError

from retinue.types.errors import RetinueError, field_errors
from retinue.types.labels import checked_labels
from retinue.types.messages import RunOptions
from retinue.types.options import Budget
from retinue.types.values import Json, to_json

BudgetLike = str | int | Mapping[str, float]


class StartOptions(TypedDict, total=False):
    """The options of every way to start a run."""

    id: str | None
    """The run's id. By default the team's name, the time and a random suffix."""
    model: str | None
    """The model for all subagents. A rerun or a fork keeps it, until one is given `"default"`."""
    models: Mapping[str, str]
    """The models for single subagents, by subagent."""
    budget: BudgetLike | None
    """Tokens, `"2usd"`, or `{"tokens": 50000, "usd": 2}`."""
    files: Mapping[str, bytes]
    """Artifacts that the run starts with."""
    thread: str | None
    """The run follows the earlier ones of this name, and sees the last good output. Not for a rerun or a fork."""
    workdir: str | os.PathLike[str] | None
    """The folder to work on, in place of the team's `workdir`. A relative path starts at the project."""
    labels: Mapping[str, str]
    """Such as `{"customer": "acme"}`. A rerun and a fork keep those of their run, and an empty value takes one away."""
    by: str | None
    """Who starts it, for the record. By default your user name."""
    stream: bool
    """Says that `stream` is about to read the run, so that even its first model call is passed on as it is written."""


class RerunOptions(StartOptions, total=False):
    """The options of a rerun or a fork."""

    latest: bool
    """Takes the team file and the default model as they are now, and redoes what they or new code would change."""
    key: str | None
    """Runs only this task and what follows from it. Other failures stay. A task that succeeded is done afresh."""
    refresh: bool
    """Does `read` tools again, and whatever depends on a result that has changed."""
    trust: bool
    """Lets an imported run start the commands and MCP servers of its file, where `trust_imports` is false."""
    outputs: Mapping[str, Json]
    """Outputs to put in the place of those of tasks, by task key."""
    instructions: Mapping[str, str]
    """New instructions, by declared agent."""
    from_masked: bool
    """The input, `outputs` and `instructions` are edits of masked text, whose untouched values are to be restored."""


def parse_budget(given: BudgetLike | None) -> Budget | None:
    """Reads a budget in any of its forms, or raises `RetinueError`."""
    try:
        return None if given is None else Budget.model_validate(given)
    except ValidationError as error:
        raise RetinueError(f"The budget is not valid: {field_errors(error).removeprefix('the value: ')}") from None


def stored_options(options: Mapping[str, Any]) -> RunOptions:
    """Those of the options that are stored with the run."""
    same_name = options.keys() & RerunOptions.__optional_keys__ & RunOptions.model_fields.keys()
    converted = {
        "agent_models": dict(options.get("models", {})),
        "outputs": to_json(options.get("outputs", {})),
        "workdir": os.fspath(folder) if (folder := options.get("workdir")) else None,
        "labels": checked_labels(options.get("labels", {})),
        "budget": parse_budget(options.get("budget")),
    }
    return RunOptions(**{name: options[name] for name in same_name} | converted)
