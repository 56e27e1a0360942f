"""A task's files, as part of its journal. A call that changes them commits those changes within its result.

Replaying the call makes the changes again, here in memory, and `tools/workdirs` brings a folder on disk in line with
that before the next real call. Each call's request includes the files that it found. So a recorded result is only ever
replayed on the very files that it came from, whatever way an attempt takes.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from retinue.journal.tool_calls import Invoke, ToolCall, ToolCalls, ToolResult
from retinue.journal.tracker import inside_call
from retinue.storage.merging import MergeConflict, merge_changes
from retinue.storage.store import Store
from retinue.storage.versions import START, changes_between, store_version, tree_of, versions_at
from retinue.types.errors import RetinueError, ToolError
from retinue.types.files import (
    FILES_FORMAT,
    Changes,
    Tree,
    Version,
    changed_tree,
    combined,
    read_changes,
    with_changes,
)
from retinue.types.values import Json, fingerprint

MERGE_TOOL = "merge_changes"
"""The name of the call by which a task takes a child's changes in."""


def result_with_changes(output: Json, changes: Changes) -> ToolResult:
    """The result of a call that may have changed files. Their new contents must be stored."""
    return ToolResult(with_changes(changes, output=output), FILES_FORMAT) if changes else ToolResult(output)


class TaskFiles:
    """The files of one attempt: those that its task began with, and what its calls so far have changed."""

    def __init__(self, store: Store, run_id: str, start: str, tools: ToolCalls) -> None:
        self.store, self.run_id, self.start = store, run_id, start
        self.digester = store.keyring.digester_of(start)
        self.changes: Changes = {}
        """Since the start. It is replaced and never altered, so a checkpoint may keep it."""
        self._tools = tools
        self._start_tree: Tree | None = None
        self._lock = asyncio.Lock()

    async def tree(self) -> Tree:
        """All files as they are now."""
        if self._start_tree is None:
            self._start_tree = await tree_of(self.store, self.start)
        return changed_tree(self._start_tree, self.changes)

    async def version(self) -> str:
        """Stores the files as they are now, and gives their version."""
        if not self.changes:
            return self.start
        return await store_version(self.store, self.run_id, Version(self.changes, (self.start,)), self.digester)

    @asynccontextmanager
    async def in_turn(self) -> AsyncIterator[None]:
        """Calls that are made at once get the files one after another, in the order that they were made."""
        if inside_call():
            raise RetinueError(
                "A tool cannot use the working directory, since a tool that has finished does not run again after a "
                "crash. Make this call from the subagent's own code."
            )
        async with self._lock:
            yield

    async def call(self, call: ToolCall, invoke: Invoke) -> Json:
        """Makes or replays a call on the files, within `in_turn`, and gives its output."""
        call.files = fingerprint(self.start, self.changes)
        result = await self._tools.call(call, invoke)
        return self.advance(result.value) if result.format == FILES_FORMAT else result.unwrap()

    def advance(self, result: Json) -> Json:
        """Takes in the changes of a result in `FILES_FORMAT`, and gives its output."""
        self.changes = combined([self.changes, read_changes(result)])
        return result["output"]

    async def version_for_child(self) -> str:
        """The files after all calls that were made before this one."""
        async with nullcontext() if inside_call() else self._lock:
            return await self._tools.tracker.run_shielded(self.version())

    async def take_in(self, child: str, child_id: str, child_end: str) -> None:
        """Merges what a child has changed. Raises `ToolError` if that conflicts with what has changed here since."""

        async def invoke(arguments: dict[str, Json]) -> ToolResult:
            child_start = (await versions_at(self.store, START, [child_id]))[child_id]
            ours = combined([await changes_between(self.store, child_start, self.start), self.changes])
            theirs = await changes_between(self.store, child_start, child_end)
            try:
                changes = await merge_changes(self.store, self.run_id, ours, theirs)
            except MergeConflict as conflict:
                raise ToolError(f"{conflict} So none of the changes of {child} were taken.") from None
            return result_with_changes(f"Took the changes of {child}.", changes)

        async with self.in_turn():
            arguments = {"child": child, "files": child_end}
            await self.call(
                ToolCall(name=MERGE_TOOL, arguments=arguments, effect="idempotent", is_confined=True), invoke
            )
