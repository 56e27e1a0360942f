"""Reads the snapshots of calls as plain JSON, without pydantic-ai. Nothing here is masked yet."""

import json
from collections.abc import Iterable, Sequence

from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import Message
from retinue.storage.queries.views import TaskOutline
from retinue.storage.rows import CallRow
from retinue.types.content import is_binary
from retinue.types.values import Json

LISTING = "*"
"""The name of a `read` that lists the workspace."""

_ROLES = {"text": "assistant", "thinking": "thinking", "tool-call": "call", "builtin-tool-call": "call"}


async def load_calls(snapshots: SnapshotReader, calls: Sequence[CallRow], also: Iterable[str | None] = ()) -> None:
    """Loads the calls' snapshots and those in `also`, and then the snapshots that the calls refer to."""
    await snapshots.load([*also, *(name for call in calls for name in (call.arguments, call.result, call.reasoning))])
    referred = [call.request_hash for call in calls if call.kind == "write"]  # the digest of what was written
    for call in calls:
        if call.kind == "model":
            referred += [part.get("snapshot") for part in (snapshots.unmasked(call.arguments) or {}).get("parts", ())]
    await snapshots.load(referred)


def request_messages(snapshots: SnapshotReader, call: CallRow) -> list[Message]:
    """The messages that were new to the model in that call."""
    request = snapshots.unmasked(call.arguments) or {}
    messages = [Message(role="instructions", content=request["instructions"])] if request.get("instructions") else []
    for part in request.get("parts", ()):
        content = snapshots.unmasked(part["snapshot"]) if "snapshot" in part else part.get("content")
        messages.append(Message(role=part["role"], content=content, tool=part.get("tool")))
    return messages


def response_messages(snapshots: SnapshotReader, call: CallRow) -> list[Message]:
    """What the model answered in that call: its thinking, text and tool calls."""
    response: Json = snapshots.unmasked(call.result) or {}
    messages = []
    for part in response.get("response", response).get("parts", ()):  # a streamed response comes wrapped
        role = _ROLES.get(part.get("part_kind"), "tool")  # any other part is the result of a provider's own tool
        role = "summary" if role == "assistant" and "compacted_turns" in response else role
        if (content := part.get("args" if role == "call" else "content")) or role == "call":
            messages.append(Message(role=role, content=_parsed(content), tool=part.get("tool_name")))
    return messages


def compacted_turns(snapshots: SnapshotReader, call: CallRow) -> int | None:
    """If the call is a compaction, how many of its conversation's first turns the summary stands for."""
    if call.kind != "model" or ":compaction." not in call.position:
        return None
    turns: int | None = (snapshots.unmasked(call.result) or {}).get("compacted_turns")
    return turns


def is_memory(call: CallRow) -> bool:
    """Whether the call's result is the conversation that an agent took over from an earlier run of its thread."""
    return (call.kind, call.position) == ("tool", "remember")


def _parsed(content: Json) -> Json:
    """Structured answers and arguments come as JSON text."""
    try:
        return json.loads(content) if isinstance(content, str) and content.lstrip().startswith("{") else content
    except (ValueError, RecursionError):
        return content


def artifact_text(body: bytes | None) -> str | None:
    """An artifact's content as text, or None if it is missing or binary."""
    return None if body is None or is_binary(body) else body.decode("utf-8-sig", errors="replace")


def child_key(snapshots: SnapshotReader, task: TaskOutline, call: CallRow) -> str | None:
    """The key of the child task that a call of `task` created, or None if it created none."""
    result = snapshots.unmasked(call.result) if call.kind == "delegate" and call.format != "error" else None
    return f"{task.key}/{result['child']}" if result else None
