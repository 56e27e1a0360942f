"""Questions about the record, and Markdown for the pages."""

from fastapi import APIRouter
from pydantic import Field

from retinue.console.access import Record, Shown, Viewer
from retinue.console.api import Body, Limit, Offset, RunName
from retinue.console.markdown import Element, render
from retinue.inspection.answers import Diff, Explanation, Stats, Why
from retinue.integrity.views import Verification

router = APIRouter(prefix="/api", tags=["questions"])


class Markdown(Body):
    text: str = Field(max_length=100_000)


@router.get("/runs/{run}/why")
async def why(run: RunName, client: Record, shown: Shown, text: str | None = None, key: str | None = None) -> Why:
    """Where `text` in the output of the run, or of task `key`, came from. With none, the figures with no source."""
    return await client.why(run, text, key=key, **shown)


@router.get("/runs/{run}/explain")
async def explain(run: RunName, client: Record, shown: Shown) -> Explanation:
    return await client.explain(run, **shown)


@router.get("/runs/{run}/verify")
async def verify(run: RunName, client: Record, seal: str | None = None) -> Verification:
    return await client.verify(run, seal=seal)


@router.get("/diff")
async def diff(a: str, b: str, client: Record, shown: Shown, limit: Limit = 50, offset: Offset = 0) -> Diff:
    return await client.diff(a, b, limit=limit, offset=offset, **shown)


@router.get("/stats")
async def stats(
    client: Record,
    team: str | None = None,
    agent: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Stats:
    return await client.stats(team=team, agent=agent, since=since, until=until)


@router.post("/markdown")
def markdown(given: Markdown, _: Viewer) -> list[Element | str]:
    """As a tree of elements, with no HTML, no images, and only `http`, `https` and `mailto` links."""
    return render(given.text)
