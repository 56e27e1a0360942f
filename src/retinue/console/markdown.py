"""Markdown from models and tools, as a tree of harmless elements, so that the page never parses HTML."""

import re

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pydantic import BaseModel

_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)


class Element(BaseModel):
    tag: str
    attributes: dict[str, str] = {}
    children: "list[Element | str]" = []


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))


_PARSER = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")
_DEEPEST = 40


def render(text: str) -> list[Element | str]:
    top = Element(tag="div")
    _build(_PARSER.parse(text), [top])
    return top.children


def _build(tokens: list[Token], open_: list[Element]) -> None:
    for token in tokens:
        parent = open_[-1]
        if token.nesting < 0:
            open_.pop()
        elif token.nesting > 0 and (token.hidden or len(open_) > _DEEPEST):
            open_.append(parent)
        elif token.nesting > 0:
            kept = {name: str(value) for name, value in token.attrs.items() if name in ("href", "start")}
            open_.append(Element(tag=token.tag, attributes=kept))
            parent.children.append(open_[-1])
        elif token.type == "inline":
            _build(token.children or [], open_)
        else:
            parent.children.append(_leaf(token))


def _leaf(token: Token) -> Element | str:
    match token.type:
        case "fence" | "code_block":
            return Element(tag="pre", children=[token.content])
        case "code_inline":
            return Element(tag="code", children=[token.content])
        case "softbreak" | "hardbreak":  # models end lines where they mean them to end
            return Element(tag="br")
        case "hr":
            return Element(tag="hr")
    return token.content
