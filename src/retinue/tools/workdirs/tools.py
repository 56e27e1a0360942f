"""The built-in tools that change files. They have the names, arguments and habits that models know from Claude Code."""

from typing import NotRequired

from typing_extensions import TypedDict

from retinue.tools.workdirs.calls import WorkdirCalls
from retinue.tools.workdirs.editing import edit_file, write_file
from retinue.types.errors import RetinueError


class Edit(TypedDict):
    """One replacement."""

    old_string: str
    new_string: str
    replace_all: NotRequired[bool]


class WorkdirTools:
    """A model reads the signatures and docstrings of those in `WORKDIR_TOOLS`."""

    def __init__(self, workdir: WorkdirCalls | None) -> None:
        self._workdir = workdir

    @property
    def workdir(self) -> WorkdirCalls:
        """Raises if the task has none."""
        if self._workdir is None:
            raise RetinueError("This needs a working directory. Give the team a `workdir`, or the run --workdir.")
        return self._workdir

    async def write(self, file_path: str, content: str) -> str:
        """Creates a file in the working directory, with its folders, or replaces it. To change a part, use edit.

        Args:
            file_path: Relative to the working directory, or starting with /workspace.
            content: The whole text.
        """
        return await self.workdir.change_file("write", {"file_path": file_path, "content": content}, write_file)

    async def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
        """Replaces text in a file of the working directory.

        Args:
            file_path: Relative to the working directory, or starting with /workspace.
            old_string: Exactly as it is in the file, with its indentation. It must be there only once.
            new_string: What takes its place.
            replace_all: Replaces it wherever it is.
        """
        arguments = {"file_path": file_path, "old_string": old_string, "new_string": new_string}
        return await self.workdir.change_file(
            "edit",
            arguments | ({"replace_all": True} if replace_all else {}),
            lambda root, file_path, **edit: edit_file(root, file_path, [edit]),
        )

    async def multi_edit(self, file_path: str, edits: list[Edit]) -> str:
        """Makes several edits to one file, each after the one before. If one cannot be made, none is.

        Args:
            file_path: Relative to the working directory, or starting with /workspace.
            edits: Each as for edit.
        """
        return await self.workdir.change_file("multi_edit", {"file_path": file_path, "edits": edits}, edit_file)

    async def bash(self, command: str, timeout: int | None = None, description: str | None = None) -> str:
        """Runs a bash command in /workspace, and gives its output and, unless that is 0, its exit code.

        Only changes to files there last. Each command has a new shell, /tmp and home, and its processes end with it.
        There may be no network. .git is read-only, and `git diff` shows what has been changed so far.

        Args:
            command: The command line.
            timeout: In milliseconds, at most 600000. By default 120000.
            description: What it does, in a few words.
        """
        result = await self.workdir.bash(command, timeout)
        said = result.output.rstrip("\n")
        return f"Exit code {result.exit_code}\n{said}".rstrip() if result.exit_code else said or "(no output)"
