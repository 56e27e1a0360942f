"""Rules for the source that neither the linter nor the import contracts can hold."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/retinue"
CLIENT = SOURCE / "client"


def nodes(path):
    return ast.walk(ast.parse(path.read_text()))


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def is_self(node):
    return isinstance(node, ast.Name) and node.id == "self"


def private_members(paths):
    """The private methods that classes in those files define, and the private attributes that they set."""
    names = set()
    for node in (node for path in paths for node in nodes(path)):
        if isinstance(node, ast.ClassDef):
            names |= {item.name for item in node.body if isinstance(item, ast.FunctionDef | ast.AsyncFunctionDef)}
        elif isinstance(node, ast.Attribute) and is_self(node.value):
            names.add(node.attr)
    return set(filter(is_private, names))


def private_uses(tree, members):
    """Goes by name, since tests have no types. An object's own members count as its own, and so do a plugin's."""
    return [
        node
        for node in tree
        if isinstance(node, ast.Attribute) and node.attr in members
        if not is_self(node.value) and not ast.unparse(node.value).endswith("plugin")
    ]


@pytest.fixture(scope="module")
def client_members():
    return private_members(path for path in CLIENT.glob("*.py") if path.name != "forecast.py")  # no part of Client


def test_only_the_client_uses_its_private_members(client_members):
    paths = [path for folder in ("src", "tests", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    uses = [
        f"{path.relative_to(ROOT)}:{node.lineno}: {ast.unparse(node)}"
        for path in [*paths, *ROOT.glob("*.py")]
        if CLIENT not in path.parents
        for node in private_uses(nodes(path), client_members)
    ]
    assert uses == []


@pytest.mark.parametrize("code", ["lab.do._store()", "self._client._settings.root", "other._channel = 'cli'"])
def test_a_use_of_a_private_member_is_noticed(client_members, code):
    assert len(private_uses(ast.walk(ast.parse(code)), client_members)) == 1


def test_no_class_name_is_defined_twice():
    places = defaultdict(list)
    for path in SOURCE.rglob("*.py"):
        for node in nodes(path):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{path.relative_to(SOURCE)}:{node.lineno}")
    assert {name: found for name, found in places.items() if len(found) > 1} == {}


def test_each_possessive_group_ends_in_a_choice_that_fails():
    """Without `|(?!)` it keeps what its last, failed try consumed, before Python 3.11.5. Debian 12 has 3.11.2."""
    unguarded = re.compile(r"(?<!\|\(\?!\))\)([*+?]|\{+[\d,]+\}+)\+")
    assert [str(path.relative_to(SOURCE)) for path in SOURCE.rglob("*.py") if unguarded.search(path.read_text())] == []
