"""The files of a program that runs its own tools in a working directory.

The gateway sees only that a turn's results have arrived. So one entry commits the changes of all those calls, and it
holds their results too. If the worker dies before each call's own commit, the next attempt finds them there.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from itertools import count

from retinue.journal.journal import CallRecord, Journal
from retinue.journal.tool_calls import ToolResult
from retinue.tools.workdirs.calls import WorkdirCalls
from retinue.types.files import FILES_FORMAT, combined, with_changes
from retinue.types.specs import SubagentSpec


class ProgramFiles:
    """Those of one attempt. It begins with the files of the last turn on record."""

    def __init__(self, journal: Journal, workdir: WorkdirCalls, *, is_sealed: bool, replays: bool) -> None:
        """A program that `replays` runs all of its tools again, so it begins with its task's first files."""
        self.is_sealed = is_sealed
        """Whether the gateway is its only way out."""
        self.results: dict[str, ToolResult] = {}
        """Of the calls whose changes are on record, by their keys."""
        self._journal, self._workdir, self._replays = journal, workdir, replays
        self._scanning = asyncio.Lock()
        for self._number in count():
            if (entry := journal.lookup(self._key, "")) is None:
                break
            self.results |= {key: ToolResult(*result) for key, result in workdir.files.advance(entry.value).items()}

    @property
    def _key(self) -> str:
        return f"files.{self._number}"

    async def until_scanned(self) -> None:
        """Comes before a tool is handed out, so that none starts while the directory is being read."""
        async with self._scanning:
            pass

    async def commit(self, key: str, ended: Callable[[], Mapping[str, ToolResult] | None]) -> bool:
        """Puts the changes of the call `key` on record. `ended` gives the results, or None if it is too soon."""
        files = self._workdir.files
        async with self._scanning:
            if self._replays or key in self.results:
                return True
            if (results := ended()) is None:
                return False
            if changes := await self._workdir.directory.changes(files):
                new = {name: [one.value, one.format] for name, one in results.items() if name not in self.results}

                async def note(record: CallRecord) -> None:
                    record.set_result(with_changes(changes, output=new), FILES_FORMAT)

                files.advance((await self._journal.run(self._key, "", note, kind="files")).value)
                self._number += 1
            self.results |= results
            return True


@asynccontextmanager
async def program_files(journal: Journal, workdir: WorkdirCalls, spec: SubagentSpec) -> AsyncIterator[ProgramFiles]:
    """Within this the directory is the program's. What it writes after its last tool commits with the task's output."""
    replays = bool(spec.gateway and spec.gateway.resume == "replay")
    files, directory = workdir.files, workdir.directory
    program = ProgramFiles(journal, workdir, is_sealed=await directory.is_sealed(), replays=replays)
    async with directory.holding(files):
        yield program
        files.changes = combined([files.changes, await directory.changes(files)])
