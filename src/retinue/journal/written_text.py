"""What a reader is shown of a model's reply, whole or so far: its text and its reasoning, masked.

A worker makes pieces of this while the model writes. A reader makes the same of the recorded reply, to add the rest.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from pydantic_core import from_json

from retinue.storage.masking import Masker
from retinue.storage.queries.pieces import PieceKind
from retinue.types.values import Json, well_formed

ReplyParts: TypeAlias = Iterable[Mapping[str, Json]]
"""In the form that the journal stores: `part_kind`, and `content` or else `tool_name` and `args`."""
Written: TypeAlias = dict[PieceKind, str]

_TURN = re.compile(r"turn\.\d+\Z")
_ANSWER_TOOLS = ("final_result", "StructuredOutput")
_ENVELOPE = {"reasoning", "output", "confidence"}


def is_turn(key: str) -> bool:
    """Whether the model call with that key is an agent's turn, unlike a compaction or embeddings."""
    return bool(_TURN.search(key))


def written(parts: ReplyParts, masker: Masker, *, is_whole: bool) -> Written:
    """An answer that comes with reasoning and a confidence is taken apart. One that is no text is shown as JSON."""
    thoughts: list[str] = []
    prose: list[str] = []
    answers, is_reasoning = [], True
    for part in parts:
        is_reasoning = part.get("part_kind") == "thinking"
        if part.get("part_kind") == "tool-call" and part["tool_name"].startswith(_ANSWER_TOOLS):
            answers.append(_parsed(part["args"] or "", is_whole))
        elif part.get("part_kind") in ("text", "thinking") and isinstance(part["content"], str):
            (prose if part["part_kind"] == "text" else thoughts).append(part["content"])
    texts, reasons = [], ["".join(thoughts)]
    for said in (_parsed("".join(prose), is_whole), *answers[:1]):
        if isinstance(said, dict) and said.keys() <= _ENVELOPE:
            reasons.append(_as_shown(said.get("reasoning", ""), masker, is_whole))
            is_reasoning |= list(said)[-1:] == ["reasoning"]
            said = said.get("output", "")
        texts.append(_as_shown(said, masker, is_whole))

    def masked(sections: list[str], may_grow: bool) -> str:
        text = well_formed("\n\n".join(filter(None, sections)))
        return masker.beginning(text) if may_grow and not is_whole else masker.text(text)

    return {"reasoning": masked(reasons, is_reasoning), "text": masked(texts, True)}


def additions(before: Written, now: Written) -> list[tuple[PieceKind, str]]:
    """The pieces that lead from one to the other. If `now` does not go on from `before`, the first is a discard."""
    if all(text.startswith(before.get(kind, "")) for kind, text in now.items()):
        return [(kind, rest) for kind, text in now.items() if (rest := text[len(before.get(kind, "")) :])]
    return [("discard", ""), *additions({}, now)]


def _parsed(said: Json, is_whole: bool) -> Json:
    if not (isinstance(said, str) and said.lstrip().startswith("{")):
        return said
    try:
        return json.loads(said) if is_whole else from_json(well_formed(said), allow_partial="trailing-strings")
    except (ValueError, RecursionError):
        return said if is_whole else ""


def _as_shown(value: Json, masker: Masker, is_whole: bool) -> str:
    if isinstance(value, str):
        return value
    text = json.dumps(masker.value(value), ensure_ascii=False, indent=2)
    return text if is_whole else text.rstrip('"]}\n ')  # the parser has closed what is still open
