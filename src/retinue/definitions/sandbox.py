"""The Jinja dialect of `${{ }}`: JSON data in, JSON data out, and nothing else within reach."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from jinja2 import StrictUndefined, Undefined, nodes
from jinja2.environment import TemplateExpression
from jinja2.filters import make_attrgetter
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range
from jinja2.visitor import NodeTransformer

from retinue.types.errors import suggest
from retinue.types.values import MAX_VALUE_BYTES, Json, as_text

_MAX_BITS = 10_000
_MAX_WIDTH = 100_000

# Only these are allowed. The other filters and methods make HTML, draw random numbers or allocate without bound.
_JINJA_FILTERS = (
    "abs", "capitalize", "count", "d", "default", "dictsort", "first", "float", "groupby", "int", "items", "last",
    "length", "list", "lower", "map", "max", "min", "reject", "rejectattr", "reverse", "select", "selectattr", "sort",
    "striptags", "sum", "title", "trim", "truncate", "unique", "upper", "urlencode", "wordcount",
)  # fmt: skip
_JINJA_FILTERS_WITH_A_SIZE = ("batch", "indent", "round", "slice")
METHODS = (
    "capitalize", "count", "endswith", "find", "get", "index", "isdigit", "items", "join", "keys", "lower", "lstrip",
    "removeprefix", "removesuffix", "replace", "rsplit", "rstrip", "split", "splitlines", "startswith", "strip",
    "title", "upper", "values",
)  # fmt: skip
_CALL_METHOD = "call method"  # the space keeps an expression from naming this filter


class _Missing(StrictUndefined):
    """The value of a key that does not exist. Using it raises an error that suggests the nearest key."""

    @property
    def _undefined_message(self) -> str:
        owner, name = self._undefined_obj, self._undefined_name
        if self._undefined_hint:
            return self._undefined_hint
        if isinstance(owner, Mapping):
            return f"there is no key {name!r}.{suggest(str(name), map(str, owner))}"
        kind = {str: "text", list: f"a list of {len(owner) if isinstance(owner, list) else 0}", type(None): "null"}
        return f"there is no {name!r} in {kind.get(type(owner), 'a number or boolean')}"


def to_data(value: Any) -> Json:
    """Converts an expression's result to JSON data. Lazy filters are run, and a missing value raises its error."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, str | Undefined):
        return str(value)
    if isinstance(value, Mapping):
        return {key if type(key) is str else _text(key): to_data(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [to_data(item) for item in value]
    raise TypeError(f"a {type(value).__name__} is not JSON data")


def _text(value: Any) -> str:
    return as_text(to_data(value))


def _check_size(size: float, limit: int = MAX_VALUE_BYTES) -> None:
    if size > limit:
        raise ValueError("the result would be too large")


def _replace(text: Any, old: Any, new: Any, count: int = -1) -> str:
    whole, old, new = _text(text), _text(old), _text(new)
    _check_size(whole.count(old) * (len(new) - len(old)))
    return whole.replace(old, new, count)


def _join(items: Iterable[Any], d: str = "", attribute: str | int | None = None) -> str:
    parts = [_text(item) for item in map(make_attrgetter(_SANDBOX, attribute), items)]
    _check_size(len(parts) * len(d))
    return d.join(parts)


def _format(text: str, *values: Any, **named: Any) -> str:
    if re.search(r"%(?:\([^)]*\))?[-+ #.\d]{0,16}(?:\*|\d{4})", text):
        raise ValueError("the result would be too large")
    return str(text % (to_data(named) or tuple(to_data(values))))


def _to_json(value: Any, indent: int | None = None) -> str:
    _check_size(indent or 0, 16)
    return json.dumps(to_data(value), ensure_ascii=False, indent=indent)


def _with_size_check(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(value: Any, *args: Any, **kwargs: Any) -> Any:
        for size in (*args, *kwargs.values()):
            _check_size(abs(size) if isinstance(size, int) else 0, _MAX_WIDTH)
        return function(value, *args, **kwargs)

    return checked


def _call_method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(owner, str) and name == "replace":
        return _replace(owner, *args, **kwargs)
    if isinstance(owner, str) and name == "join":
        return _join(*args, d=owner)  # type: ignore[misc]
    return getattr(owner, name)(*args, **kwargs)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self) -> None:
        super().__init__(undefined=_Missing, optimized=False)
        self.globals = {"range": safe_range, "dict": dict, "null": None}
        self.filters = {
            **{name: self.filters[name] for name in _JINJA_FILTERS},
            **{name: _with_size_check(self.filters[name]) for name in _JINJA_FILTERS_WITH_A_SIZE},
            "format": _format,
            "join": _join,
            "replace": _replace,
            "string": _text,
            "tojson": _to_json,
            "fromjson": json.loads,
            _CALL_METHOD: _call_method,
        }

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Only data is looked up, so `input.items` is that key or an error, and never a method."""
        if isinstance(argument, Undefined):
            return argument
        if isinstance(obj, tuple) and argument in getattr(obj, "_fields", ()):  # what `groupby` gives
            return getattr(obj, argument)
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return self.undefined(obj=obj, name=argument)

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%" and isinstance(left, str):
            return _format(left, *(right if isinstance(right, tuple) else [right]))
        if isinstance(left, int) and isinstance(right, int):
            _check_size(
                left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length(), _MAX_BITS
            )
        elif operator == "*" and (isinstance(left, int) or isinstance(right, int)):
            times, repeated = (left, right) if isinstance(left, int) else (right, left)
            if isinstance(repeated, str | list | tuple):
                _check_size(times * len(_text(repeated)))
        return super().call_binop(context, operator, left, right)


_SANDBOX = _Sandbox()
GLOBALS = frozenset(_SANDBOX.globals)


class _Dialect(NodeTransformer):
    """Checks the syntax tree, so that an unknown filter or method is refused when the team is loaded.

    It also rewrites `~` and method calls to filters of ours, which write values as JSON and limit sizes, and makes
    `last.ID` null where `last` is.
    """

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        method = node.node if isinstance(node, nodes.Call) else None  # before `visit_Getattr` can replace it
        node = super().generic_visit(node)
        if isinstance(node, nodes.Filter | nodes.Test):
            kind, known = ("filter", _SANDBOX.filters) if isinstance(node, nodes.Filter) else ("test", _SANDBOX.tests)
            if node.name not in known:
                raise ValueError(f"there is no {kind} '{node.name}'.{suggest(node.name, filter(str.isalpha, known))}")
        if isinstance(node, nodes.Concat):  # `~` writes a list as JSON, as text does
            node.nodes = [nodes.Filter(part, "string", [], [], None, None) for part in node.nodes]
        if isinstance(node, nodes.Call) and isinstance(method, nodes.Getattr):
            if method.attr not in METHODS:
                raise ValueError(f"there is no method '{method.attr}'.{suggest(method.attr, METHODS)}")
            arguments = [nodes.Const(method.attr), *node.args]
            return nodes.Filter(method.node, _CALL_METHOD, arguments, node.kwargs, node.dyn_args, node.dyn_kwargs)
        return node

    def visit_Getattr(self, node: nodes.Getattr | nodes.Getitem) -> nodes.Node:
        """In a loop's first round, `last` is null, and so is each step of it."""
        if isinstance(node.node, nodes.Name) and node.node.name == "last":
            return nodes.CondExpr(nodes.Name("last", "load"), self.generic_visit(node), nodes.Const(None))
        return self.generic_visit(node)

    visit_Getitem = visit_Getattr


def compile_expression(source: str) -> tuple[Callable[[Mapping[str, Json]], Any], nodes.Node]:
    """Returns a function that evaluates the expression in a scope, and the expression's syntax tree."""
    parser = Parser(_SANDBOX, source, state="variable")
    expression = parser.parse_expression()
    if not parser.stream.eos:
        raise ValueError(f"unexpected {parser.stream.current.value!r}")
    assignment = nodes.Assign(nodes.Name("result", "store"), _Dialect().visit(expression))
    tree = nodes.Template([assignment]).set_lineno(1).set_environment(_SANDBOX)
    assert isinstance(tree, nodes.Template)
    return TemplateExpression(_SANDBOX.from_string(tree), undefined_to_none=False), tree
