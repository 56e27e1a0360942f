"""Runs, their tasks, events and artifacts."""

from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from retinue.console.access import Record, Shown
from retinue.console.api import Limit, Offset, RunName
from retinue.inspection.views import ArtifactView, EventView, RunSummary, RunView, TaskDetail, TaskEntry, TaskPage

router = APIRouter(prefix="/api/runs", tags=["runs"])


class LinkedRun(RunView):
    temporal_web: str | None
    """Its page in Temporal Web, if that address is known."""


async def _filters(
    team: str | None = None,
    agent: str | None = None,
    status: str | None = None,
    since: Annotated[str | None, Query(description="A time, or how long ago, like `7d`.")] = None,
    until: str | None = None,
    text: str | None = None,
) -> dict[str, str | None]:
    return {"team": team, "agent": agent, "status": status, "since": since, "until": until, "text": text}


Filters = Annotated[Any, Depends(_filters)]


@router.get("")
async def list_runs(
    client: Record, shown: Shown, filters: Filters, limit: Limit = 50, offset: Offset = 0
) -> list[RunSummary]:
    """The newest first."""
    return await client.runs(**filters, limit=limit, offset=offset, **shown)


@router.get("/{run}")
async def get_run(
    run: RunName, client: Record, shown: Shown, limit: Limit = 200, offset: Offset = 0, content: bool = True
) -> LinkedRun:
    """With a page of its tasks. Without `content` it has no input, output or tasks, and is cheap to poll."""
    view = await (client.show(run, limit=limit, offset=offset, **shown) if content else client._glance(run, 0))
    return LinkedRun(**dict(view), temporal_web=client._settings.web_link(view.run_id))


@router.get("/{run}/children")
async def list_children(
    run: RunName, client: Record, key: str | None = None, limit: Limit = 100, offset: Offset = 0
) -> TaskPage:
    """One level of the tree: the tasks directly below `key`, or the team's own."""
    return await client.children(run, key, limit=limit, offset=offset)


@router.get("/{run}/tasks")
async def find_tasks(
    run: RunName, client: Record, shown: Shown, filters: Filters, limit: Limit = 100, offset: Offset = 0
) -> list[TaskEntry]:
    """Tasks at any depth."""
    return await client.tasks(run, **filters, limit=limit, offset=offset, **shown)


@router.get("/{run}/task")
async def get_task(run: RunName, client: Record, shown: Shown, key: str | None = None) -> TaskDetail:
    """All that one subagent saw and did. With a task's id in the place of the run's, no `key` is needed."""
    return await client.task(run, key, **shown)


@router.get("/{run}/events")
async def list_events(
    run: RunName, client: Record, key: str | None = None, after: Offset = 0, limit: Limit = 200
) -> list[EventView]:
    """Give the last event's `number` as `after` for the next page."""
    return await client.events(run, key=key, after=after, limit=limit)


@router.get("/{run}/artifacts")
async def list_artifacts(run: RunName, client: Record) -> list[ArtifactView]:
    return await client.artifacts(run)


@router.get("/{run}/artifact", response_class=Response)
async def get_artifact(
    run: RunName,
    name: str,
    client: Record,
    shown: Shown,
    version: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
) -> Response:
    """A download. Text is masked; anything else cannot be, so it needs `reveal`."""
    content = await client.artifact(run, name, version)
    run_id = (await client._run(run))["run_id"]
    lens = await client._lens([run_id], shown["reveal"], f"artifact {name}", shown["by"])
    if not lens.reveal and client._settings.config.mask.enabled:
        content = lens.mask(_text(content)).encode()
    saved_as = f"attachment; filename*=UTF-8''{quote(name.rpartition('/')[2], safe='', errors='replace')}"
    return Response(content, media_type="application/octet-stream", headers={"Content-Disposition": saved_as})


def _text(content: bytes) -> str:
    if b"\0" not in content:  # UTF-16 would pass for text, and the masker would find nothing in it
        with suppress(UnicodeDecodeError):
            return content.decode()
    raise HTTPException(403, "This artifact is not text, so it cannot be masked. An operator can reveal it.")
