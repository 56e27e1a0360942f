"""Views of artifacts, and of changes to a working directory."""

from datetime import datetime
from typing import Literal

from retinue.inspection.views.base import View


class ArtifactView(View):
    """A version of an artifact, without its content."""

    name: str
    version: int
    task_key: str
    """The key of the task that wrote it. Empty for a file given as input."""
    size: int
    sha256: str
    is_text: bool
    created_at: datetime


class FileChange(View):
    """What has changed in one file."""

    path: str
    old_path: str | None = None
    kind: Literal["added", "modified", "deleted", "renamed"]
    added: int = 0
    removed: int = 0
    """This and `added` count lines."""
    diff: str = ""
    """The hunks of a unified diff."""
    note: str | None = None
    """What the diff does not show, such as a new mode."""


class FileChanges(View):
    """What a call, a task or a run has changed in its working directory."""

    files: list[FileChange]
    left_out: int
    """How many more files have changed."""


class AppliedChanges(View):
    """What `apply` has done."""

    folder: str
    written: list[str]
    """The paths that it has made, changed or deleted."""
    unchanged: list[str]
    """Those that had the run's changes already."""
