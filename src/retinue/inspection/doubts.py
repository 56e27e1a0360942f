"""What deserves a look in a run, whether or not anything failed."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from itertools import groupby
from typing import Any

from retinue.inspection import messages
from retinue.inspection.answers import Finding, Topic
from retinue.inspection.execution import Execution
from retinue.inspection.findings import finding, naming
from retinue.inspection.matching import leaves
from retinue.inspection.why import Tracer
from retinue.types.values import Json, digest

_UNSURE = 0.5
_MOST_TASKS = 200
"""Of which the content is read: those that failed or are unsure come first."""
_MOST_FIGURES = 100
_EMPTY = set(map(digest, (b"null", b'""', b"[]", b"{}")))
_PAGE = re.compile(r"\[page (\d{1,6}) of (\d{1,6})\]")
_CUT = re.compile(r"\[cut: characters \d+ to (\d+) of (\d+)\.")
_SCAN = "[no text: this page may be a scan]"


async def doubts(execution: Execution, failed: list[Any]) -> list[Finding]:
    done = [task for task in execution.tasks if task["status"] == "succeeded"]
    unsure = [task for task in done if task["confidence"] is not None and task["confidence"] < _UNSURE]
    unsure = sorted((task for task in unsure if not task["review"]), key=lambda task: task["confidence"])
    examined = list({task["task_id"]: task for task in (*failed, *unsure, *done) if task["key"]}.values())[:_MOST_TASKS]
    await execution.load(examined)
    examined.sort(key=lambda task: task["created_at"])
    found = [
        *[one async for one in _inputs(execution, examined, [*failed, *unsure[:1]])],
        *[one async for one in _outputs(execution, done, unsure)],
        *[one async for one in _calls(execution, examined)],
    ]
    # A thousand tasks with one fault would bury the rest.
    by_topic = groupby(sorted(found, key=lambda one: one.topic), key=lambda one: one.topic)
    return [one for _, group in by_topic for one in list(group)[:10]]


def _ranges(numbers: Iterable[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])]
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"page{'s' * (not listed.isdigit())} {listed}"


async def _given(execution: Execution, task: Any) -> list[str]:
    """The texts that reached it."""
    lens = execution.lens
    values: list[Json] = [lens.true(task["input"])]
    for call in await execution.journal(task):
        if call["kind"] == "model":
            values += [message.content for message in messages.sent(lens, call) if message.role == "tool"]
        elif call["kind"] == "tool" and task["kind"] != "tool":
            values.append(lens.true(call["result"]))
    return [text for _, text, _ in leaves(values, keys=False)]


async def _inputs(execution: Execution, tasks: list[Any], suspects: list[Any]) -> AsyncIterator[Finding]:
    lens, fix = execution.lens, ["fork {run} -i FIELD=VALUE"]
    pages: dict[int, set[int]] = defaultdict(set)  # a PDF is known here by how many it has
    readers: dict[int, list[Any]] = defaultdict(list)
    for task in tasks:
        texts = await _given(execution, task)
        marks = [(int(page), int(total)) for text in texts for page, total in _PAGE.findall(text)]
        for page, total in marks:
            pages[total].add(page)
        for total in {total for _, total in marks}:
            readers[total].append(task)
        if any(_SCAN in text for text in texts):
            yield finding(execution, "input", task, f"{task['key']} got PDF pages with no text. They may be scans.")
        cuts = {int(total): int(end) for text in texts for end, total in _CUT.findall(text)}
        for total, end in cuts.items():
            if not any(len(text) == total - end for text in texts):  # the rest, read on
                message = f"{task['key']} got a text of {total:,} characters, cut off at {end:,}."
                yield finding(execution, "input", task, message)
    for total, seen in pages.items():
        if missed := set(range(1, total + 1)) - seen:
            [task, *_] = readers[total]
            message = f"{naming(readers[total])} got only {_ranges(seen)} of a PDF of {total} pages"
            yield finding(execution, "input", task, f"{message}, and not {_ranges(missed)}.", None, fix)

    for task in suspects[:_MOST_TASKS]:
        given = await execution.value(task["input"])
        if task["key"] and (task["input"] in _EMPTY or (isinstance(given, list) and None in given)):
            lack = "is empty" if task["input"] in _EMPTY else "has null items, as a task that failed leaves them"
            yield finding(execution, "input", task, f"The input of {task['key']} {lack}.", given, fix)
        elif task["status"] == "succeeded" and task["key"]:
            message = f"{task['key']} was unsure of its answer to this input."
            yield finding(execution, "input", task, message, lens.true(task["input"]))


async def _outputs(execution: Execution, done: list[Any], unsure: list[Any]) -> AsyncIterator[Finding]:
    root, redo = execution.root, ["fail {run} {key}", "rerun {run}"]
    if unsure:
        message = f"{naming(unsure)} had a confidence under {_UNSURE:g}, and nobody reviewed that."
        yield finding(execution, "output", unsure[0], message, await execution.value(unsure[0]["reasoning"]), redo)
    if empty := [task for task in done if task["output"] in _EMPTY and task["model"] and task["kind"] != "function"]:
        yield finding(execution, "output", empty[0], f"The output of {naming(empty)} is empty.", None, redo)
    *_, figures = await Tracer(execution).unsourced(root, _MOST_FIGURES)
    by_task: dict[str, list[str]] = defaultdict(list)
    for figure in figures:
        if figure.origin == "model" and not figure.masked:
            by_task[figure.path[-1].task_id].append(figure.text)
    for task_id, texts in by_task.items():
        task = execution.by_id[task_id]
        message = f"The output has figures that the model of {task['key']} had no source for."
        yield finding(execution, "output", task, message, ", ".join(texts), ["why {run}"])


async def _calls(execution: Execution, tasks: list[Any]) -> AsyncIterator[Finding]:
    reader, root_id = execution.lens.reader, execution.root["task_id"]

    async def counted(topic: Topic, row: Any, error: str, message: str) -> Finding:
        task, times = execution.by_id[row["task_id"]], row["times"]
        where = f"{times:,} times, first in {task['key']}" if times > 1 else f"in {task['key']}"
        detail = (await execution.value(row[error]) or {}).get("message")
        return finding(execution, topic, task, f"{message} {where}.", detail)

    for call in await reader.fetch("questions.failed_calls", root_id):
        topic: Topic = "model" if call["kind"] == "model" else "tool"
        what = "Delegating to" if call["kind"] == "delegate" else f"The {topic}"
        yield await counted(topic, call, "result", f"{what} {call['name']} failed")
    for row in await reader.fetch("questions.setbacks", root_id):
        how = {"interrupted": "lost its worker", "timed_out": "timed out"}.get(row["status"], "failed")
        yield await counted("retries", row, "error", f"An attempt {how} and was retried")

    nothing: dict[str, list[tuple[Any, Any]]] = defaultdict(list)
    for task in tasks:
        journal = await execution.journal(task)
        asked_outside = any(call["kind"] == "tool" and call["name"] == "read" for call in journal)
        for call in journal:
            if call["effect"] == "read" and call["result"] in _EMPTY:
                nothing[f"The tool {call['name']} found nothing"].append((task, call))
            elif call["kind"] == "read" and not call["result"] and not asked_outside:
                nothing["An artifact did not exist"].append((task, call))
    for message, [(task, call), *rest] in nothing.items():
        where = f"{len(rest) + 1:,} times, first in {task['key']}" if rest else f"in {task['key']}"
        yield finding(execution, "tool", task, f"{message} {where}.", execution.lens.true(call["arguments"]))
