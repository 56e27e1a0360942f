"""Reads the snapshots of calls as plain JSON, without pydantic-ai. Nothing here is masked yet."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from retinue.inspection.snapshots import SnapshotReader
from retinue.inspection.views import Message
from retinue.types.values import Json

LISTING = "*"
"""The name of a `read` that lists the workspace."""

_LIBRARY = re.compile(
    r"/(?:site-packages|python3[.\d]*|retinue/(?:"
    # The last four are in tracebacks that 0.1.0 stored.
    r"tasks|agents|tools|journal|orchestration|definitions|types|storage|execution|teams|model|audit))/"
)
_ROLES = {"text": "assistant", "thinking": "thinking", "tool-call": "call", "builtin-tool-call": "call"}


async def load_calls(lens: SnapshotReader, calls: Sequence[Any], also: Iterable[str | None] = ()) -> None:
    """Their snapshots, and those that these name."""
    await lens.load([*also, *(call[name] for call in calls for name in ("arguments", "result", "reasoning"))])
    named = [call["basis"] for call in calls if call["kind"] == "write"]
    for call in calls:
        if call["kind"] == "model":
            named += [part.get("snapshot") for part in (lens.true(call["arguments"]) or {}).get("parts", ())]
    await lens.load(named)


def sent(lens: SnapshotReader, call: Any) -> list[Message]:
    """What was new to the model in that call."""
    given = lens.true(call["arguments"]) or {}
    messages = [Message(role="instructions", content=given["instructions"])] if given.get("instructions") else []
    for part in given.get("parts", ()):
        content = lens.true(part["snapshot"]) if "snapshot" in part else part.get("content")
        messages.append(Message(role=part["role"], content=content, tool=part.get("tool")))
    return messages


def said(lens: SnapshotReader, call: Any) -> list[Message]:
    response: Json = lens.true(call["result"]) or {}
    messages = []
    for part in response.get("response", response).get("parts", ()):  # a streamed one comes wrapped
        role = _ROLES.get(part.get("part_kind"), "tool")  # else the result of a tool that the provider ran
        if (content := part.get("args" if role == "call" else "content")) or role == "call":
            messages.append(Message(role=role, content=_parsed(content), tool=part.get("tool_name")))
    return messages


def _parsed(content: Json) -> Json:
    """Structured answers and arguments come as JSON text."""
    try:
        return json.loads(content) if isinstance(content, str) and content.lstrip().startswith("{") else content
    except (ValueError, RecursionError):
        return content


def artifact_text(body: bytes | None) -> str | None:
    """None if it is not text."""
    if body is None or body.startswith(b"%PDF-") or b"\0" in body[:1024]:
        return None
    return body.decode("utf-8-sig", errors="replace")


def child_key(lens: SnapshotReader, task: Any, call: Any) -> str | None:
    answer = lens.true(call["result"]) if call["kind"] == "delegate" and call["format"] != "error" else None
    return f"{task['key']}/{answer['child']}" if answer else None


def own_frames(traceback: str) -> str:
    """Those of the project's code, without Retinue's and other libraries'."""
    frames = re.findall(r'(?m)^  (File "(.*?)", line .*(?:\n    .*)?)', traceback)
    return "\n".join(frame for frame, file in frames if not _LIBRARY.search(file))
