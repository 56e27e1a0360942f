"""Markdown, and edits of masked text."""

import pytest

from retinue import RetinueError
from retinue.console.markdown import render
from retinue.inspection.edits import restore_masked
from retinue.storage.masking import Masker
from retinue.types.config import MaskConfig

A, B = "a@example.org", "b@example.org"
MASKER = Masker(MaskConfig(fields=["salary"]))


def elements(nodes):
    return [found for node in nodes if not isinstance(node, str) for found in (node, *elements(node.children))]


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>", "<img src=x onerror=alert(1)>", "[x](javascript:alert(1))",
        "<javascript:alert(1)>", "[x](JaVa&#83;cript:alert(1))", "[x](data:image/png;base64,AA)",
        "[x](//other.example)", "[x](/api/runs/last?reveal=true)", "[x][r]\n\n[r]: vbscript:x",
    ],
)  # fmt: skip
def test_hostile_markdown_stays_text(text):
    assert {(node.tag, *node.attributes) for node in elements(render(text))} == {("p",)}


def test_an_image_is_only_a_link():
    assert [node.tag for node in elements(render("![x](https://other.example/p.png)"))] == ["p", "a"]


def test_markdown_keeps_its_structure():
    text = "# T\n\n3. **b** `c`\n\n| h |\n|--:|\n| [l](https://example.org) |\n\n```\n<x>\n```"
    found = elements(render(text))
    assert " ".join(node.tag for node in found) == "h1 ol li strong code table thead tr th tbody tr td a pre"
    assert [node.attributes for node in found if node.attributes] == [{"start": "3"}, {"href": "https://example.org"}]


def test_deep_emphasis_cannot_exhaust_the_stack():
    assert len(elements(render("*" * 5000 + "x" + "*" * 5000))) < 50


@pytest.mark.parametrize(
    ("true", "edit", "kept"),
    [
        ({"to": A, "n": 1}, {"to": "[email]", "n": 2}, {"to": A, "n": 2}),
        ({"to": A}, {"to": B}, {"to": B}),
        ({"salary": [1, 2], "n": 1}, {"salary": "[masked]"}, {"salary": [1, 2]}),
        ({A: 1, B: 2}, {"[email]": 5, "[email] 2": 2}, {A: 5, B: 2}),
        ([A, B, 1], ["[email]", "[email]", 2], [A, B, 2]),
        ([A, B], ["[email]", "[email]", "new"], None),
        ([{"id": 1, "to": A}, {"id": 2, "to": B}], [{"id": 2, "to": "[email]"}], [{"id": 2, "to": B}]),
        ([[1, A], [2, B]], [[2, "[email]"], [1, "[email]"]], [[2, B], [1, A]]),
        ([[1, A], [2, B]], [[2, "[email]", 0], [1, "[email]", 0]], None),
        ([A, B], ["[email]"], None),
        ({"to": A}, {"cc": "[email]"}, None),
        (f"Dear {A}", "Hello [email]", None),
        (f"Dear {A}, not [email]", "Hello [email]", None),
        ("Put [email] here", "Put [email] there", "Put [email] there"),
        (f"[sic] {A}", "[sic] nobody", "[sic] nobody"),
    ],
)
def test_an_edit_keeps_masked_values_or_is_refused(true, edit, kept):
    if kept is None:
        with pytest.raises(RetinueError, match="masked text"):
            restore_masked(edit, true, MASKER)
    else:
        assert restore_masked(edit, true, MASKER) == kept
