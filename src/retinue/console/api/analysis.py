"""The routes that analyse and verify runs, and the one that parses Markdown for the pages."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from retinue.console.access import ApiClient, Reveal, Viewer
from retinue.console.api import Body, LabelParameters, Limit, Offset, RunName
from retinue.console.markdown import Element, render
from retinue.inspection.answers import Diff, Explanation, Stats, Why
from retinue.inspection.views import FileChanges
from retinue.integrity.views import Verification

router = APIRouter(prefix="/api", tags=["questions"])


class MarkdownBody(Body):
    """The text to parse."""

    text: str = Field(max_length=100_000)


@router.get("/runs/{run}/why")
async def why(
    run: RunName,
    client: ApiClient,
    reveal: Reveal,
    text: str | None = None,
    key: str | None = None,
    artifact: str | None = None,
) -> Why:
    """Where `text` in the output of the run or of task `key`, or in an `artifact`, came from.

    With no `text`, the output's figures that have no source.
    """
    return await client.why(run, text, key=key, artifact=artifact, **reveal)


@router.get("/runs/{run}/changes")
async def changes(run: RunName, client: ApiClient, reveal: Reveal, key: str | None = None) -> FileChanges:
    """What the run, or its task `key`, has changed in its working directory."""
    return await client.changes(run, key, **reveal)


@router.get("/runs/{run}/explain")
async def explain(run: RunName, client: ApiClient, reveal: Reveal) -> Explanation:
    """What went wrong first, what deserves a look, and what the run waits for."""
    return await client.explain(run, **reveal)


@router.get("/runs/{run}/verify")
async def verify(run: RunName, client: ApiClient, seal: str | None = None) -> Verification:
    """Checks that the run's record is whole and unchanged."""
    return await client.verify(run, seal=seal)


@router.get("/diff")
async def diff(a: str, b: str, client: ApiClient, reveal: Reveal, limit: Limit = 50, offset: Offset = 0) -> Diff:
    """Compares two runs, task by task."""
    return await client.diff(a, b, limit=limit, offset=offset, **reveal)


@router.get("/stats")
async def stats(
    client: ApiClient,
    reveal: Reveal,
    labels: LabelParameters,
    by: Annotated[str | None, Query(description="The name of a label, to sum up the runs by.")] = None,
    team: str | None = None,
    agent: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Stats:
    """Failures, retries, time and cost of the runs that were created in a period."""
    return await client.stats(team=team, agent=agent, since=since, until=until, labels=labels, group_by=by, **reveal)


@router.get("/team-names")
async def team_names(client: ApiClient) -> list[str]:
    """The teams that have a run on record."""
    return await client.team_names()


@router.post("/markdown")
def markdown(body: MarkdownBody, _: Viewer) -> list[Element | str]:
    """Parses Markdown into elements, with no HTML, no images, and only `http`, `https` and `mailto` links."""
    return render(body.text)
