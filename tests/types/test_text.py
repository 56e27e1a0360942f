"""The one spelling of a text, and the way back to the original."""

import random

import pytest

from retinue.types.text import NormalizedText, normalize

PARTS = {
    "a": "a", " ": " ", "\uff11": "1", "\u0663": "3", "萬": "万", "\u00a0": " ", "\u2013": "-", "\ufb03": "ffi",
    "\u200b": "", "\ufeff": "", "e\u0301": "é", "\uff76\uff9e": "ガ", "\u1112\u1161\u11ab": "한", "\uff70": "-",
    "\uffff": "\uffff", "\ud800": "\ud800",
}  # fmt: skip


def test_each_part_is_found_again_in_the_original():
    chance = random.Random(1)
    for _ in range(300):
        typed = chance.choices(list(PARTS), k=12)
        normal = NormalizedText("".join(typed))
        assert normal.text == "".join(PARTS[part] for part in typed)
        sources = [
            (len("".join(typed[:index])), len("".join(typed[: index + 1])))
            for index, part in enumerate(typed)
            for _ in PARTS[part]
        ]
        assert [normal.original_span(index, index + 1) for index in range(len(normal.text))] == sources


@pytest.mark.parametrize("text", ["10²", "1½", "①", "Acme™", "Nº 5", "résumé", "한국어", "हिन्दी", "。、"])
def test_what_means_something_else_stays(text):
    assert normalize(text) == text
