"""Starting and steering runs."""

import asyncio
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from retinue.client import Client
from retinue.console.access import Operator, Record
from retinue.console.api import Body, RunName
from retinue.console.edits import unmasked
from retinue.inspection.views import Forecast
from retinue.types.errors import RetinueError
from retinue.types.values import Json, storable

router = APIRouter(prefix="/api", tags=["actions"])

Budget = str | int | dict[str, float] | None


class Team(BaseModel):
    name: str
    description: str | None = None
    input: dict[str, Json] | None = None
    """JSON Schema."""
    error: str | None = None
    """Why it cannot be started."""


class Started(BaseModel):
    run_id: str


class Start(Body):
    team: str
    """A name from `/api/teams`, never a path."""
    input: Json = None
    id: str | None = None
    model: str | None = None
    budget: Budget = None


class Rerun(Body):
    model: str | None = None
    models: dict[str, str] = {}
    budget: Budget = None
    latest: bool = False
    refresh: bool = False
    dry_run: bool = False
    """Answers with what would be reused, and starts nothing."""

    def options(self) -> Any:
        return {name: value for name, value in self if name not in ("dry_run", "input")}


class Fork(Rerun):
    id: str | None = None
    input: Json = None
    """By default the run's own. Masked values left as they were keep their text."""
    outputs: dict[str, Json] = {}
    instructions: dict[str, str] = {}


class Steer(Body):
    key: str | None = None
    """A task and those below it. By default the whole run."""
    reason: str | None = None


class Resume(Steer):
    budget: Budget = None


class Fail(Steer):
    key: str


def _teams(client: Client) -> list[Team]:
    teams = []
    for name in client._project.team_names():
        try:
            spec = client._project.load(name).spec
            teams.append(Team(name=name, description=spec.description, input=spec.input))
        except RetinueError as error:
            teams.append(Team(name=name, error=str(error)))
    return teams


async def _load_project(client: Client) -> None:
    """Importing a project's Python takes seconds, during which other requests should be served."""
    await asyncio.to_thread(lambda: client._project)


async def _unmask(client: Client, run: str, given: Fork) -> Json:
    """Puts true values back where the fork's outputs and instructions were left masked, and returns its input."""
    store, row = await client._store(), await client._run(run)
    for key, output in given.outputs.items():
        if task := await store.one("tasks.by_key", row["root_id"], storable(key)):
            given.outputs[key] = unmasked(output, await store.snapshot_value(task["output"]), store.masker)
    agents = (await store.snapshot_value(row["definition"]) or {}).get("agents", {})
    for name in given.instructions.keys() & agents.keys():
        given.instructions[name] = unmasked(given.instructions[name], agents[name].get("instructions"), store.masker)
    true = await store.snapshot_value(row["input"])
    return unmasked(given.input, true, store.masker) if "input" in given.model_fields_set else true


@router.get("/teams")
async def list_teams(client: Record, _: Operator) -> list[Team]:
    await _load_project(client)
    return _teams(client)


@router.post("/runs", status_code=201)
async def start(given: Start, client: Record, holder: Operator) -> Started:
    await _load_project(client)
    if given.team not in (names := client._project.team_names()):
        raise client._project.missing("team", given.team, names)
    options: Any = given.model_dump(exclude={"team", "input"})
    return Started(run_id=await client.start(given.team, given.input, **options, by=holder.name))


@router.post("/runs/{run}/rerun")
async def rerun(run: RunName, given: Rerun, client: Record, holder: Operator) -> Started | Forecast:
    """Runs again what failed, was never reached, or now has a different input."""
    await _load_project(client)
    if given.dry_run:
        return await client.forecast(run, fork=False, **given.options())
    return Started(run_id=await client.rerun(run, **given.options(), by=holder.name))


@router.post("/runs/{run}/fork")
async def fork(run: RunName, given: Fork, client: Record, holder: Operator) -> Started | Forecast:
    """Starts a new run that reuses all that is unchanged."""
    await _load_project(client)
    input = await _unmask(client, run, given)
    if given.dry_run:
        return await client.forecast(run, input, **given.options())
    return Started(run_id=await client.fork(run, input, **given.options(), by=holder.name))


@router.post("/runs/{run}/pause", status_code=204)
async def pause(run: RunName, given: Steer, client: Record, holder: Operator) -> None:
    await client.pause(run, given.key, reason=given.reason, by=holder.name)


@router.post("/runs/{run}/resume", status_code=204)
async def resume(run: RunName, given: Resume, client: Record, holder: Operator) -> None:
    await client.resume(run, given.key, budget=given.budget, reason=given.reason, by=holder.name)


@router.post("/runs/{run}/cancel", status_code=204)
async def cancel(run: RunName, given: Steer, client: Record, holder: Operator) -> None:
    await client.cancel(run, given.key, reason=given.reason, by=holder.name)


@router.post("/runs/{run}/fail", status_code=204)
async def fail(run: RunName, given: Fail, client: Record, holder: Operator) -> None:
    """Marks a task as wrong, so that the next rerun does it afresh."""
    await client.fail(run, given.key, reason=given.reason, by=holder.name)
