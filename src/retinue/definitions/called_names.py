"""Finds the subagents and teams that a function's code names, so that a run can freeze the teams before it starts."""

import ast
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from retinue.definitions.python_teams import PythonTeam
from retinue.definitions.signatures import parse_definition
from retinue.definitions.subagents import Subagent

PROJECT_FOLDERS = ("activities", "workflows")
_CALLS = ("call", "map", "delegate")
_UNCONDITIONAL = (ast.Expr, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return)
_MAY_SKIP = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass
class CalledNames:
    """What one function may hand work to."""

    subagents: list[str] = field(default_factory=list)
    teams: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    """Names that it gives as text, which may be of either."""
    always: list[str] = field(default_factory=list)
    """The teams that it calls whatever its input is."""


def called_names(function: Callable[..., Any]) -> CalledNames:
    """Reads the function, and the project's functions that it uses."""
    found, todo, seen = CalledNames(), [function], {function}
    while todo:
        reader = _FunctionReader(todo.pop())
        found.texts += [text for _, text in reader.calls(reader.tree) if isinstance(text, str)]
        if reader.function is function:
            found.always = list(reader.certain_calls())
        for value in reader.values():
            if isinstance(value, Subagent | PythonTeam):
                (found.teams if isinstance(value, PythonTeam) else found.subagents).append(value.name)
            elif inspect.isfunction(value) and value.__module__.startswith(PROJECT_FOLDERS) and value not in seen:
                seen.add(value)
                todo.append(value)
    return found


class _FunctionReader:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._globals = getattr(inspect.unwrap(function), "__globals__", {})
        self.tree = parse_definition(function) or ast.Pass()

    def _value(self, node: ast.AST) -> object:
        """What a literal, a global name or a module's attribute stands for, or else None."""
        if isinstance(node, ast.Attribute) and isinstance(owner := self._value(node.value), ModuleType):
            return vars(owner).get(node.attr)
        if isinstance(node, ast.Name):
            return self._globals.get(node.id)
        return node.value if isinstance(node, ast.Constant) else None

    def values(self) -> Iterator[object]:
        """The global values that it names, with the members of those that are collections."""
        for value in map(self._value, ast.walk(self.tree)):
            if isinstance(value, dict):
                yield from value.values()
            else:
                yield from value if isinstance(value, list | tuple) else [value]

    def calls(self, tree: ast.AST) -> Iterator[tuple[str, object]]:
        """The method and the first argument of each call like `run.call(...)`."""
        for node in ast.walk(tree):
            match node:
                case ast.Call(func=ast.Attribute(value=ast.Name(), attr=method), args=[first, *_]) if method in _CALLS:
                    yield method, self._value(first)

    def certain_calls(self) -> Iterator[str]:
        """The teams that it calls in plain statements, before any by which it could end."""
        for statement in getattr(self.tree, "body", ()):
            nodes = list(ast.walk(statement))
            if isinstance(statement, _UNCONDITIONAL) and not any(isinstance(node, _MAY_SKIP) for node in nodes):
                for method, target in self.calls(statement):
                    if method == "call" and isinstance(target, str | PythonTeam):
                        yield target if isinstance(target, str) else target.name
            if any(isinstance(node, ast.Return | ast.Raise | ast.Assert) for node in nodes):
                return
