"""Chooses the recorded tasks that become an eval's cases, with the filters that `tasks` and `runs` have."""

from retinue.client.eval_options import CaseOptions
from retinue.inspection.filters import PARTIAL, ListFilters
from retinue.inspection.listing import find_runs, find_tasks
from retinue.inspection.runs import find_run
from retinue.storage import queries
from retinue.storage.store import Store
from retinue.types.errors import NotFound, RetinueError
from retinue.types.values import Json, storable

FILTERS = ("run", "status", "since", "until", "text", "labels", "step")
_ENDED = ("succeeded", "failed", "timed_out")


async def choose_tasks(store: Store, team: str, agent: str | None, options: CaseOptions) -> list[str]:
    """The ids of the agent's ended tasks that the filters let through, or with no agent those of runs' roots."""
    given: dict[str, Json] = {name: options.get(name) for name in FILTERS if name != "run"}
    filters, sample = ListFilters.parse(team, agent, **given, limit=2**31, of_runs=not agent), options.get("sample")
    if filters.step and not agent:
        raise RetinueError("--step chooses among the tasks of one subagent. Name it with --agent.")
    wanted = filters.statuses or _ENDED
    statuses = [status for status in _ENDED if status in wanted or PARTIAL in wanted]
    run_id = (await find_run(store, name)).run_id if (name := options.get("run")) else None
    seed = str(options.get("seed", 0)) if sample else None
    ids = await queries.evals.recorded_tasks(
        store, storable(team), filters.agent, statuses, filters.since, filters.until, run_id, seed
    )
    if filters.search or filters.labels or filters.step or filters.version or PARTIAL in wanted:
        if agent:
            found = {task.task_id for task in await find_tasks(store, None, filters, False)}
        else:
            found = {run.root_id for run in await find_runs(store, filters, False, None)}
        ids = [task_id for task_id in ids if task_id in found]
    if not ids:
        what = f"task of {agent} in team {team}" if agent else f"run of team {team}"
        fitting = " that fits the filters" if any(options.get(name) for name in FILTERS) else ""
        raise NotFound(f"The record has no ended {what}{fitting}.")
    return ids[:sample]
