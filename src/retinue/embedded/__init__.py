"""Embedded Temporal, Postgres and local model, for a project that names no servers of its own."""

from retinue.embedded.daemon import ServiceStatus
from retinue.embedded.ollama import LocalModel
from retinue.embedded.stack import Stack
from retinue.embedded.temporal import TemporalAddress

__all__ = ["LocalModel", "ServiceStatus", "Stack", "TemporalAddress"]
