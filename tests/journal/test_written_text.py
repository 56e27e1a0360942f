"""A reply that is cut off anywhere shows a beginning of what the whole shows, so no piece is ever taken back."""

import json

import pytest

from retinue.journal.written_text import additions, written
from retinue.storage.masking import Masker
from retinue.types.config import MaskConfig

masker = Masker(MaskConfig(fields=["salary"]))
TEXT = 'Say "hi" to ann@example.org\n请联系13812345678 \U0001f600 or 4111 1111 1111 1111, and so on and on'
OBJECT = {"to": ["ann@example.org", {"salary": [1, 2]}], "phones": 12345678, "n": -1.25, "ok": True, "note": TEXT}


def as_call(text):
    return [{"part_kind": "tool-call", "tool_name": "final_result", "args": text}]


def as_text(text):
    return [{"part_kind": "text", "content": text}]


@pytest.mark.parametrize("parts", [as_call, as_text])
@pytest.mark.parametrize("output", [TEXT, OBJECT, [], 17], ids=["text", "object", "empty", "number"])
@pytest.mark.parametrize("escaped", [True, False])
def test_an_answer_with_reasoning(parts, output, escaped):
    said = json.dumps({"reasoning": TEXT, "output": output, "confidence": 0.5}, ensure_ascii=escaped)
    whole = written(parts(said), masker, is_whole=True)
    assert whole["reasoning"] == masker.text(TEXT)
    assert (whole["text"] if output is TEXT else json.loads(whole["text"])) == masker.value(output)
    for end in range(len(said) + 1):
        so_far = written(parts(said[:end]), masker, is_whole=False)
        assert ("discard", "") not in additions(so_far, whole), said[:end]
    assert so_far["reasoning"] == whole["reasoning"]
    assert len(so_far["text"]) > len(whole["text"]) - 12


def test_thinking_is_held_back_only_while_it_is_written():
    thinking = {"part_kind": "thinking", "content": "I will ask ann@exam"}
    assert written([*as_text("So. "), thinking], masker, is_whole=False)["reasoning"] == "I will ask "
    assert written([thinking, *as_text("So. ")], masker, is_whole=False)["reasoning"] == "I will ask ann@exam"


def test_text_that_only_looks_like_json_and_calls_of_other_tools():
    parts = [*as_text("{{name}} is here"), {"part_kind": "tool-call", "tool_name": "pay", "args": '{"amount": 5}'}]
    assert written(parts, masker, is_whole=True) == {"reasoning": "", "text": "{{name}} is here"}


def test_text_that_does_not_go_on_from_the_last_is_sent_anew():
    assert additions({"text": "ab"}, {"reasoning": "r", "text": "ac"}) == [
        ("discard", ""),
        ("reasoning", "r"),
        ("text", "ac"),
    ]
