"""The part of `explain` that says what deserves a look, whether or not anything failed."""

import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable
from itertools import groupby

from retinue.inspection import messages
from retinue.inspection.answers import Finding
from retinue.inspection.execution import ExecutionReader
from retinue.inspection.findings import finding, how_often, name_tasks
from retinue.inspection.matching import leaves
from retinue.inspection.setbacks import setbacks
from retinue.inspection.transcript import replayed_acts
from retinue.inspection.why import ValueTracer
from retinue.storage import queries
from retinue.storage.queries.views import TaskOutline
from retinue.storage.rows import CallRow
from retinue.types.specs import GROUP_KINDS
from retinue.types.values import Json

_LOW_CONFIDENCE = 0.5
_MAX_TASKS = 200
"""How many tasks have their content read. Those that failed or are unsure come first."""
_MAX_FIGURES = 100
_MAX_MESSAGES = 200
_MAX_PER_TOPIC = 10
"""Without a limit, a thousand tasks with one fault would bury the other findings."""
_EMPTY = (b"null", b'""', b"[]", b"{}")

# The marks that the built-in tools leave in the text that they give a model.
_PAGE = re.compile(r"\[page (\d{1,6}) of (\d{1,6})\]")
_CUT = re.compile(r"\[cut: characters \d+ to (\d+) of (\d+)\.")
_SCAN = "[no text: this page may be a scan]"
"""In the record of runs from before scanned pages came as images."""


async def find_warnings(execution: ExecutionReader, failed: list[TaskOutline]) -> list[Finding]:
    """Incomplete inputs, doubtful outputs, and calls that failed or found nothing. `failed` are examined first."""
    succeeded = [task for task in execution.tasks if task.status == "succeeded" and task.kind not in GROUP_KINDS]
    unsure = [t for t in succeeded if t.confidence is not None and t.confidence < _LOW_CONFIDENCE and not t.review]
    unsure.sort(key=lambda task: task.confidence or 0)
    examined = list({task.task_id: task for task in (*failed, *unsure, *succeeded) if task.key}.values())[:_MAX_TASKS]
    await execution.load(examined)
    examined.sort(key=lambda task: task.created_at)
    checks = (
        _partial_inputs(execution, examined),
        _suspect_inputs(execution, [*failed, *unsure[:1]]),
        _doubtful_outputs(execution, succeeded, unsure),
        setbacks(execution),
        _empty_results(execution, examined),
        _changed_replays(execution, examined),
        _recorded_warnings(execution),
        _untaken_messages(execution),
        _exhausted_loops(execution),
    )
    warnings = [warning for check in checks async for warning in check]
    by_topic = groupby(sorted(warnings, key=lambda warning: warning.topic), key=lambda warning: warning.topic)
    return [warning for _, group in by_topic for warning in list(group)[:_MAX_PER_TOPIC]]


def _empty_digests(execution: ExecutionReader) -> set[str]:
    """What the empty values are called in that execution, whose digests may be keyed."""
    return set(map(execution.reader.keyring.digester_of(execution.root.definition).digest, _EMPTY))


def _page_ranges(numbers: Iterable[int]) -> str:
    """Like `pages 1-3, 7`."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0])]
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"page{'s' * (not listed.isdigit())} {listed}"


async def _received_texts(execution: ExecutionReader, task: TaskOutline) -> list[str]:
    """The texts in a task's input, and in the attachments and tool results that reached it."""
    snapshots = execution.snapshots
    values: list[Json] = [snapshots.unmasked(task.input)]
    for call in await execution.journal(task):
        if call.kind == "model":
            sent = messages.request_messages(snapshots, call)
            values += [message.content for message in sent if message.role in ("tool", "user")]
        elif call.kind == "tool" and task.kind != "tool":
            values.append(snapshots.unmasked(call.result))
    return [text for _, text, _ in leaves(values, keys=False)]


async def _partial_inputs(execution: ExecutionReader, tasks: list[TaskOutline]) -> AsyncIterator[Finding]:
    """Texts that were cut off, and PDFs with pages that are scans or that no task read."""
    pages: dict[int, set[int]] = defaultdict(set)  # a PDF is identified here by its number of pages
    readers: dict[int, list[TaskOutline]] = defaultdict(list)
    for task in tasks:
        texts = await _received_texts(execution, task)
        marks = [(int(page), int(total)) for text in texts for page, total in _PAGE.findall(text)]
        for page, total in marks:
            pages[total].add(page)
        for total in {total for _, total in marks}:
            readers[total].append(task)
        if any(_SCAN in text for text in texts):
            yield finding(execution, "input", task, f"{task.key} got PDF pages with no text. They may be scans.")
        cuts = {int(total): int(end) for text in texts for end, total in _CUT.findall(text)}
        for total, end in cuts.items():
            if not any(len(text) == total - end for text in texts):  # a text of that length is the rest, read later
                message = f"{task.key} got a text of {total:,} characters, cut off at {end:,}."
                yield finding(execution, "input", task, message)
    for total, seen in pages.items():
        if missed := set(range(1, total + 1)) - seen:
            message = (
                f"{name_tasks(readers[total])} got only {_page_ranges(seen)} of a PDF of {total} pages, "
                f"and not {_page_ranges(missed)}."
            )
            yield finding(execution, "input", readers[total][0], message, None, ["fork {run} -i FIELD=VALUE"])


async def _suspect_inputs(execution: ExecutionReader, tasks: list[TaskOutline]) -> AsyncIterator[Finding]:
    """The inputs that may explain why those tasks failed or were unsure."""
    nothing = _empty_digests(execution)
    for task in tasks[:_MAX_TASKS]:
        value = await execution.unmasked(task.input)
        if task.kind in ("group", "loop"):  # they have no input of their own
            continue
        if task.key and (task.input in nothing or (isinstance(value, list) and None in value)):
            fault = "is empty" if task.input in nothing else "has null items, as a task that failed leaves them"
            message = f"The input of {task.key} {fault}."
            yield finding(execution, "input", task, message, value, ["fork {run} -i FIELD=VALUE"])
        elif task.status == "succeeded" and task.key:
            yield finding(execution, "input", task, f"{task.key} was unsure of its answer to this input.", value)


async def _doubtful_outputs(
    execution: ExecutionReader, succeeded: list[TaskOutline], unsure: list[TaskOutline]
) -> AsyncIterator[Finding]:
    redo, nothing = ["fail {run} {key}", "rerun {run}"], _empty_digests(execution)
    if unsure:
        message = f"{name_tasks(unsure)} had a confidence under {_LOW_CONFIDENCE:g}, and nobody reviewed that."
        yield finding(execution, "output", unsure[0], message, await execution.unmasked(unsure[0].reasoning), redo)
    if empty := [task for task in succeeded if task.output in nothing and task.model and task.kind != "function"]:
        yield finding(execution, "output", empty[0], f"The output of {name_tasks(empty)} is empty.", None, redo)
    *_, figures = await ValueTracer(execution).unsourced(execution.root, _MAX_FIGURES)
    by_task: dict[str, list[str]] = defaultdict(list)
    for figure in figures:
        if figure.origin == "model" and not (figure.masked or figure.saw_images):
            by_task[figure.path[-1].task_id].append(figure.text)
    for task_id, texts in by_task.items():
        task = execution.by_id[task_id]
        message = f"The output has figures that the model of {task.key} had no source for."
        yield finding(execution, "output", task, message, ", ".join(texts), ["why {run}"])


async def _empty_results(execution: ExecutionReader, tasks: list[TaskOutline]) -> AsyncIterator[Finding]:
    by_message: dict[str, list[tuple[TaskOutline, CallRow]]] = defaultdict(list)
    nothing = _empty_digests(execution)
    for task in tasks:
        journal = await execution.journal(task)
        # The built-in `read` looks among the artifacts before it reads a file, so a miss there means nothing.
        reads_files = any(call.kind == "tool" and call.name == "read" for call in journal)
        for call in journal:
            if call.effect == "read" and call.result in nothing:
                by_message[f"The tool {call.name} found nothing"].append((task, call))
            elif call.kind == "read" and not call.result and not reads_files:
                by_message["An artifact did not exist"].append((task, call))
    for message, calls in by_message.items():
        first_task, first_call = min(calls, key=lambda pair: pair[1].started_at)
        arguments = execution.snapshots.unmasked(first_call.arguments)
        yield finding(execution, "tool", first_task, f"{message} {how_often(len(calls), first_task)}.", arguments)


async def _changed_replays(execution: ExecutionReader, tasks: list[TaskOutline]) -> AsyncIterator[Finding]:
    """Calls that were given an earlier act's result, by their key or by a reviewer, although their arguments differ."""
    for task in tasks:
        if calls := [call for call in await execution.journal(task) if call.effect == "once"]:
            acts = await replayed_acts(execution.reader, task.task_id)
            for call in calls:
                act = acts.get((call.attempt, call.position))
                if act and act["arguments"] not in (None, call.arguments):
                    message = (
                        f"{task.key} called {call.name}, which did not run: "
                        f"run {act['run_id']} had made that call with other arguments."
                    )
                    arguments = await execution.unmasked(act["arguments"])
                    yield finding(execution, "tool", task, message, arguments, other_run=act["run_id"])


async def _exhausted_loops(execution: ExecutionReader) -> AsyncIterator[Finding]:
    if loops := [task for task in execution.tasks if task.kind == "loop" and task.reasoning]:
        message = f"{name_tasks(loops)} ran out of rounds, and gave what the last one had."
        yield finding(execution, "output", loops[0], message, await execution.unmasked(loops[0].reasoning))


async def _recorded_warnings(execution: ExecutionReader) -> AsyncIterator[Finding]:
    """What the gateway could not do for a program."""
    for task in [task for task in execution.tasks if task.kind == "gateway"][:_MAX_TASKS]:
        for event in await queries.tasks.events(execution.reader, [task.task_id], ["task_warned"]):
            yield finding(execution, "code", task, f"{task.key}: {execution.reader.event_body(event)[0]}")


async def _untaken_messages(execution: ExecutionReader) -> AsyncIterator[Finding]:
    """A message may have come early, or else it has a misspelt name, does not fit, or came too late."""
    rows = await queries.mailbox.free_messages(execution.reader, execution.run.run_id, None, _MAX_MESSAGES)
    await execution.snapshots.load(row.body for row in rows)
    for name, count in Counter(execution.snapshots.shown(row.body)["name"] for row in rows).items():
        which = f"the message {name!r}" if count == 1 else f"{count:,} messages named {name!r}"
        yield finding(execution, "input", execution.root, f"No task has taken {which}.")
