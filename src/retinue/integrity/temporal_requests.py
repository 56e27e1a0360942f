"""Requests to Temporal about workflows that may no longer exist."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription
from temporalio.service import RPCError, RPCStatusCode

from retinue.types.errors import RetinueError

T = TypeVar("T")
Connect = Callable[[], Awaitable[Client]]
"""Gives a client when one is first needed, or raises `RetinueError` if Temporal cannot be reached."""

RPC_TIMEOUT = timedelta(seconds=15)


async def none_if_missing(request: Awaitable[T]) -> T | None:
    """Awaits a request, and returns None if Temporal does not know its subject. Other failures raise `RetinueError`."""
    try:
        return await request
    except RPCError as error:
        if error.status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
            return None
        raise RetinueError(f"Temporal did not answer: {error.message[:200]}.") from None


async def describe_workflow(
    temporal: Client, workflow_id: str, temporal_run_id: str | None = None
) -> WorkflowExecutionDescription | None:
    """Describes one execution of a workflow, by default its latest. Returns None if there is none."""
    handle = temporal.get_workflow_handle(workflow_id, run_id=temporal_run_id)
    return await none_if_missing(handle.describe(rpc_timeout=RPC_TIMEOUT))


async def list_workflows(temporal: Client, query: str) -> list[WorkflowExecution]:
    """Returns all executions that match a visibility query."""

    async def read_all() -> list[WorkflowExecution]:
        return [workflow async for workflow in temporal.list_workflows(query, rpc_timeout=RPC_TIMEOUT)]

    return await none_if_missing(read_all()) or []
