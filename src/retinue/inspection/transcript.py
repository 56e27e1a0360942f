"""Puts together all that one task saw and did."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from retinue.inspection import messages
from retinue.inspection.changes import describe
from retinue.inspection.results import result_value
from retinue.inspection.reviews import earlier_call, review_views
from retinue.inspection.runs import task_views, usage_of
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import CallView, HintView, Message, TaskDetail
from retinue.storage import queries
from retinue.storage.hints import given_hints
from retinue.storage.queries.views import ShownTask
from retinue.storage.rows import CallRow, RunRow
from retinue.storage.store import Reader
from retinue.types.files import FILES_FORMAT, output_in, read_changes
from retinue.types.values import Json, digest

_EVENT_TYPES = ["task_created", "tool_call_started", "tool_call_finished"]


@dataclass(kw_only=True)
class _UnfinishedCall(CallRow):
    """A tool call that began and has no result. It has no row, so its reason comes from its event, as text."""

    reason: str | None


@dataclass
class _EventFacts:
    """What only a task's events tell."""

    reason: str | None = None
    """Why the task was created."""
    stderr: dict[tuple[int, str], str] = field(default_factory=dict)
    """The snapshots of commands' stderr, by attempt and position."""
    replayed: dict[tuple[int, str], dict[str, Json]] = field(default_factory=dict)
    """The acts whose results calls were given, likewise."""
    unfinished: list[_UnfinishedCall] = field(default_factory=list)


async def task_detail(snapshots: SnapshotReader, run: RunRow, task: ShownTask) -> TaskDetail:
    """A task that is not the root, with its definition, its reviews and the calls of all its attempts."""
    assert task.parent_id
    reader, snapshots = snapshots.reader, snapshots.for_run(run)
    rows = await queries.views.calls(reader, task.task_id)
    finished = [call for call in rows if _worth_showing(call)]
    children: dict[str | None, ShownTask] = {c.key: c for c in await queries.views.children(reader, task.task_id)}
    facts = await _event_facts(reader, task.task_id)
    calls: list[CallRow] = sorted([*finished, *facts.unfinished], key=lambda call: call.attempt)
    results = [digest for child in children.values() for digest in (child.output, child.error)]
    results += [act["arguments"] for act in facts.replayed.values()]
    await messages.load_calls(snapshots, calls, [task.definition, *results, *facts.stderr.values()])

    [view] = await task_views(snapshots, [task])
    requests = [snapshots.unmasked(call.arguments) or {} for call in calls if call.kind == "model"]
    definition = snapshots.shown(task.definition)
    instructions = next((request["instructions"] for request in requests if request.get("instructions")), None)
    reviews = await queries.views.task_reviews(reader, task.reused_from or task.task_id)
    views = [_call_view(snapshots, c, children.get(messages.child_key(snapshots, task, c)), facts) for c in calls]
    await _add_changes(snapshots, rows, views)
    if task.kind == "gateway":
        _parse_results(snapshots, views)
    return TaskDetail(
        **dict(view),
        run_id=run.run_id,
        revision=task.revision,
        ancestors=await queries.views.ancestors(reader, task.parent_id),
        version=task.version,
        definition=definition,
        instructions=snapshots.mask(instructions) or (definition or {}).get("instructions"),
        tools=list(dict.fromkeys(name for request in requests for name in request.get("tools", ()))),
        reason=facts.reason,
        traceback=(snapshots.shown(task.error) or {}).get("traceback"),
        calls=views,
        reviews=await review_views(snapshots, reviews),
        hints=await _hint_views(snapshots, task.task_id, finished),
        forgotten=run.forgotten_at is not None,
    )


async def _hint_views(snapshots: SnapshotReader, task_id: str, calls: Sequence[CallRow]) -> list[HintView]:
    given = await given_hints(snapshots.reader, task_id)
    await snapshots.load(hint.snapshot for hint in given)
    delivered = {call.result for call in calls if call.kind == "hint" and call.replay}
    return [
        HintView(
            text=snapshots.mask(said["text"]),
            by=said["by"],
            channel=said["channel"],
            given_at=hint.given_at,
            delivered=hint.snapshot in delivered,
        )
        for hint in given
        if (said := snapshots.unmasked(hint.snapshot))
    ]


async def _add_changes(snapshots: SnapshotReader, calls: Sequence[CallRow], views: list[CallView]) -> None:
    changing = [call for call in calls if call.format == FILES_FORMAT and call.result]
    await snapshots.load(call.result for call in changing)
    results = [snapshots.unmasked(call.result) for call in changing]
    by_place = {(view.attempt, view.position): view for view in views}
    latest = {view.position: view for view in views}
    for call, result, changes in zip(
        changing, results, await describe(snapshots, [*map(read_changes, results)]), strict=True
    ):
        key = snapshots.mask(call.position if call.kind == "tool" else next(reversed(result["output"]), ""))
        if changes.files and (view := by_place.get((call.attempt, key)) or latest.get(key)):
            view.changes = changes


def _parse_results(snapshots: SnapshotReader, views: list[CallView]) -> None:
    for view in views:
        if view.kind == "tool":
            view.result = result_value(snapshots, view.result)
        for message in view.messages:
            if message.role == "tool":
                message.content = result_value(snapshots, message.content)


def _worth_showing(call: CallRow) -> bool:
    """The agent framework's own calls are shown only if they cost tokens."""
    return call.kind not in ("library", "files") or bool(call.input_tokens)


async def replayed_acts(reader: Reader, task_id: str) -> dict[tuple[int, str], dict[str, Json]]:
    """The earlier acts whose results a task's calls were given, by each call's attempt and key."""
    return (await _event_facts(reader, task_id)).replayed


async def _event_facts(reader: Reader, task_id: str) -> _EventFacts:
    facts = _EventFacts()
    begun: dict[tuple[int, str], list[_UnfinishedCall]] = defaultdict(list)
    for event in await queries.tasks.events(reader, [task_id], _EVENT_TYPES):
        reasoning, payload = reader.event_body(event)
        position = str(payload.get("position"))
        if event.event_type == "task_created":
            facts.reason = reasoning
        elif event.event_type == "tool_call_finished":
            begun[event.attempt, position].clear()
            if "replayed" in payload:
                facts.replayed[event.attempt, position] = payload["replayed"]
            if "stderr" in payload:
                facts.stderr[event.attempt, position] = payload["stderr"]["snapshot"]
        elif payload:  # a forgotten run's events have none
            call = _UnfinishedCall(
                position=position,
                kind="tool",
                name=payload["tool"],
                attempt=event.attempt,
                replay=False,
                effect=payload["effect"],
                arguments=payload["arguments"]["snapshot"],
                started_at=event.timestamp,
                reason=reasoning,
            )
            begun[event.attempt, position].append(call)
    facts.unfinished = [call for calls in begun.values() for call in calls]
    return facts


def _artifact_content(snapshots: SnapshotReader, name: str | None) -> Json:
    """Its text, or for binary content its size and digest."""
    body = snapshots.raw(name)
    if (text := messages.artifact_text(body)) is not None:
        return snapshots.mask(text)
    return None if body is None else {"bytes": len(body), "sha256": digest(body)}


def _call_view(snapshots: SnapshotReader, call: CallRow, child: ShownTask | None, facts: _EventFacts) -> CallView:
    failed = call.format == "error"
    error = snapshots.error_message(call.result) if failed else None
    conversation = []
    if call.kind == "model":
        conversation = [*messages.request_messages(snapshots, call), *messages.response_messages(snapshots, call)]
    elif messages.is_memory(call):
        conversation = [Message(**entry) for entry in snapshots.unmasked(call.result) or ()]
    for message in conversation:
        message.content = snapshots.mask(message.content)
    arguments, result = None if call.kind == "model" else snapshots.shown(call.arguments), None
    name = snapshots.mask(call.name)
    if call.kind == "hint":
        hint = snapshots.unmasked(call.result) or {}
        name, result = hint.get("by") or "", snapshots.mask(hint.get("text"))
    elif child:
        result, error = snapshots.shown(child.output), snapshots.error_message(child.error)
    elif call.kind == "write":
        arguments, result = {"version": snapshots.shown(call.result)}, _artifact_content(snapshots, call.request_hash)
    elif call.kind == "read" and call.name != messages.LISTING:
        result = _artifact_content(snapshots, call.result)
        error = None if call.result else "There is no such artifact."
    elif call.kind != "model" and not (failed or conversation):
        result = output_in(snapshots.shown(call.result), call.format)
    origin = facts.replayed.get((call.attempt, call.position))
    return CallView(
        attempt=call.attempt,
        position=snapshots.mask(call.position),
        kind=call.kind,
        name=name,
        effect=call.effect,
        reasoning=call.reason if isinstance(call, _UnfinishedCall) else snapshots.shown(call.reasoning) or None,
        messages=conversation,
        compacted_turns=messages.compacted_turns(snapshots, call),
        arguments=arguments,
        result=result,
        error=error,
        stderr=snapshots.shown(facts.stderr.get((call.attempt, call.position))),
        child_key=child.key if child else None,
        in_journal=call.replay,
        usage=usage_of(call),
        started_at=call.started_at,
        ended_at=None if isinstance(call, _UnfinishedCall) else call.ended_at,
        replayed=earlier_call(snapshots, origin | {"result": call.result}) if origin else None,
    )
