"""Digests of a project's tools and Python subagents, which tell `--latest` whose code has changed."""

import inspect
from dataclasses import dataclass
from pathlib import Path

from retinue.definitions.source_index import SourceIndex, Symbol
from retinue.definitions.subagents import Subagent
from retinue.definitions.tools import tool_of


@dataclass(frozen=True)
class CodeDigests:
    """By name. Each digest covers the project's code that the tool or the subagent uses."""

    tools: dict[str, str]
    subagents: dict[str, str]
    inner_tools: dict[str, list[str]]
    """The other tools that each tool may call."""


def digest_code(root: Path, symbols: dict[Symbol, object]) -> CodeDigests:
    """`symbols` has each name that a file of the project has for a tool or a subagent."""
    index, code = SourceIndex(root), CodeDigests({}, {}, {})
    tools = {symbol: tool for symbol, found in symbols.items() if (tool := tool_of(found))}
    subagents = symbols.keys() - tools.keys()
    for symbol, found in symbols.items():
        if isinstance(found, Subagent) and found.name not in code.subagents:
            # Tools and other subagents count only where it has called them, and its journal says where that is.
            others = {other for other in symbols if symbols[other] is not found}
            code.subagents[found.name] = index.digest(index.reach(symbol, others))[:16]
        elif (tool := tools.get(symbol)) and tool.name not in code.tools:
            # A tool's recorded result covers the tools that it called, so their code is part of its own.
            reached = index.reach(symbol, subagents)
            if inspect.isfunction(function := tool.signature.function):  # a loop may have given the tool its name
                reached |= index.reach((function.__module__, function.__qualname__), subagents)
            code.tools[tool.name] = index.digest(reached)[:16]
            code.inner_tools[tool.name] = sorted({tools[inner].name for inner in reached & tools.keys()} - {tool.name})
    return code
