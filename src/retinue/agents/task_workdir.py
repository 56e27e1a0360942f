"""`task.workdir`: how a Python subagent works on its files."""

from collections.abc import Callable, Coroutine
from typing import Any

from retinue.tools.built_in import BuiltInTools
from retinue.tools.workdirs.calls import BashResult


class TaskWorkdir:
    """The built-in tools on files, as methods. Each call goes through the journal, and a refusal is a `ToolError`."""

    def __init__(
        self, tools: BuiltInTools, run: Callable[[Coroutine[Any, Any, Any]], Coroutine[Any, Any, Any]]
    ) -> None:
        self._tools, self._run = tools, run

    def read(self, path: str) -> Coroutine[Any, Any, str]:
        """A text file, whole and exactly as it is."""
        return self._run(self._tools.workdir.read_text(path))

    def glob(self, pattern: str) -> Coroutine[Any, Any, list[str]]:
        """The paths that match a pattern such as `**/*.py`."""
        return self._run(self._tools.glob(pattern))

    def grep(self, pattern: str, *, glob: str | None = None) -> Coroutine[Any, Any, list[str]]:
        """The lines that match a regular expression, as `file:line:text`."""
        return self._run(self._tools.grep(pattern, glob=glob))

    def write(self, path: str, content: str) -> Coroutine[Any, Any, str]:
        """Creates or replaces a text file."""
        return self._run(self._tools.call("write", {"file_path": path, "content": content}))

    def edit(self, path: str, old: str, new: str, *, replace_all: bool = False) -> Coroutine[Any, Any, str]:
        """Replaces text that is in the file once, or with `replace_all` wherever it is."""
        return self._run(self._tools.edit(path, old, new, replace_all))

    def bash(self, command: str, *, timeout: float = 120) -> Coroutine[Any, Any, BashResult]:
        """Runs a command in the sandbox, for at most that many seconds. It gives `exit_code` and `output`."""
        return self._run(self._tools.workdir.bash(command, round(timeout * 1000)))
