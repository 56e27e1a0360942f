"""The routes that start and steer runs."""

from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import AfterValidator, Base64Bytes, BaseModel, Field

from retinue.console.access import ApiClient, Operator, StartingClient
from retinue.console.api import Body, RunName
from retinue.console.responses import JsonResponse
from retinue.inspection.teams import TeamView
from retinue.inspection.views import Forecast
from retinue.journal.artifacts import check_artifact_name
from retinue.types.errors import ToolError
from retinue.types.values import Json

router = APIRouter(prefix="/api", tags=["actions"])

Budget = str | int | dict[str, float] | None


def _artifact_name(name: str) -> str:
    try:
        check_artifact_name(name)
    except ToolError as error:
        raise ValueError(str(error)) from None
    return name


Files = Annotated[
    dict[Annotated[str, AfterValidator(_artifact_name)], Base64Bytes],
    Field(description="Artifacts that the run starts with, by name, in Base64."),
]


class StartedRun(BaseModel):
    """The run that a request started."""

    run_id: str


class OptionsBody(Body):
    """The options of every request that starts a run. Each is passed to the client under the same name."""

    model: str | None = None
    budget: Budget = None
    labels: dict[str, str] = {}
    """A rerun and a fork keep those of their run. An empty value takes one away."""
    stream: bool = False
    """Set it if you are about to read the run's stream, so that even its first model call comes as it is written."""

    def options(self) -> Any:
        """The keyword options for the client."""
        return {name: value for name, value in self if name not in ("team", "input", "dry_run")}


class StartBody(OptionsBody):
    """A request for a new run."""

    team: str
    """A name from `/api/teams`, never a path."""
    input: Json = None
    id: str | None = None
    thread: str | None = None
    files: Files = {}


class RerunBody(OptionsBody):
    """A request for a rerun."""

    key: str | None = None
    """Only this task. One that has succeeded is done afresh."""
    models: dict[str, str] = {}
    latest: bool = False
    refresh: bool = False
    dry_run: bool = False
    """Answers with what would be reused, and starts nothing."""


class ForkBody(RerunBody):
    """A request for a fork."""

    id: str | None = None
    input: Json = None
    """By default the run's own. Masked values left as they were keep their text."""
    outputs: dict[str, Json] = {}
    instructions: dict[str, str] = {}
    files: Files = {}


class ControlBody(Body):
    """What to pause or cancel, and why."""

    key: str | None = None
    """A task and those below it. By default the whole run."""
    reason: str | None = None


class ResumeBody(ControlBody):
    """What to resume, perhaps with a new budget."""

    budget: Budget = None
    report: bool = False
    """Answers 200 with what has resumed, and not 204."""


class ResumeReport(BaseModel):
    """What a resume has done."""

    outcome: str


class FailBody(ControlBody):
    """The task to mark as wrong, and why."""

    key: str


class HintBody(Body):
    """A hint, and the task that is to get it."""

    key: str
    text: str


@router.get("/teams")
async def list_teams(client: ApiClient, _: Operator) -> list[TeamView]:
    """The project's teams, each with the schema of its input or the reason why it cannot be started."""
    return await client.teams()


@router.post("/runs", status_code=201)
async def start(body: StartBody, client: StartingClient, user: Operator) -> StartedRun:
    """Starts a run of one of the project's teams."""
    run_id = await client.start(body.team, body.input, allow_path=False, **body.options(), by=user.name)
    return StartedRun(run_id=run_id)


@router.post("/runs/{run}/rerun")
async def rerun(run: RunName, body: RerunBody, client: StartingClient, user: Operator) -> StartedRun | Forecast:
    """Runs again what failed, was never reached, or now has a different input."""
    if body.dry_run:
        return await client.forecast(run, fork=False, **body.options())
    return StartedRun(run_id=await client.rerun(run, **body.options(), by=user.name))


@router.post("/runs/{run}/fork")
async def fork(run: RunName, body: ForkBody, client: StartingClient, user: Operator) -> StartedRun | Forecast:
    """Starts a new run that reuses all that is unchanged."""
    options = body.options() | {"from_masked": True}
    if "input" in body.model_fields_set:
        options["input"] = body.input
    if body.dry_run:
        return await client.forecast(run, **options)
    return StartedRun(run_id=await client.fork(run, **options, by=user.name))


@router.post("/runs/{run}/pause", status_code=204)
async def pause(run: RunName, body: ControlBody, client: ApiClient, user: Operator) -> None:
    """Holds the run or a task before its next call."""
    await client.pause(run, body.key, reason=body.reason, by=user.name)


@router.post("/runs/{run}/resume", status_code=204, responses={200: {"model": ResumeReport}})
async def resume(run: RunName, body: ResumeBody, client: ApiClient, user: Operator) -> Response:
    """Lets a paused run or task go on."""
    outcome = await client.resume(run, body.key, budget=body.budget, reason=body.reason, by=user.name)
    return JsonResponse(ResumeReport(outcome=outcome).model_dump()) if body.report else Response(status_code=204)


@router.post("/runs/{run}/cancel", status_code=204)
async def cancel(run: RunName, body: ControlBody, client: ApiClient, user: Operator) -> None:
    """Ends the run or a task, and stops its subagents."""
    await client.cancel(run, body.key, reason=body.reason, by=user.name)


@router.post("/runs/{run}/tell", status_code=204)
async def tell(run: RunName, body: HintBody, client: ApiClient, user: Operator) -> None:
    """Gives an open task a hint, which its agent gets with its next model call."""
    await client.tell(run, body.key, body.text, by=user.name)


@router.post("/runs/{run}/fail", status_code=204)
async def fail(run: RunName, body: FailBody, client: ApiClient, user: Operator) -> None:
    """Marks a task as wrong, so that the next rerun does it afresh."""
    await client.fail(run, body.key, reason=body.reason, by=user.name)
