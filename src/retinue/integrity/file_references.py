"""The snapshots that a run's files consist of. Unlike all others, they are named by snapshots and not by rows."""

from collections.abc import Iterable
from contextlib import suppress

from retinue.integrity.rows import ExportedCall
from retinue.integrity.seals import CheckedTask
from retinue.types.files import contents_of, names_contents, read_changes
from retinue.types.values import decode


class FileReferences:
    """Takes the rows first, and then the snapshots in any order."""

    def __init__(self) -> None:
        self._roots: dict[str, CheckedTask] = {}
        self._parents: dict[str, list[str]] = {}
        self._contents: dict[str, list[str]] = {}

    def add(self, snapshot: str, task: CheckedTask) -> None:
        """Notes that a task names a version, or a result with changes."""
        self._roots.setdefault(snapshot, task)

    def add_calls(self, calls: Iterable[ExportedCall], task: CheckedTask) -> None:
        """Notes those that a task's calls name."""
        for call in calls:
            if call.result and names_contents(call.kind, call.format):
                self.add(call.result, task)

    def read(self, snapshot: str, body: bytes) -> None:
        """A user's value may look like a version. It counts only if something turns out to name it as one."""
        if self._roots and body.startswith(b'{"changes":'):
            with suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
                value = decode(body)
                self._contents[snapshot] = list(map(str, contents_of(read_changes(value))))
                self._parents[snapshot] = list(map(str, value.get("parents", ())))

    def all(self) -> dict[str, CheckedTask]:
        """Each snapshot that must be there, with a task that needs it."""
        needed: dict[str, CheckedTask] = {}
        followed, queue = set(), list(self._roots.items())
        for snapshot, task in queue:
            if snapshot not in followed:
                followed.add(snapshot)
                needed |= dict.fromkeys([snapshot, *self._contents.get(snapshot, ())], task)
                queue += [(parent, task) for parent in self._parents.get(snapshot, ())]
        return needed
