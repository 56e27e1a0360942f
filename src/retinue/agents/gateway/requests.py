"""What the gateway makes of a request's body: the record of it, its size, and its form for the provider."""

import base64
import re
from collections.abc import Iterator

from retinue.agents.gateway.history import History
from retinue.agents.gateway.protocols.base import Fields, Part, WireProtocol
from retinue.journal.journal import Journal
from retinue.journal.tokens import file_tokens, most_tokens
from retinue.storage.masking import Masker
from retinue.types.values import Json, as_text, encode

_ATTACHMENT = re.compile(rb"[A-Za-z0-9+/]{2000}[A-Za-z0-9+/]*")
"""An image or a file, whose Base64 would count as many times what it costs."""
_PROGRAMS_TOOL = re.compile(
    r"function|custom|namespace|(local_)?shell|apply_patch|(tool_search|bash|text_editor|memory|computer)(_.*)?"
)
"""The types of tool that the program runs, or that reach nothing but the request's other tools."""
_FRAMING_TOKENS = 600
_TEXT_FIELDS = ("content", "text", "output", "instructions", "system", "input")


def providers_own_tool(body: Fields) -> str | None:
    """Names a tool in the request that the provider would run itself, if there is one."""
    for tool in body.get("tools") or ():
        kind = as_text(tool.get("type") or "custom")
        is_hosted_shell = kind == "shell" and (tool.get("environment") or {"type": "local"}).get("type") != "local"
        if is_hosted_shell or not _PROGRAMS_TOOL.fullmatch(kind):
            return kind
    return next((name for name in ("mcp_servers", "web_search_options", "container") if name in body), None)


def request_record(
    parts: list[Part], hints: list[str], instructions: str | None, tools: list[str], journal: Journal
) -> Fields:
    """What was new to the model. A result that is in the journal is named, and so kept only once."""
    recorded = []
    for part in parts:
        name = journal.digester.digest(encode(part.content)) if part.role == "tool" else None
        content: Fields = {"snapshot": name} if name and name in journal.result_snapshots else {"content": part.content}
        recorded.append({"role": part.role, **content} | ({"tool": part.tool} if part.tool else {}))
    recorded += [{"role": "hint", "content": text} for text in hints]
    record: Fields = {"parts": recorded, "instructions": instructions, "tools": tools}
    return {name: value for name, value in record.items() if value or name == "parts"}


def instructions_of(history: History) -> str:
    """As one text."""
    return "\n\n".join(as_text(part.content) for part in history.instructions)


def offered_tools(tools: Json) -> Iterator[tuple[str, Fields | None]]:
    """The name of each tool of a request, with the schema of its arguments if it has one."""
    for tool in tools or ():
        described = tool.get("function") or tool.get("custom") or tool
        yield from offered_tools(described.get("tools"))  # a namespace
        if "name" in described:
            yield described["name"], described.get("parameters") or described.get("input_schema")


def most_input_tokens(model: str, body: bytes, known_tokens: int = 0, known_bytes: int = 0) -> int:
    """An estimate that errs high. The request before it had `known_bytes`, and with its reply `known_tokens`."""
    files = sum(file_tokens(model, _decoded(found)) for found in _ATTACHMENT.findall(body))
    whole = most_tokens(_ATTACHMENT.sub(b"", body)) + files + _FRAMING_TOKENS
    if not known_tokens or len(body) < known_bytes:
        return whole
    return min(whole, known_tokens + len(body) - known_bytes + _FRAMING_TOKENS)


def _decoded(text: bytes) -> bytes:
    return base64.b64decode(text[: -1 if len(text) % 4 == 1 else None] + b"==")


def masked(masker: Masker, protocol: WireProtocol, body: Fields) -> Fields:
    """The request with secrets and personal data hidden. Replies stay as they are, since thinking may be signed."""

    def hide(value: Json) -> Json:
        if isinstance(value, dict):
            return {name: hide(inner) if name in _TEXT_FIELDS else inner for name, inner in value.items()}
        return list(map(hide, value)) if isinstance(value, list) else masker.value(value)

    entries = [entry if protocol.is_from_model(entry) else hide(entry) for entry in protocol.entries(body)]
    hidden: Fields = hide({name: value for name, value in body.items() if name != protocol.history_field})
    return hidden | {protocol.history_field: entries}
