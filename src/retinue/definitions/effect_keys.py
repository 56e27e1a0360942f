"""A user's key for the calls of a `once` tool. Calls with one key are one act, and calls with two keys are two."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from types import CodeType
from typing import Any

from retinue.definitions.expressions import render
from retinue.definitions.signatures import Signature
from retinue.types.errors import RetinueError, suggest
from retinue.types.options import EffectKeyOption, KeyScope
from retinue.types.values import Json, fingerprint, from_json, to_json


@dataclass(frozen=True)
class KeyRule:
    """How a tool's calls get their keys."""

    make: Callable[[dict[str, Json], Json], Json]
    """Gives the key, from a call's arguments and its task's input."""
    scope: KeyScope
    digest: str
    """Changes with the rule. Keys that different rules have made say nothing about each other."""


def rule_from_function(key: Callable[..., object], scope: KeyScope, tool: str, signature: Signature) -> KeyRule:
    """The rule of `@tool(key=...)`. The function gets the arguments that it names, or else all of them as one dict."""
    defaults = {found.name: found.default for found in signature.parameters if found.default is not found.empty}
    known, wanted = [found.name for found in signature.parameters], ["arguments"]
    with suppress(ValueError):  # as for `operator.itemgetter`, which has no signature
        wanted = list(inspect.signature(key).parameters)
    unknown = [name for name in wanted if name not in known]
    if unknown and len(wanted) > 1:
        raise RetinueError(
            f"@tool {tool}: its key takes {unknown[0]!r}, which the tool does not.{suggest(unknown[0], known)}"
        )

    def make(arguments: dict[str, Json], _: Json) -> Json:
        values = defaults | from_json(signature.fields, arguments)
        return to_json(key(values) if unknown else key(**{name: values[name] for name in wanted}))

    code = getattr(key, "__code__", None)
    return KeyRule(make, scope, fingerprint(scope, _describe(code) if code else repr(key).partition(" at 0x")[0]))


def _describe(value: Any) -> Json:
    """A lambda has no source of its own to digest, so this goes by its bytecode."""
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, value.co_varnames, [_describe(part) for part in value.co_consts]]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def rule_from_team(options: Mapping[str, EffectKeyOption], tool: str) -> KeyRule | None:
    """The rule that a team's `effect_keys` has for a tool: under its name, or else the first pattern that fits."""
    option = options.get(tool) or next((found for name, found in options.items() if fnmatchcase(tool, name)), None)
    if option is None:
        return None
    return KeyRule(
        lambda arguments, input: render(option.key, {"args": arguments, "input": input}, where="effect_keys"),
        option.scope,
        fingerprint(option.scope, option.key),
    )
