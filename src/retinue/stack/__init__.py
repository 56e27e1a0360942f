"""Embedded Temporal, Postgres and local model, for a project that names no servers of its own."""

from retinue.stack.daemon import ServiceStatus
from retinue.stack.ollama import LocalModel
from retinue.stack.stack import Stack
from retinue.stack.temporal import TemporalAddress

__all__ = ["LocalModel", "ServiceStatus", "Stack", "TemporalAddress"]
