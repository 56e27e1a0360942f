"""The tools that every team has."""

import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

from retinue.definitions.signatures import Signature, parse
from retinue.journal.calls import Calls
from retinue.journal.tool_calls import ToolCall, ToolResult
from retinue.tools import fetch as web
from retinue.tools.files import Folders
from retinue.tools.readable import readable_text
from retinue.tools.threads import in_thread
from retinue.tools.waiting import WaitingTools
from retinue.tools.workdirs.calls import WorkdirCalls
from retinue.tools.workdirs.editing import relative
from retinue.tools.workdirs.tools import WorkdirTools
from retinue.types.errors import ToolError
from retinue.types.options import Allow
from retinue.types.values import Json


@cache
def _arguments_type(name: str) -> Any:
    signature = Signature(getattr(BuiltInTools, name))
    del signature.parameters[0]  # self
    return signature.fields


class BuiltInTools(WaitingTools, WorkdirTools):
    """The built-in tools of one attempt. Each of them goes through the journal by itself.

    A model reads the signatures and docstrings of those in `ALL_BUILT_IN_TOOLS`.
    """

    def __init__(self, calls: Calls, root: Path, allow: Allow, workdir: WorkdirCalls | None = None) -> None:
        WaitingTools.__init__(self, calls)
        WorkdirTools.__init__(self, workdir)
        self._root, self._allow = root, allow

    async def call(self, name: str, arguments: dict[str, Json]) -> Json:
        """Calls the tool of that name. Raises `BadInput` if the arguments do not fit."""
        return await getattr(self, name)(**parse(_arguments_type(name), arguments, f"The call of {name}"))

    async def read(self, path: str, pages: str | None = None, offset: int = 0, limit: int | None = None) -> Json:
        """Reads an artifact of the shared workspace, or else a file: text, an image, a PDF, .xlsx or .docx.

        Args:
            path: The artifact's name or the file's path.
            pages: For a PDF, which pages, like 3 or 2-5. For a workbook, the name of one sheet.
            offset: How many characters to skip.
            limit: The most characters to return.
        """
        return await self.read_content(path, pages=pages, offset=offset, limit=limit)

    async def read_content(self, path: str, **part: Any) -> Json:
        """Serves `read` and `attach`. `part` holds the options of `readable_text`."""
        async with self._in_turn():
            content = None if os.path.isabs(path) else await self._calls.artifacts.find(path)
            if content is None:
                if not (self._allow.folders or self._workdir):
                    raise ToolError(f"There is no artifact {path!r}, and this team may read no files.")
                return await self._on_files("read", path=path, **part)
        body = content.encode(errors="replace") if isinstance(content, str) else content
        return await in_thread(lambda: readable_text(path, body, **part))

    async def glob(self, pattern: str, path: str | None = None) -> list[str]:
        """Lists the files whose names match a pattern like **/*.md.

        Args:
            pattern: ** spans folders.
            path: The folder to look in.
        """
        async with self._in_turn():
            return list(await self._on_files("glob", pattern=pattern, path=path))

    async def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, ignore_case: bool = False
    ) -> list[str]:
        """Finds the lines of files that match a regular expression, as file:line:text.

        Args:
            pattern: The regular expression.
            path: The file or folder to search.
            glob: Only files with such names, like *.md.
            ignore_case: Whether letter case is ignored.
        """
        async with self._in_turn():
            return list(await self._on_files("grep", pattern=pattern, path=path, glob=glob, ignore_case=ignore_case))

    async def fetch(self, url: str) -> Json:
        """Gets a web page as text."""
        return await self._journaled("fetch", partial(web.fetch, allowed_hosts=self._allow.hosts), {"url": url})

    async def write_artifact(self, name: str, content: str) -> str:
        """Saves text in the shared workspace, where other subagents can read it by name."""
        await self._calls.artifacts.write(name, content)
        return f"Saved {name}."

    async def list_artifacts(self) -> list[str]:
        """Lists the names in the shared workspace."""
        return await self._calls.artifacts.names()

    def _in_turn(self) -> AbstractAsyncContextManager[None]:
        return self._workdir.files.in_turn() if self._workdir else nullcontext()

    async def _on_files(self, name: str, **arguments: Json) -> Json:
        if self._workdir:
            return await self._workdir.look(name, _without_defaults(arguments), partial(_in_workdir, name))

        async def work(**given: Json) -> Json:
            return await in_thread(lambda: getattr(Folders(self._root, self._allow.folders), name)(**given))

        return await self._journaled(name, work, arguments)

    async def _journaled(self, name: str, work: Callable[..., Any], arguments: dict[str, Json]) -> Json:
        async def invoke(given: dict[str, Json]) -> ToolResult:
            return ToolResult(await work(**given))

        call = ToolCall(name=name, arguments=_without_defaults(arguments), effect="read")
        return (await self._calls.tools.call(call, invoke)).unwrap()


def _without_defaults(arguments: dict[str, Json]) -> dict[str, Json]:
    """So a call is the same whether or not it spells them out."""
    return {key: value for key, value in arguments.items() if value or value == ""}


def _in_workdir(tool: str, root: Path, **arguments: Json) -> Json:
    paths = {name: relative(arguments[name]) for name in {"path", "pattern" if tool == "glob" else ""} & set(arguments)}
    return getattr(Folders(root, ["."]), tool)(**arguments | paths)
