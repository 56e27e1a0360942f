"""The routes for evals' reports, and for the calibration of a subagent's confidence."""

from fastapi import APIRouter

from retinue.console.access import ApiClient, Reveal
from retinue.console.api import Limit, Offset, RunName
from retinue.inspection.views.evals import Calibration, CaseView, EvalReport, EvalSummary

router = APIRouter(prefix="/api", tags=["evals"])


@router.get("/evals")
async def evals(client: ApiClient, limit: Limit = 50, offset: Offset = 0) -> list[EvalSummary]:
    """The evals on record, the newest first."""
    return await client.evals(limit=limit, offset=offset)


@router.get("/evals/{run}")
async def eval_report(
    run: RunName, client: ApiClient, reveal: Reveal, limit: Limit = 50, offset: Offset = 0
) -> EvalReport:
    """An eval's figures so far, with a page of its notable trials."""
    return await client.eval_report(run, limit=limit, offset=offset, **reveal)


@router.get("/evals/{run}/cases/{case}")
async def eval_case(run: RunName, case: int, client: ApiClient, reveal: Reveal) -> CaseView:
    """One case, with what each candidate made of it."""
    return await client.eval_case(run, case, **reveal)


@router.get("/calibration")
async def calibration(
    team: str, agent: str, client: ApiClient, since: str | None = None, until: str | None = None
) -> Calibration:
    """For each threshold of `review: {below: ...}`, the share that goes to people and the errors that pass."""
    return await client.calibrate(team, agent, since=since, until=until)
