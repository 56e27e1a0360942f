"""Begins an attempt at a task: takes it over in Postgres, which fences earlier attempts, and loads its journal."""

from dataclasses import dataclass
from functools import partial

from temporalio import activity

from retinue.agents.failures import diagnose
from retinue.agents.kinds import runner_for
from retinue.agents.runner import Runner
from retinue.journal.calls import Calls
from retinue.journal.context import TaskContext
from retinue.journal.fence import Fence
from retinue.journal.past import Past
from retinue.journal.playback import Playback, read_recording
from retinue.journal.tracker import CallTracker
from retinue.storage import queries
from retinue.storage.queries.tasks import TaskToStart
from retinue.storage.store import Store
from retinue.tasks.conditions import Conditions
from retinue.tasks.earlier_work import change_since_act
from retinue.tasks.heartbeat import Heartbeat
from retinue.tasks.outcomes import recorded_outcome, retry_at_once
from retinue.tasks.runtime import Runtime
from retinue.types.attachments import split_attachments
from retinue.types.evals import Recording
from retinue.types.messages import AttemptOutcome, TaskRequest
from retinue.types.options import Budget
from retinue.types.specs import SubagentSpec
from retinue.types.status import OPEN, EventType
from retinue.types.values import Json, decode

MAX_STALLS = 5
"""A task fails once it has lost this many workers in a row without finishing a call."""


@dataclass(frozen=True)
class Attempt:
    """An attempt that has begun, with the pieces that serve it."""

    context: TaskContext
    input: Json
    fence: Fence
    calls: Calls
    runner: Runner


async def begin_attempt(runtime: Runtime, task_id: str, heartbeat: Heartbeat) -> Attempt | AttemptOutcome:
    """Gives the new attempt, or the activity's outcome if the task has ended or is paused."""
    store, info = runtime.store, activity.info()
    found = await queries.tasks.for_attempt(store, task_id)
    if found is None or found.status not in OPEN:
        return await recorded_outcome(store, task_id)
    if found.last_dispatched_at and found.last_dispatched_at > info.started_time:
        raise retry_at_once("A newer attempt has begun.")
    definition = await runtime.definition(found.definition)
    run = await runtime.in_trial(await runtime.run_config(found.root_id), found.options, store)
    run = run.within(definition.team)
    if found.last_status == "running":
        await _end_lost_attempt(store, found)

    change = store.change(found).only_if(*OPEN, attempt=found.attempt, unless_paused=True)
    if found.attempt == 0:
        change.event("subagent_received", worker=runtime.worker_id)
    change.begin_attempt(runtime.worker_id, info.task_token, info.started_time)
    event_type: EventType = "task_resumed" if found.last_status == "suspended" else "task_started"
    conditions = Conditions.today(runtime.project, runtime.settings.config, run, definition)
    about = {"worker": runtime.worker_id, "code": _code_digest(runtime, definition)}
    change.set_status("running", event_type, conditions={"snapshot": change.store_snapshot(vars(conditions))}, **about)
    state = await store.commit(change)
    if state.status not in OPEN:
        return await recorded_outcome(store, task_id)
    if state.paused and not state.applied:
        pause = store.change(found).only_if("pending", "running", "retrying", "needs_review", attempt=found.attempt)
        head = (await store.commit(pause.set_status("paused", "task_paused"))).head
        return AttemptOutcome(status="paused", paused=state.paused, head=head)
    if not state.applied:
        raise retry_at_once("A newer attempt has begun.")

    found.attempt, found.status = state.attempt, "running"
    budget = Budget.model_construct(tokens=found.run_budget_tokens, usd=found.run_budget_usd)
    input, attached = split_attachments(decode(store.keyring.decrypt(found.input_key_id, found.input_body)))
    above = await queries.tasks.groups_above(store, task_id) if found.depth > 1 and run.team.has_groups else []
    context = TaskContext(
        task=found,
        definition=definition,
        run=run,
        run_budget=budget,
        config=runtime.settings.config,
        attached=attached,
        budgeted_teams=tuple(group for group in above if group.budget_tokens or group.budget_usd),
    )
    past = runtime.pasts.take(found) or Past(size=len(found.input_body))  # an agent's checkpoint holds the input
    if found.attempt > 1 or found.has_calls:
        await past.catch_up(store, found)
    recording = await read_recording(store, run.trial.recording if run.trial else None) if run.evaluation else None
    attempt = _assemble(runtime, context, conditions, input, past, heartbeat, recording)
    if attempt.calls.playback:
        await attempt.calls.playback.add_to(past)
    await attempt.fence.apply_state(state)
    return attempt


async def _end_lost_attempt(store: Store, task: TaskToStart) -> None:
    """The last attempt is still on record as running, so its worker was killed or cut off."""
    change = store.change(task).only_if("running", attempt=task.attempt)
    stalls = (0 if task.progressed else task.stalls) + (not task.worker_lives)
    error = change.error_ref("interrupted", "Its worker was lost.")
    change.end_attempt("interrupted", error).set(stalls=stalls).set_status("retrying", "task_interrupted", error=error)
    if stalls >= MAX_STALLS:
        why = f"It lost {stalls} workers in a row without finishing a call. It may be what kills them."
        change.fail("failed", change.error_ref("worker_lost", why))
    task.status = (await store.commit(change)).status


def _code_digest(runtime: Runtime, definition: SubagentSpec) -> str | None:
    """Python code cannot be frozen with the run, so the record says which code ran."""
    subagent = runtime.project.subagents.get(definition.name)
    return subagent._spec.code if subagent and definition.code else None


def _assemble(
    runtime: Runtime,
    context: TaskContext,
    conditions: Conditions,
    input: Json,
    past: Past,
    heartbeat: Heartbeat,
    recording: Recording | None,
) -> Attempt:
    runner_type, tracker = runner_for(context.definition, runtime.project), CallTracker(context.definition.timeout)
    fence = Fence(
        runtime.store, context.task, tracker, max_state_age=runner_type.max_state_age, is_given_up=heartbeat.has_lapsed
    )
    calls = Calls(
        context,
        fence,
        tracker,
        past,
        input=input,
        playback=Playback(context, runtime.store, tracker, recording) if recording else None,
        waiting_requests=runtime.waiting_requests,
        drafts=runtime.drafts,
        diagnose=diagnose,
        check_subagent=lambda name: runtime.project.resolve(context.run.team, TaskRequest(key="", agent=name)),
        change_since=partial(change_since_act, runtime.store, runtime.project, context.definition, conditions),
    )
    return Attempt(context, input, fence, calls, runner_type(calls, runtime.resources))
