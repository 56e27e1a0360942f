"""`why RUN FILE:LINE`: follows a line back through the changes to its file, to the call that wrote it."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePosixPath

from retinue.inspection.answers import Hop, Trail
from retinue.inspection.changes import changes_of, version_left
from retinue.inspection.execution import ExecutionReader
from retinue.inspection.places import short_arguments
from retinue.journal.context import RunConfig
from retinue.journal.files import MERGE_TOOL
from retinue.storage import queries
from retinue.storage.queries.views import TaskOutline
from retinue.storage.rows import CallRow
from retinue.storage.versions import END, ancestors, changes_between, read_version, tree_of, versions_at
from retinue.tools.workdirs.editing import relative
from retinue.types.errors import NotFound
from retinue.types.files import Changes, changed_tree, combined, read_changes, undone
from retinue.types.values import as_text

_FILE_AND_LINE = re.compile(r"(?:\./)?(.+):(\d{1,9})", re.DOTALL)
_SHOWN_CHARS = 1000

_File = tuple[str, str]
"""A path, and the digest of a content."""


@dataclass(frozen=True, eq=False)
class _Step:
    """One way in which a file came by its content."""

    before: _File | None
    task: TaskOutline | None = None
    """None for a merge, which writes no line of its own."""
    call: CallRow | None = None
    """None for what a program wrote outside its tools."""


async def blame(execution: ExecutionReader, task: TaskOutline, text: str) -> Trail | None:
    """Where that line of the files that `task` left came from. None if the text names no line of such a file."""
    reader, root_id = execution.reader, execution.root.task_id
    if not (named := _FILE_AND_LINE.fullmatch(text.strip())) or execution.run.forgotten_at:
        return None
    if (frozen := (await RunConfig.read(reader, root_id)).options.frozen_source) is None:
        return None
    start, end = await version_left(reader, root_id, task.task_id)
    tree = changed_tree(await tree_of(reader, start or frozen.version), await changes_of(reader, root_id, task.task_id))
    path = next((one for one in _readings(named[1], frozen.folder) if one in tree), None)
    number = int(named[2])
    if path is None or not tree[path].content:
        return None
    history = _FileHistory(execution)
    await history.read(task, end or start or frozen.version)
    lines = (await history.content(tree[path].content)).removesuffix(b"\n").split(b"\n")
    if not 1 <= number <= len(lines):
        raise NotFound(f"{path} has {len(lines):,} lines at the end of {task.key or 'the run'}, so no line {number}.")
    whole = execution.snapshots.mask(b"\n".join(lines).decode(errors="replace")).split("\n")
    excerpt = whole[number - 1].strip()[:_SHOWN_CHARS] if len(whole) == len(lines) else "[masked]"
    step, place = await history.writer((path, tree[path].content), number)
    return await _trail(execution, step, excerpt, execution.snapshots.mask(place))


def _readings(path: str, folder: str) -> list[str]:
    """What a path may name in the folder: as a command sees it, or as a person does who stands above the folder."""
    parts, above = PurePosixPath(path).parts, PurePosixPath(folder).parts
    inside = ["/".join(parts[count:]) for count in range(1, len(parts)) if parts[:count] == above[-count:]]
    return [relative(path), *inside]


class _FileHistory:
    def __init__(self, execution: ExecutionReader) -> None:
        self._execution, self._snapshots = execution, execution.snapshots
        self._steps: dict[_File, list[_Step]] = defaultdict(list)
        """The likeliest last: a call before a merge, and that before what a program wrote outside its tools."""

    async def content(self, name: str) -> bytes:
        await self._snapshots.load([name])
        return self._snapshots.raw(name) or b""

    async def read(self, asked: TaskOutline, version: str) -> None:
        reader, by_id = self._execution.reader, self._execution.by_id
        tasks = {task.task_id for task in by_id.values() if task.status == "succeeded"} | {asked.task_id}
        calls = [
            c for c in await queries.questions.file_calls(reader, self._execution.root.task_id) if c.task_id in tasks
        ]
        ends = await versions_at(reader, END, list(tasks))
        await self._snapshots.load(name for call in calls for name in (call.result, call.arguments))
        for task_id, end in ends.items():
            if by_id[task_id].kind == "gateway":
                in_tools = combined(
                    read_changes(self._snapshots.unmasked(c.result)) for c in calls if c.task_id == task_id
                )
                self._add(combined([undone(in_tools), (await read_version(reader, end)).changes]), by_id[task_id])
        for name in await ancestors(reader, [version, *ends.values()]):
            parents = (await read_version(reader, name)).parents
            for parent in parents if len(parents) > 1 else ():
                self._add(await changes_between(reader, parent, name))
        for call in sorted(calls, key=lambda call: call.name != MERGE_TOOL):
            changes = read_changes(self._snapshots.unmasked(call.result))
            if call.name != MERGE_TOOL:
                self._add(changes, by_id[call.task_id], call)
                continue
            self._add(changes)
            theirs = await tree_of(reader, self._snapshots.unmasked(call.arguments)["files"])
            self._add({path: (theirs.get(path), after) for path, (_, after) in changes.items()})

    def _add(self, changes: Changes, task: TaskOutline | None = None, call: CallRow | None = None) -> None:
        deleted = {before.content: path for path, (before, after) in changes.items() if before and not after}
        for path, (before, after) in changes.items():
            if after and after.content and (before is None or before.content != after.content):
                renamed = (deleted[after.content], after.content) if after.content in deleted else None
                earlier = (path, before.content) if before and before.content else renamed
                self._steps[path, after.content].append(_Step(earlier, task, call))

    async def writer(self, file: _File, number: int) -> tuple[_Step | None, str]:
        """The step that wrote the line, or None if the source had it. Also the file and line that it then was."""
        from retinue.storage.git import line_before

        taken: set[_Step] = set()
        while True:
            for step in reversed(self._steps.get(file, ())):
                if step in taken:  # a file may have been changed back
                    continue
                taken.add(step)
                earlier = step.before and line_before(
                    await self.content(step.before[1]), await self.content(file[1]), number
                )
                if step.before and earlier:
                    file, number = step.before, earlier
                    break
                if step.task:
                    return step, f"{file[0]}:{number}"
            else:
                return None, f"{file[0]}:{number}"


async def _trail(execution: ExecutionReader, step: _Step | None, excerpt: str, place: str) -> Trail:
    snapshots, task = execution.snapshots, step.task if step and step.task else execution.root
    about = {"task_id": task.task_id, "task_key": task.key, "agent": task.agent, "excerpt": excerpt, "location": place}
    if step is None:
        hop = {"kind": "file", "description": "the folder as it was when the run started"}
        return Trail(origin="input", path=[Hop.model_validate(about | hop)])
    if step.call is None:
        hop = {"kind": "code", "description": "written by the program, outside its tools"}
        return Trail(origin="code", path=[Hop.model_validate(about | hop)])
    call, others = await _tool_call(execution, task, step.call, PurePosixPath(place.rpartition(":")[0]).name)
    await snapshots.load([call.arguments, call.reasoning])
    beside = f", or by one of the {others} beside it" if others > 1 else ", or by the one beside it" * others
    written = {
        "kind": "tool",
        "description": f"written by a call of {call.name}{beside}",
        "name": call.name,
        "arguments": short_arguments(snapshots.shown(call.arguments)),
        "attempt": call.attempt,
        "reasoning": snapshots.shown(call.reasoning),
    }
    return Trail(origin="tool", path=[Hop.model_validate(about | written)])


async def _tool_call(execution: ExecutionReader, task: TaskOutline, call: CallRow, name: str) -> tuple[CallRow, int]:
    """Under the gateway a turn's calls share their changes. Gives the likeliest, and how many others it may be."""
    if call.kind == "tool":
        return call, 0
    keys = execution.snapshots.unmasked(call.result)["output"]
    calls = [one for one in await execution.journal(task) if one.position in keys and one.effect != "read"]
    naming = [one for one in calls if name in as_text(execution.snapshots.unmasked(one.arguments))] or calls
    return (naming[-1], len(naming) - 1) if naming else (call, 0)
