"""Durable, accountable teams of LLM subagents, on Temporal and Postgres."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retinue.client import Client
    from retinue.execution.task import Task
    from retinue.model.errors import RetinueError, TaskFailed, ToolError
    from retinue.orchestration.run import Run
    from retinue.serving.plugin import Plugin
    from retinue.settings import temporal_options
    from retinue.teams.python_teams import team
    from retinue.teams.subagents import subagent
    from retinue.teams.tools import idempotency_key, tool

__all__ = [
    "Client", "Plugin", "RetinueError", "Run", "Task", "TaskFailed", "ToolError",
    "idempotency_key", "subagent", "team", "temporal_options", "tool",
]  # fmt: skip

# Imported on first use: Temporal's sandbox runs this file for every workflow, and `retinue --help` should be quick.
_HOMES = {
    "Client": "client",
    "Plugin": "serving.plugin",
    "RetinueError": "model.errors",
    "Run": "orchestration.run",
    "Task": "execution.task",
    "TaskFailed": "model.errors",
    "ToolError": "model.errors",
    "idempotency_key": "teams.tools",
    "subagent": "teams.subagents",
    "team": "teams.python_teams",
    "temporal_options": "settings",
    "tool": "teams.tools",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'retinue' has no attribute {name!r}")
        return getattr(import_module(f"retinue.{_HOMES[name]}"), name)
