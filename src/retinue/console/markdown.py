"""Markdown from models and tools, as a tree of harmless elements, so that the page never parses HTML."""

import re

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pydantic import BaseModel

_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)


class Element(BaseModel):
    """An HTML element that is safe to build."""

    tag: str
    attributes: dict[str, str] = {}
    children: "list[Element | str]" = []


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))


_PARSER = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
_MAX_DEPTH = 40


def render(text: str) -> list[Element | str]:
    """Parses Markdown into elements and texts."""
    top = Element(tag="div")
    _build(_PARSER.parse(text), [top])
    return top.children


def _build(tokens: list[Token], ancestors: list[Element]) -> None:
    for token in tokens:
        parent = ancestors[-1]
        if token.nesting < 0:
            ancestors.pop()
        elif token.nesting > 0 and (token.hidden or len(ancestors) > _MAX_DEPTH):
            ancestors.append(parent)
        elif token.nesting > 0:
            kept = {name: str(value) for name, value in token.attrs.items() if name in ("href", "start")}
            ancestors.append(Element(tag=token.tag, attributes=kept))
            parent.children.append(ancestors[-1])
        elif token.type == "inline":
            _build(token.children or [], ancestors)
        else:
            parent.children.append(_leaf(token))


def _leaf(token: Token) -> Element | str:
    match token.type:
        case "fence" | "code_block":
            return Element(tag="pre", children=[token.content])
        case "code_inline":
            return Element(tag="code", children=[token.content])
        case "softbreak" | "hardbreak":  # a model's line breaks are meant, so they are kept
            return Element(tag="br")
        case "hr":
            return Element(tag="hr")
    return token.content
