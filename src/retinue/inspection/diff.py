"""Two runs, task by task."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, zip_longest
from typing import Any

from retinue.inspection import messages
from retinue.inspection.answers import Diff, Difference, Side, TaskDiff
from retinue.inspection.execution import Execution
from retinue.inspection.matching import excerpt
from retinue.inspection.runs import summary_of, usage_of
from retinue.types.values import Json, as_text

_ABSENT: Any = object()
_MOST = 5
"""Differences listed for one value."""
_CONTENDERS = 50
_GIVEN = ("version", "model", "input")


@dataclass
class _Pair:
    a: Any
    b: Any
    forgotten: bool
    calls_differ: bool = False

    def differ(self, *columns: str) -> bool:
        if self.forgotten:  # its digests went with its content
            columns = tuple(name for name in columns if name not in ("input", "output"))
        return not (self.a and self.b) or any(self.a[name] != self.b[name] for name in columns)

    @property
    def same(self) -> bool:
        # Errors count by type alone: a traceback differs with any edit of the file.
        return not (self.calls_differ or self.differ(*_GIVEN, "status", "output", "error_type"))


async def diff(a: Execution, b: Execution, everything: bool, limit: int, offset: int) -> Diff:
    whole = _Pair(a.root, b.root, bool(a.run["forgotten_at"] or b.run["forgotten_at"]))
    pairs = await _pairs(a, b, whole.forgotten)
    differing = [pair for pair in pairs if not pair.same]
    page = (pairs if everything else differing)[offset : offset + limit]
    for execution, tasks in ((a, [pair.a for pair in page]), (b, [pair.b for pair in page])):
        await execution.lens.load(task[name] for task in filter(None, tasks) for name in ("output", "error"))
    await a.load([a.root, *(pair.a for pair in page if pair.a and not pair.same)])
    await b.load([b.root, *(pair.b for pair in page if pair.b and not pair.same)])
    tasks_diffs = [
        TaskDiff(
            key=(pair.b or pair.a)["key"],
            agent=(pair.b or pair.a)["agent"],
            a=_side(a, pair.a),
            b=_side(b, pair.b),
            differences=await _differences(a, b, pair) if pair.a and pair.b and not pair.same else [],
        )
        for pair in page
    ]
    return Diff(
        a=summary_of(a.run),
        b=summary_of(b.run),
        differences=await _differences(a, b, whole),
        first=await _first(a, b, differing),
        forgotten=whole.forgotten,
        same=len(pairs) - len(differing),
        differing=len(differing),
        tasks=tasks_diffs,
    )


async def _pairs(a: Execution, b: Execution, forgotten: bool) -> list[_Pair]:
    """By what they were given, so that an inserted item shifts nothing; the rest by key."""
    partner: dict[str, Any] = {}
    left = {task["task_id"]: task for task in a.tasks}
    for column in ("identity", "key"):
        free = {task[column]: task for task in left.values()}
        for task in b.tasks:
            if task["task_id"] not in partner and (match := free.pop(task[column], None)):
                partner[task["task_id"]] = left.pop(match["task_id"])
    conduct: dict[str, str] = {}
    for execution in () if forgotten else (a, b):
        conduct |= dict(await execution.lens.reader.fetch("questions.conduct", execution.root["task_id"]))
    pairs = [_Pair(partner.get(task["task_id"]), task, forgotten) for task in b.tasks]
    for pair in pairs:
        pair.calls_differ = bool(pair.a) and conduct.get(pair.a["task_id"]) != conduct.get(pair.b["task_id"])
    return pairs + [_Pair(task, None, forgotten) for task in left.values()]


async def _first(a: Execution, b: Execution, differing: list[_Pair]) -> str | None:
    """The clocks of two runs cannot be compared, so each is asked which difference came first."""

    def earliest(pair: _Pair, task: Any) -> datetime:
        at_once = pair.calls_differ or pair.differ(*_GIVEN)
        return task["created_at"] if at_once else task["ended_at"] or datetime.now().astimezone()

    firsts: list[_Pair] = []
    for side in ("a", "b"):
        ranked = sorted(((earliest(p, task), p) for p in differing if (task := getattr(p, side))), key=lambda x: x[0])
        exact = []
        for when, pair in ranked[:_CONTENDERS]:
            if pair.calls_differ and not pair.differ(*_GIVEN):  # a parent may part only after its first child has
                calls = next(iter(await _unlike_calls(a, b, pair)), (None, None))
                when = max(when, call["started_at"]) if (call := calls[side == "b"]) else when
            exact.append((when, pair))
        firsts += [min(exact, key=lambda x: x[0])[1]] if exact else []
    if not firsts:
        return None
    first = firsts[0] if firsts[0].b is None and firsts[-1].a else firsts[-1]
    return str((first.b or first.a)["key"])


async def _unlike_calls(a: Execution, b: Execution, pair: _Pair) -> list[tuple[Any, Any]]:
    """The calls that only one side made as they are, paired by name."""
    by_name: dict[tuple[str, str], tuple[list[Any], list[Any]]] = {}
    journals = await a.journal(pair.a), await b.journal(pair.b)
    for index, journal in enumerate(journals):
        theirs: dict[tuple[object, ...], list[Any]] = {}
        for call in journals[1 - index]:
            theirs.setdefault(_deed(call), []).append(call)
        for call in journal:
            if call["kind"] not in ("model", "decision") and not (theirs.get(_deed(call)) or [None]).pop():
                by_name.setdefault((call["kind"], call["name"]), ([], []))[index].append(call)
    return [calls for both in by_name.values() for calls in zip_longest(*both)]


def _deed(call: Any) -> tuple[object, ...]:
    return call["kind"], call["name"], call["arguments"], call["result"]


def _side(execution: Execution, task: Any) -> Side | None:
    if task is None:
        return None
    began, ended, output = task["started_at"], task["ended_at"], execution.lens(task["output"])
    return Side(
        key=task["key"],
        status=task["status"],
        reused=task["reused_from"] is not None,
        seconds=(ended - began).total_seconds() if began and ended else None,
        usage=usage_of(task),
        output=None if output is None else excerpt(as_text(output)),
    )


async def _differences(a: Execution, b: Execution, pair: _Pair) -> list[Difference]:
    found: list[Difference] = []
    gone = pair.forgotten

    def add(what: Any, where: str, left: Json, right: Json) -> None:
        listed = [] if gone and what not in ("model", "status") else list(islice(_compare(where, left, right), _MOST))
        hidden = "(forgotten)" if gone else "(differs in what is masked, or in the order of keys)"
        found.extend(Difference(what=what, where=at, a=x, b=y) for at, x, y in listed or [(where, hidden, hidden)])

    def shown(execution: Execution, name: str | None) -> Json:
        return execution.lens(name) if name else _ABSENT

    await a.lens.load([pair.a["error"]])
    await b.lens.load([pair.b["error"]])
    if pair.differ("version"):
        add("definition", "", a.lens(pair.a["definition"]), b.lens(pair.b["definition"]))
    if pair.differ("model"):
        add("model", "", pair.a["model"], pair.b["model"])
    if pair.differ("input"):
        add("input", "", a.lens(pair.a["input"]), b.lens(pair.b["input"]))
    if pair.a is a.root and not gone:
        files = await _files(a), await _files(b)
        if files[0] != files[1]:
            add("input", "files", *map(a.lens.mask, files))
    for left, right in (await _unlike_calls(a, b, pair))[:_MOST] if pair.calls_differ else ():
        add("calls", a.lens.mask((left or right)["name"]), _call(a, left), _call(b, right))
    if pair.differ("status"):
        add("status", "", pair.a["status"], pair.b["status"])
    if pair.differ("output"):
        add("output", "", shown(a, pair.a["output"]), shown(b, pair.b["output"]))
    errors = [execution.lens.message(task["error"]) or _ABSENT for execution, task in ((a, pair.a), (b, pair.b))]
    if pair.differ("error_type") or (errors[0] != errors[1] and not gone):
        add("error", "", *errors)
    return found


async def _files(execution: Execution) -> dict[str, str]:
    rows = await execution.lens.reader.fetch("artifacts.written_by", [execution.root["task_id"]])
    return {row["name"]: f"sha256 {row['content'][:12]}" for row in rows}


def _call(execution: Execution, call: Any) -> Json:
    lens = execution.lens
    if call is None:
        return _ABSENT
    if call["kind"] == "write" or (call["kind"] == "read" and call["name"] != messages.LISTING):
        content = call["basis" if call["kind"] == "write" else "result"]
        text = lens.mask(messages.artifact_text(lens.raw(content))) or content
        version = lens(call["result"]) if call["kind"] == "write" else (lens(call["arguments"]) or {}).get("version")
        return {call["kind"]: text, "version": version}
    outcome = {"error": lens.message(call["result"])} if call["format"] == "error" else {"result": lens(call["result"])}
    return {"arguments": lens(call["arguments"])} | outcome


def _compare(where: str, a: Json, b: Json) -> Iterator[tuple[str, str | None, str | None]]:
    """The smallest parts that differ."""
    if a == b and as_text(a) == as_text(b):  # in Python, 1 equals True
        return
    if isinstance(a, dict) and isinstance(b, dict):
        for name in a | b:
            yield from _compare(f"{where}.{name}" if where else name, a.get(name, _ABSENT), b.get(name, _ABSENT))
    elif isinstance(a, list) and isinstance(b, list):
        end = 0  # what they end in alike is left out, so that an inserted item shifts nothing
        while end < min(len(a), len(b)) and a[-1 - end] == b[-1 - end]:
            end += 1
        for index, items in enumerate(zip_longest(a[: len(a) - end], b[: len(b) - end], fillvalue=_ABSENT)):
            yield from _compare(f"{where}[{index}]", *items)
    else:
        texts = [None if value is _ABSENT else as_text(value) for value in (a, b)]
        at = len(os.path.commonprefix([text or "" for text in texts]))  # noqa: RUF071
        left, right = (text if text is None else excerpt(text, at, at + 40) or '""' for text in texts)
        yield where, left, right
