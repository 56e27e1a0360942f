"""One task: all that it saw and did."""

from collections import defaultdict
from typing import Any

from retinue.inspection import messages
from retinue.inspection.reviews import review_views
from retinue.inspection.runs import task_views, usage_of
from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import CallView, TaskDetail
from retinue.storage.rows import CallRow
from retinue.types.values import Json

_EVENTS = ["task_created", "tool_call_started", "tool_call_finished"]


async def task_detail(lens: SnapshotReader, run: Any, task: Any) -> TaskDetail:
    reader, lens, task_id = lens.reader, lens.of(run), task["task_id"]
    calls = [call for call in await reader.fetch("views.calls", [task_id]) if _worth_showing(call)]
    children = {child["key"]: child for child in await reader.fetch("views.children", task_id, None, None, 0)}
    reason, stderr, unfinished = await _from_events(lens, task_id)
    calls = sorted([*calls, *unfinished], key=lambda call: call["attempt"])
    results = [child[name] for child in children.values() for name in ("output", "error")]
    await messages.load_calls(lens, calls, [task["definition"], *results, *stderr.values()])

    [view] = await task_views(lens, [task])
    asked = [lens.true(call["arguments"]) or {} for call in calls if call["kind"] == "model"]
    definition = lens(task["definition"])
    instructions = next((given["instructions"] for given in asked if given.get("instructions")), None)
    return TaskDetail(
        **dict(view),
        run_id=run["run_id"],
        revision=task["revision"],
        ancestors=[row["key"] for row in await reader.fetch("views.ancestors", task["parent_id"])],
        version=task["version"],
        definition=definition,
        instructions=lens.mask(instructions) or (definition or {}).get("instructions"),
        tools=list(dict.fromkeys(name for given in asked for name in given.get("tools", ()))),
        reason=reason,
        traceback=(lens(task["error"]) or {}).get("traceback"),
        calls=[_call_view(lens, call, children.get(messages.child_key(lens, task, call)), stderr) for call in calls],
        reviews=await review_views(lens, await reader.fetch("views.task_reviews", task["reused_from"] or task_id)),
        forgotten=run["forgotten_at"] is not None,
    )


def _worth_showing(call: Any) -> bool:
    return bool(call["kind"] != "library" or call["input_tokens"])


async def _from_events(
    lens: SnapshotReader, task_id: str
) -> tuple[str | None, dict[tuple[int, str], str], list[dict[str, Any]]]:
    """What only events tell: why the task was made, commands' stderr, and tool calls that began and did not end."""
    reason, stderr = None, {}
    begun: dict[tuple[int, str], list[dict[str, Any]]] = defaultdict(list)
    for event in await lens.reader.fetch("views.task_events", task_id, _EVENTS):
        reasoning, payload = lens.reader.event_body(event)
        place = (event["attempt"], str(payload.get("position")))
        if event["event_type"] == "task_created":
            reason = reasoning
        elif event["event_type"] == "tool_call_finished":
            begun[place].clear()
            if "stderr" in payload:
                stderr[place] = payload["stderr"]["snapshot"]
        elif payload:
            row = CallRow(position=place[1], kind="tool", name=payload["tool"], attempt=place[0], replay=False)
            row.effect, row.arguments = payload["effect"], payload["arguments"]["snapshot"]
            begun[place].append(vars(row) | {"started_at": event["timestamp"], "ended_at": None, "reason": reasoning})
    return reason, stderr, [row for rows in begun.values() for row in rows]


def _artifact(lens: SnapshotReader, name: str | None) -> Json:
    body = lens.raw(name)
    text = messages.artifact_text(body)
    return lens.mask(text) if text is not None else None if body is None else {"bytes": len(body), "sha256": name}


def _call_view(lens: SnapshotReader, call: Any, child: Any, stderr: dict[tuple[int, str], str]) -> CallView:
    kind, failed = call["kind"], call["format"] == "error"
    error = lens.message(call["result"]) if failed else None
    talk = [*messages.sent(lens, call), *messages.said(lens, call)] if kind == "model" else []
    for message in talk:
        message.content = lens.mask(message.content)
    arguments, result = None if kind == "model" else lens(call["arguments"]), None
    if child:
        result, error = lens(child["output"]), lens.message(child["error"])
    elif kind == "write":
        arguments, result = {"version": lens(call["result"])}, _artifact(lens, call["basis"])
    elif kind == "read" and call["name"] != messages.LISTING:
        result, error = _artifact(lens, call["result"]), None if call["result"] else "There is no such artifact."
    elif kind != "model" and not failed:
        result = lens(call["result"])
    return CallView(
        **{name: call[name] for name in ("attempt", "kind", "effect", "started_at", "ended_at")},
        **{name: lens.mask(call[name]) for name in ("name", "position")},
        reasoning=lens(call["reasoning"]) or call.get("reason"),
        messages=talk,
        arguments=arguments,
        result=result,
        error=error,
        stderr=lens(stderr.get((call["attempt"], call["position"]))),
        child_key=child and child["key"],
        in_journal=call["replay"],
        usage=usage_of({**call, "usd": call["usd"] or 0}),
    )
