"""Which edits change the digest of a tool's code."""

import pytest

from retinue.definitions.source_index import SourceIndex

FILES = {
    "activities/tools.py": """
import lib.rates
from retinue import tool
from . import shapes
from .starred import *

LIMITS = {"a": 1}
LIMITS["b"] = 2
UNUSED = 3

@tool(effect="read", approval=False)
def total():
    "A description."
    from lib.late import late  # a comment
    return lib.rates.rate() + shapes.Box().size + LIMITS["b"] + late() + starred() + total()

if __name__ == "__main__":
    LIMITS["c"] = 4
""",
    "activities/shapes.py": "class Box:\n    size = 5\nclass Other:\n    size = 6",
    "activities/starred.py": "def starred():\n    return 7",
    "lib/rates.py": "BASE = 8\ndef rate():\n    return BASE",
    "lib/late.py": "def late():\n    return 9",
}


def digest(root, old="", new=""):
    for name, text in FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text.replace(old, new))
    index = SourceIndex(root)
    return index.digest(index.reach(("activities.tools", "total")))


@pytest.mark.parametrize("old", ["1", "2", "5", "7", "8", "9"])
def test_all_that_it_uses_counts(tmp_path, old):
    assert digest(tmp_path, old, "0") != digest(tmp_path)


@pytest.mark.parametrize("old", ["3", "4", "6", "a comment", "False", "A description"])
def test_nothing_else_does(tmp_path, old):
    assert digest(tmp_path, old, "0") == digest(tmp_path)


def test_an_expression_of_any_depth_counts(tmp_path):
    assert digest(tmp_path, "8", "1 + " * 900 + "1") != digest(tmp_path, "8", "1 + " * 900 + "2")


def test_the_digest_is_the_same_in_every_release_and_python(tmp_path):
    """It is stored, so with another one `--latest` would do all old work again."""
    assert digest(tmp_path)[:16] == "dc59b09d5957b0f6"
