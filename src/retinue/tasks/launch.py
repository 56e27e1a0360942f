"""Decides what starting a run id means, a new run or a rerun, and checks it. The client and the worker share this."""

import asyncio
from dataclasses import dataclass, field

from retinue.definitions.expressions import render
from retinue.definitions.project import Project
from retinue.journal.prices import require_price
from retinue.settings import Settings
from retinue.storage import queries
from retinue.storage.control import MARKED_WRONG
from retinue.storage.erasures import whereabouts
from retinue.storage.rows import RunRow, TaskRow, now
from retinue.storage.runs import NewExecution, check_run_id, digester_after
from retinue.storage.store import Reader
from retinue.storage.threads import check_thread_name
from retinue.tasks.model_overrides import check_model_names, merged_models
from retinue.tasks.run_files import freeze, source_folder
from retinue.tasks.trust import check_trust
from retinue.types.errors import Conflict, NotFound, RetinueError, suggest
from retinue.types.labels import checked_labels
from retinue.types.messages import Plan, RunOptions, StepOrder, TaskRequest
from retinue.types.options import Budget
from retinue.types.specs import AGENT_KINDS, FALLBACK_MARK, StepSpec, TeamSpec
from retinue.types.status import OPEN
from retinue.types.values import Json, fingerprint

NOT_STARTED = "not_started"
"""The error type of a run that was refused. Its id stays free."""


@dataclass(kw_only=True)
class Launch:
    """A request to start a run, a rerun or a fork."""

    run_id: str
    team: str
    input: Json
    options: RunOptions = field(default_factory=RunOptions)
    artifacts: dict[str, bytes] = field(default_factory=dict)
    schedule: str | None = None
    thread: str | None = None
    forked_from: str | None = None
    latest: bool = False
    """Takes the team file and the default model as they are now, and redoes what they or new code would change."""
    trust: bool = False
    """Lets an imported run use what its file names, whatever `trust_imports` says."""
    instructions: dict[str, str] = field(default_factory=dict)
    wrapped: TeamSpec | None = None
    """The team that `retinue wrap` has made of its command."""


async def prepare(reader: Reader, project: Project, settings: Settings, launch: Launch) -> NewExecution:
    """Checks the request, and works out the team and the options that the execution is to have."""
    check_run_id(launch.run_id)
    check_thread_name(launch.thread)
    run = await queries.runs.get(reader, launch.run_id)
    run = None if run is None or run.error_type == NOT_STARTED else run
    if run is None and (archived := await whereabouts(reader, launch.run_id)):  # a new run would repeat its effects
        raise Conflict(f"{archived} For a new run, choose another id.")
    if run and launch.forked_from:
        raise Conflict(f"The id {launch.run_id} is taken. A fork needs a new one.")
    if launch.thread and (launch.forked_from or (run and run.thread != launch.thread)):
        raise Conflict("A rerun keeps its place in its thread, and a fork is in none. Start a new run for that thread.")
    source = run or (await queries.runs.get(reader, launch.forked_from) if launch.forked_from else None)
    if source is None:
        team = launch.wrapped or project.load(launch.team, launch.options.workdir).spec
        options = RunOptions(default_model=settings.model)
    elif source.forgotten_at:
        raise Conflict(f"Run {source.run_id} was forgotten, so it cannot be run again. Start a new run.")
    else:
        values = await reader.snapshot_values([source.definition, source.options, source.input])
        team, options = TeamSpec(**values[source.definition]), RunOptions(**values[source.options])
        if team.is_wrapped and not launch.wrapped:
            raise Conflict(
                f"Run {source.run_id} is of a command that runs only where it was wrapped. To go on with it, repeat "
                f"its line there: retinue wrap --id {source.run_id} -- COMMAND"
            )
        if team.evaluation:
            _check_eval_rerun(source, launch)
        if run:
            _check_rerun(run, team, values[run.input], launch)
        if not launch.wrapped:
            trusted = launch.trust or settings.config.trust_imports
            await check_trust(reader, source, latest=launch.latest, trusted=trusted)
        if launch.wrapped:
            team = launch.wrapped
        elif team.module or launch.latest:
            # Code cannot be frozen, but the team files that it calls are.
            files = {name: called for name, called in team.teams.items() if not (called.module or launch.latest)}
            chosen = launch.options.workdir or options.workdir
            team = project.load(team.name if team.module else team.source, chosen, files).spec

    given, frozen_before = launch.options, options.frozen_source
    if given.model or given.agent_models:
        await asyncio.to_thread(check_model_names, settings.config, given)  # it may import a provider's library
    model, agent_models = merged_models(options, given)
    outputs = (await _standing_outputs(reader, source, options) if source else {}) | given.outputs
    options = RunOptions(
        model=model,
        agent_models=agent_models,
        default_model=settings.model if launch.latest else options.default_model,
        latest_at=now().isoformat() if launch.latest else options.latest_at,
        labels=options.labels | given.labels,
        outputs=outputs,
        outputs_by={key: by for key, by in options.outputs_by.items() if key in outputs.keys() - given.outputs},
        refresh=given.refresh,
        focus=given.focus,
        workdir=given.workdir or options.workdir,
        budget=given.budget or (team.budget if run is None or launch.latest else None),
    )
    team = with_instructions(team, launch.instructions)
    project.check_input(team, launch.input)
    labels = labels_of(team, launch.input, options.labels)
    check_models(project, settings, team, options)
    if given.workdir and not team.workdir:
        raise RetinueError("The run began without a working directory. Add --latest, to take its team anew with one.")
    if team.workdir:
        folder = source_folder(settings.root, team, options.workdir, launch.input)
        kept = None if launch.latest or given.refresh else frozen_before
        options.frozen_source = await freeze(
            reader, launch.run_id, folder, team.workdir.ignore, kept, digester_after(reader, source)
        )
    return NewExecution(
        run_id=launch.run_id,
        team=team,
        input=launch.input,
        options=options,
        task_queue=settings.task_queue,
        artifacts=launch.artifacts,
        forked_from=launch.forked_from,
        schedule=launch.schedule,
        thread=None if run else launch.thread,
        labels=labels,
    )


def labels_of(team: TeamSpec, input: Json, given: dict[str, str]) -> dict[str, str]:
    """The labels of a run of that team on that input: the team's own, and over them those that were given."""
    own = {
        name: render(template, {"input": input}, where=f"{team.source}, label {name}")
        for name, template in team.labels.items()
        if name not in given
    }
    return {name: value for name, value in checked_labels(own | given).items() if value}


async def _standing_outputs(reader: Reader, source: RunRow, options: RunOptions) -> dict[str, Json]:
    """The outputs that were given by hand, without those that have since been marked as wrong."""
    tasks = {key: await queries.tasks.by_key(reader, source.root_id, key) for key in options.outputs}
    return {key: options.outputs[key] for key, task in tasks.items() if not (task and task.error_type == MARKED_WRONG)}


def _check_rerun(run: RunRow, team: TeamSpec, given: Json, launch: Launch) -> None:
    name = launch.run_id
    if launch.team not in (team.name, team.source):
        raise Conflict(f"The id {name} belongs to a run of team {team.name}. Choose another id.")
    if fingerprint(given) != fingerprint(launch.input):
        raise Conflict(
            f"Run {name} had a different input. Choose another id, or use `retinue fork {name}` to reuse its work."
        )
    if run.status in OPEN:
        raise Conflict(f"Run {name} is still open. Follow it with `retinue wait {name}`, or cancel it.")


def _check_eval_rerun(source: RunRow, launch: Launch) -> None:
    changes = launch.options.model_dump(exclude_defaults=True, exclude={"budget"})
    if launch.forked_from or launch.latest or launch.instructions or changes:
        raise Conflict(
            f"Run {source.run_id} is an eval, whose candidates are fixed. A plain rerun does what failed in it. "
            "For other candidates, start another with `retinue eval`."
        )


def with_instructions(team: TeamSpec, instructions: dict[str, str]) -> TeamSpec:
    """The team with other instructions for those of its declared agents, in its sub-teams too."""
    teams = [team, *team.teams.values()]
    declared = {name for one in teams for name, agent in one.agents.items() if agent.kind == "declared"}
    for name in instructions:
        if name not in declared:
            hint = suggest(name, declared) or " A Python subagent's instructions are in its code."
            raise NotFound(f"Team {team.name} declares no agent {name!r}.{hint}")

    def instructed(one: TeamSpec) -> TeamSpec:
        agents = {
            name: agent.model_copy(update={"instructions": instructions[name]})
            for name, agent in one.agents.items()
            if name in instructions and agent.kind == "declared"
        }
        called = {name: instructed(other) for name, other in one.teams.items()}
        return one.model_copy(update={"agents": one.agents | agents, "teams": called})

    return instructed(team)


def check_models(project: Project, settings: Settings, team: TeamSpec, options: RunOptions) -> None:
    """Refuses a model for an unknown subagent, and one with no known price under a dollar budget."""
    teams = [team, *map(team.sub_team, team.teams)]
    known = {*(name for one in teams for name in one.agents), *project.subagents}
    for name in options.agent_models.keys() - known:
        raise RetinueError(
            f"A model was given for {name!r}, which is no subagent of team {team.name}.{suggest(name, known)}"
        )
    # A Python team's subagents are known only as it runs, and are checked then.
    members = [(one, name) for one in teams for name in one.members]
    for one, name in members:
        spec = project.resolve(one, TaskRequest(key="", agent=name))
        if spec.kind in AGENT_KINDS and any(
            budget and budget.usd for budget in (options.budget, spec.budget, one.is_called and one.budget)
        ):
            for model in project.model_for(spec, one, options).split(FALLBACK_MARK):
                require_price(settings.config, model)


async def check_new_budget(reader: Reader, settings: Settings, root: TaskRow, budget: Budget | None) -> None:
    """Refuses a dollar ceiling that cannot be kept. It would fail the run that it was meant to let go on."""
    for task in await queries.tasks.still_open(reader, root.task_id) if budget and budget.usd else ():
        for model in task.model.split(FALLBACK_MARK) if task.kind in AGENT_KINDS else ():
            require_price(settings.config, model)


def plan_of(team: TeamSpec, root_id: str, heartbeat: float, paused: bool = False) -> Plan:
    """What a workflow needs of its team. Only the order of the steps: their templates stay out of the history."""
    return Plan(
        root_id=root_id,
        concurrency=team.concurrency,
        heartbeat=heartbeat,
        paused=paused,
        module=team.module,
        function=team.function,
        steps=step_orders(team.steps),
        output_needs=team.output_needs,
        has_groups=team.has_groups,
    )


def step_orders(steps: list[StepSpec]) -> list[StepOrder]:
    """What a workflow needs to know of those steps."""
    return [StepOrder(id=step.id, needs=step.needs, on_failure=step.on_failure) for step in steps]
