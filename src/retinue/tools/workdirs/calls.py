"""The calls that work on a task's working directory. Each commits what it changed together with its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from retinue.journal.context import TaskContext
from retinue.journal.files import TaskFiles, result_with_changes
from retinue.journal.tool_calls import Invoke, ToolCall, ToolResult
from retinue.tools.threads import in_thread
from retinue.tools.workdirs.directory import Directory
from retinue.tools.workdirs.editing import read_file
from retinue.tools.workdirs.limits import LimitExceeded
from retinue.tools.workdirs.narrowing import narrowed
from retinue.tools.workdirs.scanning import CannotRecord
from retinue.types.errors import ToolError
from retinue.types.status import Effect
from retinue.types.values import Json, as_text, well_formed

DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS = 120_000, 600_000
_OUTPUT_BYTES = 30_000
_MAX_COMMAND_BYTES = 100_000
_TIMED_OUT, _KILLED = 124, 137
"""The exit codes that `timeout` and a shell give."""
_UNDONE = "Its changes to files were undone."

# The outer shell joins the two outputs in the order that they were written.
_SHELL = ("/bin/sh", "-c", 'exec bash --noprofile --norc -c "$0" 2>&1')


@dataclass(frozen=True)
class BashResult:
    """How a command ended."""

    exit_code: int
    output: str
    """Its stdout and stderr together. Of a long one, the start and the end."""


class WorkdirCalls:
    """One attempt's use of its working directory."""

    def __init__(self, context: TaskContext, files: TaskFiles, directory: Directory) -> None:
        self.files, self.directory = files, directory
        self._allowed_commands = context.definition.allowed_commands

    async def call(self, call: ToolCall, work: Invoke) -> Json:
        """Journals `work`, which finds the files of the call before. Calls made at once must be `in_turn`."""

        async def prepare() -> None:
            async with self.directory.holding(self.files):
                pass

        async def invoke(arguments: dict[str, Json]) -> ToolResult:
            async with self.directory.holding(self.files):
                try:
                    return await work(arguments)
                except ToolError as error:  # it has changed nothing, so the directory can stay
                    return ToolResult.error("ToolError", str(error))

        call.prepare = prepare
        return await self.files.call(call, invoke)

    async def command_effect(self, declared: Effect = "once") -> Effect:
        """A command that can change nothing but the files is undone with them, and so can always run again."""
        return "idempotent" if await self.directory.is_sealed() and declared == "once" else declared

    async def change_file(self, name: str, arguments: dict[str, Json], change: Callable[..., tuple[str, str]]) -> str:
        """`change` gets the directory's path and the arguments. It gives the file's path, and the call's output."""

        async def work(given: dict[str, Json]) -> ToolResult:
            path, output = await in_thread(partial(change, self.directory.path, **given))
            try:
                return result_with_changes(output, await self.directory.changes(self.files, path))
            except CannotRecord as error:
                self.directory.discard()
                raise ToolError(f"{error} {_UNDONE}") from None

        async with self.files.in_turn():
            return str(
                await self.call(ToolCall(name=name, arguments=arguments, effect="idempotent", is_confined=True), work)
            )

    async def look(self, name: str, arguments: dict[str, Json], read: Callable[..., Json]) -> Json:
        """A call that changes nothing, within `in_turn`. `read` gets the directory's path and the arguments."""

        async def work(given: dict[str, Json]) -> ToolResult:
            return ToolResult(await in_thread(partial(read, self.directory.path, **given)))

        return await self.call(ToolCall(name=name, arguments=arguments, effect="read", is_confined=True), work)

    async def read_text(self, path: str) -> str:
        """For code, which needs all of a file, where a model gets it a page at a time."""
        async with self.files.in_turn():
            return str(await self.look("read", {"file_path": path}, read_file))

    async def bash(self, command: str, timeout_ms: int | None) -> BashResult:
        """A command that had to be ended has its changes undone, and its output says why."""

        async def work(given: dict[str, Json]) -> ToolResult:
            line = well_formed(given["command"])
            if "\0" in line or len(line.encode()) > _MAX_COMMAND_BYTES:
                raise ToolError(f"A command may have {_MAX_COMMAND_BYTES:,} bytes, and no NUL. Put it in a file")
            line = narrowed(line, self._allowed_commands) if self._allowed_commands else line
            return await self._run(
                [*_SHELL, line], min(given.get("timeout", DEFAULT_TIMEOUT_MS), MAX_TIMEOUT_MS) / 1000
            )

        is_default = not timeout_ms or timeout_ms < 0 or timeout_ms == DEFAULT_TIMEOUT_MS
        arguments: dict[str, Json] = {"command": command} | ({} if is_default else {"timeout": timeout_ms})
        async with self.files.in_turn():
            effect, is_sealed = await self.command_effect(), await self.directory.is_sealed()
            given = await self.call(
                ToolCall(name="bash", arguments=arguments, effect=effect, is_confined=is_sealed), work
            )
        if isinstance(given, dict) and given.keys() == {"exit_code", "output"}:
            return BashResult(**given)
        return BashResult(0, "" if given is None else as_text(given))  # a reviewer has said that it happened

    async def _run(self, argv: Sequence[str], seconds: float) -> ToolResult:
        said = ""
        try:
            done = await self.directory.run(self.files, argv, keep=_OUTPUT_BYTES, timeout=seconds)
            said = done.stdout + done.stderr
            if not done.timed_out:
                output = {"exit_code": done.exit_code, "output": said}
                return result_with_changes(output, await self.directory.changes(self.files))
            exit_code, why = _TIMED_OUT, f"The command was ended after {seconds:g} s."
        except LimitExceeded as error:
            exit_code, why = _KILLED, f"The command was ended. {error}"
        except CannotRecord as error:
            exit_code, why = 1, str(error)
        self.directory.discard()
        return ToolResult({"exit_code": exit_code, "output": f"{said}\n{why} {_UNDONE}".lstrip("\n")})
