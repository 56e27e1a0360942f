"""What Retinue reads in pydantic-ai's messages and tool definitions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolDefinition,
    UserPromptPart,
)
from pydantic_ai.messages import is_multi_modal_content
from pydantic_ai.models import ModelRequestParameters

from retinue.journal.tokens import UNSEEN_FILE_TOKENS, file_tokens, most_tokens
from retinue.storage.masking import Masker
from retinue.types.status import Effect
from retinue.types.values import Json, as_text, to_json

FEEDBACK_OPENING = "A reviewer sent your answer back, saying:\n"

_ROLES = {"system-prompt": "system", "user-prompt": "user", "tool-return": "tool", "retry-prompt": "retry"}
_PROSE_LABELS = {
    "system-prompt": "system",
    "user-prompt": "user",
    "text": "agent",
    "tool-call": "agent calls {}",
    "tool-return": "result of {}",
    "builtin-tool-return": "result of {}",
    "retry-prompt": "objection",
    "retry-feedback": "objection",
}
_FRAMING = 30
"""Tokens around each message."""
_TOOL_FRAMING = 600
"""Tokens of the instructions that a provider adds when there are tools."""


def _since_answer(messages: Sequence[ModelMessage]) -> list[ModelRequest]:
    requests: list[ModelRequest] = []
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            break
        requests.append(message)
    return requests[::-1]


def _content(part: Any) -> Json:
    if part.part_kind == "retry-prompt":
        return part.model_response()
    return to_json(part.args if part.part_kind == "tool-call" else getattr(part, "content", None))


def new_parts(messages: Sequence[ModelMessage]) -> tuple[str | None, list[dict[str, Json]]]:
    """The instructions, and the parts that the model has not seen before."""
    requests = _since_answer(messages)
    parts = [
        {"role": _ROLES.get(part.part_kind, part.part_kind), "content": _content(part)}
        | ({"tool": name} if (name := getattr(part, "tool_name", None)) else {})
        for request in requests
        for part in request.parts
    ]
    return requests[-1].instructions if requests else None, parts


def with_hints(messages: list[ModelMessage], hints: Mapping[int, list[str]], turn: int) -> list[ModelMessage]:
    """The messages that ask for that turn, with the hints of each turn at the end of its request.

    Turns are counted from the end, since an Agent's history processor may have left the first ones out.
    """
    if not hints:
        return messages
    ends = [index - 1 for index, message in enumerate(messages) if index and isinstance(message, ModelResponse)]
    ends = [index for index in (*ends, len(messages) - 1) if isinstance(messages[index], ModelRequest)]
    hinted: list[Any] = list(messages)
    for number, texts in hints.items() if ends else ():
        at = ends[max(len(ends) - 1 - (turn - number), 0)]
        hinted[at] = replace(hinted[at], parts=[*hinted[at].parts, *map(UserPromptPart, texts)])
    return hinted


def reasoning(response: ModelResponse) -> str | None:
    """A response's thinking, and any prose beside a tool call."""
    kinds = (ThinkingPart, TextPart) if response.tool_calls else (ThinkingPart,)
    return "\n\n".join(part.content for part in response.parts if isinstance(part, kinds) and part.content) or None


def most_input_tokens(messages: Sequence[ModelMessage], parameters: ModelRequestParameters, model: str) -> int:
    """An estimate of a request's tokens that errs high.

    What the provider counted last time is known.
    """
    fresh = _since_answer(messages)
    last = messages[-len(fresh) - 1] if len(fresh) < len(messages) else None
    known = last.usage.total_tokens if isinstance(last, ModelResponse) else 0
    parts = [part for message in (fresh if known else messages) for part in message.parts]
    texts = [as_text(_without_files(part)) for part in parts]
    framing = _FRAMING * len(texts) + _file_tokens(parts, model)
    if not known:
        tools = [*parameters.function_tools, *parameters.output_tools]
        texts += [as_text([tool.name, tool.description, tool.parameters_json_schema]) for tool in tools]
        texts += [fresh[-1].instructions or ""] if fresh else []
        texts += [as_text(parameters.output_object.json_schema)] if parameters.output_object else []
        framing += _TOOL_FRAMING * bool(tools)
    return known + framing + most_tokens("".join(texts).encode(errors="replace"))


def files_in(part: Any) -> list[Any]:
    """The images and other files of a message's part."""
    content = getattr(part, "content", None)
    return list(filter(is_multi_modal_content, content if isinstance(content, list | tuple) else [content]))


def prompts_have_images(messages: Sequence[ModelMessage]) -> bool:
    """Tool results do not count: for a model that cannot see, pydantic-ai puts a note in the place of their images."""
    prompts = (part for message in messages for part in message.parts if part.part_kind == "user-prompt")
    return any(isinstance(file, BinaryContent) and file.is_image for part in prompts for file in files_in(part))


def _file_tokens(parts: Iterable[Any], model: str) -> int:
    return sum(
        _FRAMING + (file_tokens(model, file.data) if isinstance(file, BinaryContent) else UNSEEN_FILE_TOKENS)
        for part in parts
        for file in files_in(part)
    )


def likely_input_tokens(messages: Sequence[ModelMessage], model: str) -> int:
    """What the provider counted for the last turn, and a token for each three characters that have come since."""
    fresh = _since_answer(messages)
    last = messages[-len(fresh) - 1] if len(fresh) < len(messages) else None
    files = _file_tokens((part for request in fresh for part in request.parts), model)
    return (last.usage.total_tokens if isinstance(last, ModelResponse) else 0) + len(as_prose(fresh)) // 3 + files


def as_prose(messages: Sequence[ModelMessage], most_chars: int | None = None) -> str:
    """Messages as a transcript, without thinking or files. Each part is cut to `most_chars`, if that is given."""
    lines = []
    for part in (part for message in messages for part in message.parts):
        if label := _PROSE_LABELS.get(part.part_kind):
            text = as_text(_without_files(part))
            if most_chars and len(text) > most_chars:
                text = f"{text[:most_chars]} [{len(text) - most_chars} more characters did not fit]"
            lines.append(f"{label.format(getattr(part, 'tool_name', ''))}: {text}")
    return "\n".join(lines)


def as_entries(messages: Sequence[ModelMessage]) -> list[dict[str, Json]]:
    """Messages in the roles under which the record shows them, without thinking or files."""
    roles = _ROLES | {"text": "assistant", "tool-call": "call"}
    return [
        {
            "role": roles[part.part_kind],
            "content": part.args_as_dict() if part.part_kind == "tool-call" else _without_files(part),
            "tool": getattr(part, "tool_name", None),
        }
        for message in messages
        for part in message.parts
        if part.part_kind in roles
    ]


def without_files(message: ModelMessage) -> ModelMessage:
    """The message with a mark in place of each image or other file that was sent in it."""
    if not isinstance(message, ModelRequest):
        return message
    parts: list[Any] = list(message.parts)
    return replace(message, parts=[replace(p, content=_without_files(p)) if files_in(p) else p for p in parts])


def _without_files(part: Any) -> Json:
    if files_in(part):
        items = part.content if isinstance(part.content, list | tuple) else [part.content]
        return ["[a file]" if is_multi_modal_content(item) else to_json(item) for item in items]
    return _content(part)


def effect_of(tool: ToolDefinition) -> Effect:
    """The effect of a tool that is no `@tool`, by its hints. Without any, it is `once`."""
    hints = tool.annotations
    return "read" if hints and hints.read_only else "idempotent" if hints and hints.idempotent else "once"


def masked(
    masker: Masker, messages: list[ModelMessage], parameters: ModelRequestParameters
) -> tuple[list[ModelMessage], ModelRequestParameters]:
    """A request with secrets and personal data hidden.

    Responses stay as they are: the model wrote them from masked text, and its thinking may be signed.
    """

    def hide(part: Any) -> Any:
        content = getattr(part, "content", None)
        if isinstance(content, list) and part.part_kind == "user-prompt":
            return replace(part, content=[masker.text(item) if isinstance(item, str) else item for item in content])
        if isinstance(content, list | tuple) and files_in(part):
            items = [item if is_multi_modal_content(item) else masker.value(to_json(item)) for item in content]
            return replace(part, content=items)
        return replace(part, content=masker.value(to_json(content))) if isinstance(content, str | list | dict) else part

    hidden: list[ModelMessage] = [
        replace(m, parts=[hide(part) for part in m.parts], instructions=m.instructions and masker.text(m.instructions))
        if isinstance(m, ModelRequest)
        else m
        for m in messages
    ]
    instructions = parameters.instruction_parts and [hide(part) for part in parameters.instruction_parts]
    return hidden, replace(parameters, instruction_parts=instructions)
