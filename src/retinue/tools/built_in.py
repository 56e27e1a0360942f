"""The tools that every team has. Their docstrings are what a model reads."""

import os
from collections.abc import Awaitable, Callable
from typing import Any

from retinue.definitions.signatures import Signature
from retinue.definitions.tools import Tool
from retinue.journal import artifacts as workspace
from retinue.journal.journal import CURRENT
from retinue.tools import fetch as web
from retinue.tools.files import Folders
from retinue.tools.functions import call_function
from retinue.tools.readable import as_text
from retinue.tools.threads import in_thread
from retinue.types.errors import ToolError


def _folders() -> Folders:
    attempt = CURRENT.get()
    return Folders(attempt.runtime.settings.root, attempt.frozen.team.allow.folders)


def _read(path: str, pages: str | None = None, offset: int = 0, limit: int | None = None) -> str:
    return _folders().read(path, pages=pages, offset=offset, limit=limit)


def _glob(pattern: str, path: str | None = None) -> list[str]:
    return _folders().glob(pattern, path)


def _grep(pattern: str, path: str | None = None, glob: str | None = None, ignore_case: bool = False) -> list[str]:
    return _folders().grep(pattern, path, glob, ignore_case)


async def _fetch(url: str) -> str:
    return await web.fetch(url, CURRENT.get().frozen.team.allow.hosts)


_OUTSIDE = {f.__name__[1:]: Tool(f.__name__[1:], "read", False, Signature(f)) for f in (_read, _glob, _grep, _fetch)}


async def _outside(name: str, **arguments: Any) -> Any:
    given = {key: value for key, value in arguments.items() if value or value == ""}
    return await call_function(CURRENT.get(), _OUTSIDE[name], given)


async def read(path: str, pages: str | None = None, offset: int = 0, limit: int | None = None) -> str:
    """Reads an artifact of the shared workspace, or else a file, as text.

    Args:
        path: The artifact's name or the file's path.
        pages: For a PDF, which pages, like 3 or 2-5.
        offset: How many characters to skip.
        limit: The most characters to return.
    """
    content = None if os.path.isabs(path) else await workspace.find_artifact(CURRENT.get(), path)
    if content is None:
        if not CURRENT.get().frozen.team.allow.folders:
            raise ToolError(f"There is no artifact {path!r}, and this team may read no files.")
        return str(await _outside("read", path=path, pages=pages, offset=offset, limit=limit))
    body = content.encode(errors="replace") if isinstance(content, str) else content
    return await in_thread(lambda: as_text(path, body, pages=pages, offset=offset, limit=limit))


async def glob(pattern: str, path: str | None = None) -> list[str]:
    """Lists the files whose names match a pattern like **/*.md.

    Args:
        pattern: ** spans folders.
        path: The folder to look in.
    """
    return list(await _outside("glob", pattern=pattern, path=path))


async def grep(pattern: str, path: str | None = None, glob: str | None = None, ignore_case: bool = False) -> list[str]:
    """Finds the lines of files that match a regular expression, as file:line:text.

    Args:
        pattern: The regular expression.
        path: The file or folder to search.
        glob: Only files with such names, like *.md.
        ignore_case: Whether letter case is ignored.
    """
    return list(await _outside("grep", pattern=pattern, path=path, glob=glob, ignore_case=ignore_case))


async def fetch(url: str) -> str:
    """Gets a web page as text."""
    return str(await _outside("fetch", url=url))


async def write_artifact(name: str, content: str) -> str:
    """Saves text in the shared workspace, where other subagents can read it by name."""
    await workspace.write_artifact(CURRENT.get(), name, content)
    return f"Saved {name}."


async def list_artifacts() -> list[str]:
    """Lists the names in the shared workspace."""
    return await workspace.list_artifacts(CURRENT.get())


BUILT_IN: dict[str, Callable[..., Awaitable[Any]]] = {
    "read": read,
    "glob": glob,
    "grep": grep,
    "fetch": fetch,
    "write_artifact": write_artifact,
    "list_artifacts": list_artifacts,
}
"""Each keeps its own journal."""
