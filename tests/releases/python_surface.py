"""Lists what Python programs can use: the exports, their signatures and members, and the fields of what they return."""

import dataclasses
import inspect
import re
import sys
from typing import Unpack, get_args, get_origin

from pydantic import BaseModel

import retinue
import retinue.stack
import retinue.testing

MADE_BY_RETINUE = ("Run", "Task")
"""Users never call these constructors."""


def python_surface():
    for module in (retinue, retinue.testing):
        for name in module.__all__:
            yield from _export(f"python {module.__name__}.{name}", getattr(module, name))
    yield from _export("python retinue.stack.Stack", retinue.stack.Stack)

    async def example(run: retinue.Run): ...

    for decorator, decorated in (("subagent", retinue.subagent(lambda: 0, name="a")), ("team", retinue.team(example))):
        yield from _fields(f"python retinue.{decorator}", "returns ", type(decorated))


def _export(subject, export):
    yield f"{subject}: exists"
    if inspect.isfunction(export):
        yield from _function(subject, export, skip=0)
    if not inspect.isclass(export):
        return
    if inspect.isfunction(export.__init__) and export.__name__ not in MADE_BY_RETINUE:
        yield from _function(subject, export.__init__, skip=1)
    for base in export.__mro__[1:-1]:
        if not _is_ours(base) or base.__name__ in retinue.__all__:
            yield f"{subject}: is a {base.__name__}"
    for name in _members(export):
        yield f"{subject}.{name}: exists"
        if inspect.isfunction(member := inspect.getattr_static(export, name, None)):
            yield from _function(f"{subject}.{name}", member, skip=1)


def _function(subject, function, skip):
    signature, scope = inspect.signature(function), inspect.unwrap(function).__globals__
    if inspect.iscoroutinefunction(function):
        yield f"{subject}: is async"
    for index, parameter in enumerate(list(signature.parameters.values())[skip:]):
        kind, annotation = parameter.kind, _resolve(parameter.annotation, scope)
        name = f"argument {index}" if kind is parameter.POSITIONAL_ONLY else parameter.name
        if kind is parameter.VAR_KEYWORD and get_origin(annotation) is Unpack:
            [options] = get_args(annotation)
            yield from (f"{subject}: takes {key} by keyword" for key in options.__annotations__)
            yield from (f"{subject}: requires {key}" for key in options.__required_keys__)
        elif kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{subject}: takes any {'keywords' if kind is parameter.VAR_KEYWORD else 'further arguments'}"
        else:
            if kind is not parameter.POSITIONAL_ONLY:
                yield f"{subject}: takes {name} by keyword"
            if kind is not parameter.KEYWORD_ONLY:
                yield f"{subject}: takes {name} at position {index}"
            if parameter.default is parameter.empty:
                yield f"{subject}: requires {name}"
            elif isinstance(parameter.default, str | int | float | tuple | None):
                yield f"{subject}: defaults {name} to {parameter.default!r}"
    yield from _fields(subject, "returns ", _resolve(signature.return_annotation, scope))


def _fields(subject, path, annotation, enclosing=()):
    """By their path from the result, since the names of the result classes are not exported."""
    for inner in get_args(annotation):
        yield from _fields(subject, path, inner, enclosing)
    if not (inspect.isclass(annotation) and _is_ours(annotation)) or annotation in enclosing:
        return
    types = {}
    for base in reversed(annotation.__mro__):
        scope = vars(sys.modules[base.__module__])
        types |= {name: _resolve(hint, scope) for name, hint in inspect.get_annotations(base).items()}
    for name in _members(annotation):
        yield f"{subject}: {path}.{name}"
        yield from _fields(subject, f"{path}.{name}", types.get(name), (*enclosing, annotation))


def _members(cls):
    """The public methods, fields and instance attributes that Retinue gives a class."""
    names = set()
    for base in filter(_is_ours, cls.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        if "__init__" in vars(base) and not dataclasses.is_dataclass(base):
            names |= set(re.findall(r"\bself\.(\w+)(?::[^=\n]+)? = ", inspect.getsource(base.__init__)))
    if issubclass(cls, BaseModel):
        names -= set(dir(BaseModel))
    dunders = {"__enter__", "__exit__", "__aenter__", "__aexit__"}
    return {name for name in names if not name.startswith("_") or name in dunders}


def _is_ours(cls):
    return cls.__module__.startswith("retinue.")


def _resolve(annotation, scope):
    """None for a name that is imported only for type checking."""
    try:
        return eval(annotation, dict(scope)) if isinstance(annotation, str) else annotation
    except NameError:
        return None
