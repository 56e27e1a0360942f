"""Digests a name in a project's Python files together with the helpers, classes and constants that it uses.

It reads source and never looks at values. So a cache, a counter or a secret from the environment changes no digest,
and every process gets the same one. It follows imports as far as the project's own files go.
"""

import ast
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from typing import TypeAlias

from retinue.types.values import fingerprint

Symbol: TypeAlias = tuple[str, str]
"""A module's name, and a dotted name within it. With "" for the second, it is the whole module."""

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_OUR_DECORATORS = ("retinue.tool", "retinue.subagent")


class SourceIndex:
    """The Python files under one folder, each parsed at its first use."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._modules: dict[str, _Module | None] = {}
        self._expanded: dict[Symbol, tuple[str, list[Symbol]]] = {}

    def reach(self, start: Symbol, leave_out: Container[Symbol] = ()) -> set[Symbol]:
        """The symbol and all that it uses, directly or not."""
        found, queue = set(), [start]
        while queue:
            module, name = symbol = queue.pop()
            if symbol not in found and (module, name.partition(".")[0]) not in leave_out:
                found.add(symbol)
                if symbol not in self._expanded:
                    self._expanded[symbol] = self._expand(module, name)
                queue += self._expanded[symbol][1]
        return found

    def digest(self, reached: set[Symbol]) -> str:
        """A digest of the source of what `reach` found. Comments, layout and file names do not count."""
        return fingerprint(sorted({self._expanded[symbol][0] for symbol in reached} - {""}))

    def _has(self, module: str) -> bool:
        """Whether that module is a file or a folder of the project."""
        return self._module(module) is not None

    def _module(self, name: str) -> "_Module | None":
        if name not in self._modules:
            self._modules[name] = _read_module(self._root, name)
        return self._modules[name]

    def _expand(self, module_name: str, dotted: str) -> tuple[str, list[Symbol]]:
        """A symbol's own source, and the symbols that it uses. One from an installed package is only its name."""
        if (module := self._module(module_name)) is None:
            return f"{module_name}.{dotted}", []
        if not dotted:  # as in `getattr(helpers, name)`, which could be any of its names
            return "", [(module_name, name) for name in (*module.statements, *module.imports)]
        name, _, rest = dotted.partition(".")
        statements = module.statements.get(name, [])
        used = [(module_name, found) for statement in statements for found in _names_used(statement)]
        for source, imported in module.imports.get(name, ()):
            used.append((source, ".".join(filter(None, (imported, rest)))))
        if self._has(f"{module_name}.{name}"):
            used.append((f"{module_name}.{name}", rest))
        if not statements and name not in module.imports:
            used += [(source, dotted) for source, _ in module.imports.get("*", ()) if self._has(source)]
        return "\n".join(map(_outline, statements)), used


class _Module:
    """One file: where each of its names comes from."""

    def __init__(self, tree: ast.Module, package: str) -> None:
        self.imports: dict[str, list[Symbol]] = defaultdict(list)
        """What each name was imported as, whether at the top of the file or within a function."""
        self.statements: dict[str, list[ast.stmt]] = defaultdict(list)
        """The statements that define each name or add to it, such as `RATES["eur"] = 1` and `@agent.tool`."""
        for node in ast.walk(tree):
            self._add_imports(node, package)
        for statement in tree.body:
            if not (isinstance(statement, ast.If) and "__name__" in _names_used(statement.test)):
                self._drop_our_options(statement)
                for name in set(self._names_set(statement)):
                    self.statements[name].append(statement)

    def _add_imports(self, node: ast.AST, package: str) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                self.imports[alias.asname or top].append((alias.name if alias.asname else top, ""))
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # too many dots, which Python refuses too once it gets there
                source = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    self.imports[alias.asname or alias.name].append((source, alias.name))

    def _is_ours(self, node: ast.expr) -> bool:
        """Whether it is `tool` or `subagent`, called or not, under whichever name they were imported."""
        name, _, rest = _dotted(node.func if isinstance(node, ast.Call) else node).partition(".")
        return any(".".join(filter(None, (*found, rest))) in _OUR_DECORATORS for found in self.imports.get(name, ()))

    def _drop_our_options(self, statement: ast.stmt) -> None:
        """A new timeout or description is no new code. Of the options, only `deps` is something that the code uses."""
        for node in ast.walk(statement):
            if isinstance(node, _DEFINITIONS) and any(map(self._is_ours, node.decorator_list)):
                node.decorator_list = [found for found in node.decorator_list if not self._is_ours(found)]
                node.body = node.body if ast.get_docstring(node) is None else node.body[1:]
            elif isinstance(node, ast.Call) and self._is_ours(node):
                node.keywords = [keyword for keyword in node.keywords if keyword.arg == "deps"]

    def _names_set(self, statement: ast.stmt) -> Iterator[str]:
        pending: list[ast.AST] = [statement]
        while pending:
            if isinstance(node := pending.pop(), _DEFINITIONS):
                yield node.name
                owners = (_first_name(decorator) for decorator in node.decorator_list)
                yield from (name for name in owners if name not in self.imports)
            elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
                yield _first_name(node)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):  # it may change what it is given
                yield from map(_first_name, (node.value.func, *node.value.args))
            elif not isinstance(node, ast.comprehension):
                pending += ast.iter_child_nodes(node)


def _read_module(root: Path, name: str) -> _Module | None:
    path = root.joinpath(*name.split("."))
    for file, package in ((path / "__init__.py", name), (path.parent / f"{path.name}.py", name.rpartition(".")[0])):
        with suppress(OSError, SyntaxError, ValueError):
            return _Module(ast.parse(file.read_bytes()), package)
    return _Module(ast.Module([], []), name) if path.is_dir() else None


def _outline(statement: ast.stmt) -> str:
    """The statement's tree as text. Unlike `ast.unparse`, it takes any depth, and is the same in newer Pythons."""
    parts = []
    for node in ast.walk(statement):
        for name, value in ast.iter_fields(node):
            if value is not None and value != []:
                items = value if isinstance(value, list) else [value]
                parts.append((name, [type(item).__name__ if isinstance(item, ast.AST) else item for item in items]))
        parts.append(("", []))
    return ascii((type(statement).__name__, parts))


def _dotted(node: ast.AST) -> str:
    """`a.b.c` for that expression, and "" for any that is not a name with its attributes."""
    if isinstance(node, ast.Attribute):
        return (owner := _dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _first_name(node: ast.AST) -> str:
    """`a` for `a.b["c"](d)`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return _dotted(node)


def _names_used(node: ast.AST) -> Iterator[str]:
    """Local names come too. One that is also a global's name costs at worst a needless rerun."""
    pending = [node]
    while pending:
        if name := _dotted(node := pending.pop()):
            yield name
        else:
            pending += ast.iter_child_nodes(node)
