"""Comparing a statement with its source, without a model."""

import re

_COMMON = """a about also an and are as at be because been but by can did do does due for from had has have how i if in
into is it its made make many may much must of on or so than that the their them then there these they this to was we
were what when where which while who why will with would you your passage""".split()  # noqa: SIM905


def terms(text: str) -> list[str]:
    """Its words that carry meaning, cut to a rough stem. Chinese and Japanese count by the character."""
    words = re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text.lower())
    return [word if word.isdigit() else word.removesuffix("s")[:6] for word in words if word not in _COMMON]


def figures(text: str) -> set[str]:
    """Its numbers and currency signs."""
    return {found.replace(",", "") for found in re.findall(r"\d+(?:[.,]\d+)*|[$€£¥]", text)}


def sentences(text: str) -> list[str]:
    return [sentence for sentence in re.split(r"(?<=[.!?])\s+|(?<=。)", text.strip()) if sentence]


def is_quoted(statement: str, source: str) -> bool:
    """Whether a sentence of the source begins with the statement's words, whatever their punctuation."""
    words = re.findall(r"\d[\d.,]*\d|\w+", statement.lower())
    return any(re.findall(r"\d[\d.,]*\d|\w+", one.lower())[: len(words)] == words for one in sentences(source))


def objection(statement: str, source: str, question: str) -> str | None:
    """Why the source cannot be where the statement comes from, if that is plain to see."""
    if missing := figures(statement) - figures(source):
        return f"The source does not have {', '.join(sorted(missing))}."
    own = set(terms(statement)) - set(terms(question))
    foreign = own - set(terms(source))
    if not own:
        return "It only repeats the question."
    if len(foreign) > len(own) * 0.5:
        return "Most of its words are not in the source."
    return None
