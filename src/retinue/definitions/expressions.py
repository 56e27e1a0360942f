"""Templates: JSON data whose strings may hold `${{ }}` expressions."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jinja2 import nodes

from retinue.definitions.sandbox import GLOBALS, compile_expression, to_data
from retinue.types.errors import RetinueError, suggest
from retinue.types.values import Json, as_text

_OPEN = "${{"
_STRING_OR_BRACE = re.compile(r""""(?:[^"\\]|\\.|(?!))*+"|'(?:[^'\\]|\\.|(?!))*+'|[{}]""", re.DOTALL)


@dataclass(frozen=True)
class Expression:
    """One compiled `${{ }}` expression."""

    source: str
    function: Callable[[Mapping[str, Json]], Any]
    names: frozenset[str]
    """The variables that it uses."""
    mentions: tuple[tuple[str, str | None], ...]
    """Each use of a name, with the key taken from it: `steps.a` is `("steps", "a")`, `steps[x]` `("steps", None)`."""

    def evaluate(self, scope: Mapping[str, Json], where: str) -> Json:
        """Returns its value, given the variables in `scope`. An error's message starts with `where`."""
        try:
            for name in self.names:
                if name not in scope:
                    raise NameError(f"there is no '{name}' here.{suggest(name, scope)}")
            return to_data(self.function(scope))
        except Exception as error:  # an expression can raise whatever Python's operators and Jinja's filters can
            raise RetinueError(f"{where}: {_problem(self.source, error)}") from None


def render(template: Json, scope: Mapping[str, Json], *, where: str) -> Json:
    """Returns the template with its expressions evaluated. Their results are data, and are never evaluated in turn."""
    if isinstance(template, dict):
        return {key: render(item, scope, where=where) for key, item in template.items()}
    if isinstance(template, list):
        return [render(item, scope, where=where) for item in template]
    if not isinstance(template, str) or _OPEN not in template:
        return template
    parts = parse(template, where=where)
    if len(parts) == 1 and isinstance(parts[0], Expression):
        return parts[0].evaluate(scope, where)
    return "".join(part if isinstance(part, str) else as_text(part.evaluate(scope, where)) for part in parts)


def holds(template: Json, scope: Mapping[str, Json], *, where: str) -> bool:
    """Whether a `when` condition is true. False, null, zero and anything empty count as false."""
    return bool(render(template, scope, where=where))


def variables(template: Json) -> set[str]:
    """Returns the names of the variables that the template's expressions use."""
    if isinstance(template, dict | list):
        return set().union(*map(variables, template.values() if isinstance(template, dict) else template))
    parts = _parse(template) if isinstance(template, str) and _OPEN in template else ()
    return {name for part in parts if isinstance(part, Expression) for name in part.names}


def parse(text: str, *, where: str) -> tuple[str | Expression, ...]:
    """Splits text into its literal parts and its expressions. Space around a single expression is dropped."""
    try:
        return _parse(text)
    except RetinueError as error:
        raise RetinueError(f"{where}: {error}") from None


@lru_cache(maxsize=2048)
def _parse(text: str) -> tuple[str | Expression, ...]:
    parts: list[str | Expression] = []
    position = 0
    while (start := text.find(_OPEN, position)) >= 0:
        end = _find_closing_braces(text, start + len(_OPEN))
        parts += [text[position:start], _compile(text[start + len(_OPEN) : end].strip())]
        position = end + 2
    parts.append(text[position:])
    if len(parts) == 3 and not f"{parts[0]}{parts[2]}".strip():
        return (parts[1],)
    return tuple(parts)


def _find_closing_braces(text: str, start: int) -> int:
    """Returns the index of the `}}` that ends the expression, skipping those in its strings and objects."""
    depth = 0
    for token in _STRING_OR_BRACE.finditer(text, start):
        if depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth += (token[0] == "{") - (token[0] == "}")
    raise RetinueError(f"`{_OPEN} {_short(text[start:])}` has no closing `}}}}`. Check its braces and quotes")


def _compile(source: str) -> Expression:
    try:
        if not source:
            raise ValueError("the expression is empty")
        function, tree = compile_expression(source)
    except Exception as error:  # Jinja's syntax errors, ours, and Python's own limits on nesting
        raise RetinueError(_problem(source, error)) from None
    keys: dict[int, str] = {}
    for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
        if isinstance(node, nodes.Getattr):
            keys[id(node.node)] = node.attr
        elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
            keys[id(node.node)] = str(node.arg.value)
    used = [name for name in tree.find_all(nodes.Name) if name.ctx == "load" and name.name not in GLOBALS]
    mentions = tuple((name.name, keys.get(id(name))) for name in used)
    return Expression(source, function, frozenset(name for name, _ in mentions), mentions)


def _problem(source: str, error: Exception) -> str:
    reason = "it is nested too deeply" if isinstance(error, RecursionError) else _short(str(error), 300)
    return f"in `{_OPEN} {_short(source)} }}}}`: {reason}"


def _short(text: str, limit: int = 120) -> str:
    return " ".join(text[:limit].split()) + ("…" if len(text) > limit else "")
