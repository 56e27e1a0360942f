"""Durable, accountable teams of LLM subagents, on Temporal and Postgres."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retinue.agents.task import Task
    from retinue.client import Client
    from retinue.definitions.python_teams import team
    from retinue.definitions.subagents import subagent
    from retinue.definitions.tools import idempotency_key, tool
    from retinue.orchestration.run import Run
    from retinue.settings import temporal_options
    from retinue.types.errors import RetinueError, TaskFailed, ToolError
    from retinue.worker.plugin import Plugin

__all__ = [
    "Client", "Plugin", "RetinueError", "Run", "Task", "TaskFailed", "ToolError",
    "idempotency_key", "subagent", "team", "temporal_options", "tool",
]  # fmt: skip

# Imported on first use: Temporal's sandbox runs this file for every workflow, and `retinue --help` should be quick.
_HOMES = {
    "Client": "client",
    "Plugin": "worker.plugin",
    "RetinueError": "types.errors",
    "Run": "orchestration.run",
    "Task": "agents.task",
    "TaskFailed": "types.errors",
    "ToolError": "types.errors",
    "idempotency_key": "definitions.tools",
    "subagent": "definitions.subagents",
    "team": "definitions.python_teams",
    "temporal_options": "settings",
    "tool": "definitions.tools",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'retinue' has no attribute {name!r}")
        return getattr(import_module(f"retinue.{_HOMES[name]}"), name)
