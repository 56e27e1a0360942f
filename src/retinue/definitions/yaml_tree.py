"""YAML 1.2 as a tree of JSON values that remember their lines.

ruamel.yaml parses. The tree is built here from its events, because limits must hold before anything is expanded,
and because only JSON's types are wanted: a date stays text, and a key is the text that was written.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from retinue.types.errors import RetinueError
from retinue.types.values import Json

MAX_DEPTH = 64
MAX_ALIASED = 4 * 2**20
"""About how many bytes of JSON all the aliases of a file may stand for."""

_KEYWORDS = {
    raw_text: value
    for word, value in {"null": None, "~": None, "": None, "true": True, "false": False}.items()
    for raw_text in (word, word.title(), word.upper())
}
_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("map", "seq", "str", "int", "float", "bool", "null")}


@dataclass
class Node:
    """A YAML value and the line that it is on."""

    line: int
    """For a value in a mapping, this is the line of its key."""
    value: "dict[str, Node] | list[Node] | str | float | None"
    raw_text: str | None = None
    """A scalar as it was written. None for a list or a mapping."""
    size: int = 8
    """About how many bytes of JSON it stands for. With `height`, this limits what aliases can expand to."""
    height: int = 0
    is_merge_key: bool = False

    def data(self) -> Json:
        """Returns the value as JSON data."""
        if isinstance(self.value, dict):
            return {key: node.data() for key, node in self.value.items()}
        return [node.data() for node in self.value] if isinstance(self.value, list) else self.value


def parse_yaml(text: str, name: str) -> Node:
    """Parses one YAML document, or raises `RetinueError` with `name`, the line and a likely fix."""
    try:
        return _Builder(YAML(typ="safe", pure=True).parse(text), name).document()
    except MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed far below the line that is at fault.
        unclosed = re.search("quoted|flow|simple key", error.context or "")
        line = (error.context_mark if unclosed else error.problem_mark).line
        hint = _hint(text.split("\n")[: line + 1])
        raise RetinueError(f"{name}:{line + 1}: not valid YAML: {error.problem}.{hint}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise RetinueError(f"{name}:{line}: remove the control character U+{error.character:04X}") from None
    except (AssertionError, ValueError, OverflowError) as error:  # `%YAML 1.9`, or an escape past Unicode's end
        raise RetinueError(f"{name}: not valid YAML 1.2: {error}") from None


def _hint(lines: list[str]) -> str:
    """Returns the likely fix for a syntax error on the last of these lines."""
    line = lines[-1]
    if line.startswith("```"):
        return " Remove the Markdown fence, ```."
    for number, above in enumerate(lines, 1):  # such a line reads as text, so the parser stumbles further down
        if re.match(r"[ -]*\w*:?\u00a0", above):
            return f" Line {number} has a no-break space, as text copied from a web page may. Type a plain space."
    if "\t" in line:
        return " Use spaces, not tabs."
    if "${" in line or line.count(": ") > 1:
        return " Put quotes around a value that holds `: `, or that holds `${` inside brackets or braces."
    return " Check the indentation, quotes and brackets."


def _parse_scalar(text: str) -> str | float | None:
    """Types an unquoted scalar by YAML 1.2's core schema, except that infinity stays text, as JSON has none."""
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if re.fullmatch(r"[-+]?[0-9]{1,1000}", text):
        return int(text)
    if re.fullmatch(r"0o[0-7]{1,1000}|0x[0-9a-fA-F]{1,1000}", text):
        return int(text, 0)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", text) and math.isfinite(float(text)):
        return float(text)
    return text


class _Builder:
    def __init__(self, stream: Iterator[Any], name: str) -> None:
        self._stream = stream
        self._name = name
        self._anchors: dict[str, Node] = {}
        self._aliased = 0

    def document(self) -> Node:
        starts = (event for event in self._stream if isinstance(event, events.DocumentStartEvent))
        roots = (self._node(next(self._stream), 0) for _ in starts)
        filled = (root for root in roots if root.value is not None)
        first = next(filled, Node(1, None))
        if second := next(filled, None):
            raise self._error(second.line, "a second YAML document starts here. Remove the `---` above it")
        return first

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, line, depth)
        if depth > MAX_DEPTH:
            raise self._error(line, f"nested more than {MAX_DEPTH} deep")
        if event.tag and event.tag not in _CORE_TAGS:
            raise self._error(line, f"the tag {event.tag} is not supported. If this is text, put quotes around it")
        if isinstance(event, events.ScalarEvent):
            is_text = event.tag.endswith(":str") if event.tag else event.style
            node = Node(line, event.value if is_text else _parse_scalar(event.value), event.value, 8 + len(event.value))
            node.is_merge_key = event.value == "<<" and not is_text
        else:
            children = []
            while not isinstance(child := next(self._stream), events.CollectionEndEvent):
                children.append(self._node(child, depth + 1))
            value = self._mapping(children) if isinstance(event, events.MappingStartEvent) else children
            height = 1 + max((child.height for child in children), default=0)
            node = Node(line, value, None, 8 + sum(child.size for child in children), height)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, anchor: str, line: int, depth: int) -> Node:
        if (node := self._anchors.get(anchor)) is None:
            raise self._error(line, f"no complete &{anchor} comes before *{anchor}. If this is text, quote it")
        self._aliased += node.size
        if self._aliased > MAX_ALIASED or depth + node.height > MAX_DEPTH:
            limits = f"{MAX_ALIASED // 2**20} MiB or {MAX_DEPTH} levels"
            raise self._error(line, f"the aliases expand to more than {limits}. Use fewer aliases inside anchors")
        return node

    def _mapping(self, children: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        for key, node in zip(children[::2], children[1::2], strict=True):
            if key.raw_text is None:
                raise self._error(key.line, "a key must be text. An expression is written ${{ ... }}, with the $")
            if first := own.get(key.raw_text):
                raise self._error(key.line, f"'{key.raw_text}' is given twice, first on line {first.line}. Remove one")
            own[key.raw_text] = replace(node, line=key.line)
        if any(key.is_merge_key for key in children[::2]) and (merge := own.pop("<<")):
            for source in merge.value if isinstance(merge.value, list) else [merge]:
                if not isinstance(source.value, dict):
                    raise self._error(merge.line, "`<<` takes a mapping, or a list of mappings")
                own = source.value | own
        return own

    def _error(self, line: int, message: str) -> RetinueError:
        return RetinueError(f"{self._name}:{line}: {message}")
