"""The routes that read runs, their tasks, events and artifacts."""

from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Request, Response

from retinue.console.access import ApiClient, Reveal, console_state
from retinue.console.api import LabelParameters, Limit, Offset, RunName
from retinue.inspection.views import ArtifactView, EventView, RunSummary, RunView, TaskDetail, TaskEntry, TaskPage
from retinue.types.values import Json

router = APIRouter(prefix="/api/runs", tags=["runs"])


class LinkedRun(RunView):
    """A run with a link to Temporal Web."""

    temporal_web: str | None
    """Its page in Temporal Web, if that address is known."""
    input_schema: Json = None
    """With its content, the schema that the team had for its input."""


async def _filters(
    team: str | None = None,
    agent: str | None = None,
    status: str | None = None,
    since: Annotated[str | None, Query(description="A time, or how long ago, like `7d`.")] = None,
    until: str | None = None,
    text: str | None = None,
) -> dict[str, str | None]:
    return {"team": team, "agent": agent, "status": status, "since": since, "until": until, "text": text}


FilterParameters = Annotated[Any, Depends(_filters)]


@router.get("")
async def list_runs(
    client: ApiClient,
    reveal: Reveal,
    filters: FilterParameters,
    labels: LabelParameters,
    thread: str | None = None,
    forked_from: str | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> list[RunSummary]:
    """Lists runs, the newest first."""
    return await client.runs(
        **filters, labels=labels, thread=thread, forked_from=forked_from, limit=limit, offset=offset, **reveal
    )


@router.get("/{run}")
async def get_run(
    run: RunName,
    request: Request,
    client: ApiClient,
    reveal: Reveal,
    limit: Limit = 200,
    offset: Offset = 0,
    content: bool = True,
) -> LinkedRun:
    """A run with a page of its tasks. Without `content` it has no input, output or tasks, and is cheap to poll."""
    view = await (client.show(run, limit=limit, offset=offset, **reveal) if content else client.overview(run, limit=0))
    schema = (await client.run_input(view.run_id)).json_schema if content else None
    link = console_state(request).settings.web_link(view.run_id)
    return LinkedRun(**dict(view), temporal_web=link, input_schema=schema)


@router.get("/{run}/children")
async def list_children(
    run: RunName, client: ApiClient, key: str | None = None, limit: Limit = 100, offset: Offset = 0
) -> TaskPage:
    """One level of the tree: the tasks directly below `key`, or the team's own."""
    return await client.children(run, key, limit=limit, offset=offset)


@router.get("/{run}/tasks")
async def find_tasks(
    run: RunName,
    client: ApiClient,
    reveal: Reveal,
    filters: FilterParameters,
    step: str | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[TaskEntry]:
    """Lists or searches the run's tasks at any depth."""
    return await client.tasks(run, **filters, step=step, limit=limit, offset=offset, **reveal)


@router.get("/{run}/task")
async def get_task(run: RunName, client: ApiClient, reveal: Reveal, key: str | None = None) -> TaskDetail:
    """All that one subagent saw and did. With a task's id in the place of the run's, no `key` is needed."""
    return await client.task(run, key, **reveal)


@router.get("/{run}/events")
async def list_events(
    run: RunName, client: ApiClient, key: str | None = None, after: Offset = 0, limit: Limit = 200
) -> list[EventView]:
    """A page of the run's timeline. Give the last event's `number` as `after` for the next."""
    return await client.events(run, key=key, after=after, limit=limit)


@router.get("/{run}/artifacts")
async def list_artifacts(run: RunName, client: ApiClient) -> list[ArtifactView]:
    """The latest version of each artifact, without its content."""
    return await client.artifacts(run)


@router.get("/{run}/artifact", response_class=Response)
async def get_artifact(
    run: RunName,
    name: str,
    client: ApiClient,
    reveal: Reveal,
    version: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
) -> Response:
    """Downloads an artifact. Text is masked; anything else cannot be, so it needs `reveal`."""
    content = await client.show_artifact(run, name, version, **reveal)
    disposition = f"attachment; filename*=UTF-8''{quote(name.rpartition('/')[2], safe='', errors='replace')}"
    return Response(content, media_type="application/octet-stream", headers={"Content-Disposition": disposition})
