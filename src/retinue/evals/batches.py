"""Cases on their way into an eval or a file, with the snapshots that they name."""

from dataclasses import dataclass, field

from retinue.storage.change import check_size
from retinue.storage.digests import Digester
from retinue.storage.store import Reader
from retinue.storage.versions import ancestors, read_version, store_version
from retinue.types.evals import Case, Recording
from retinue.types.files import FILES_FORMAT, contents_of, read_changes
from retinue.types.values import Json, decode, encode


@dataclass
class CaseBatch:
    """Some cases. Nothing is written until `store`, so a dry run leaves no trace."""

    digester: Digester
    cases: list[Case] = field(default_factory=list)
    bodies: dict[str, bytes] = field(default_factory=dict)
    """The snapshots that may not be on record yet."""
    recordings: dict[str | None, Recording] = field(default_factory=dict)

    def add_bytes(self, body: bytes) -> str:
        """Adds a snapshot, and returns its digest."""
        check_size(body)
        self.bodies[name := self.digester.digest(body)] = body
        return name

    def add(self, value: Json) -> str:
        """Like `add_bytes`, for a value."""
        return self.add_bytes(encode(value))

    def add_recording(self, recording: Recording) -> str | None:
        """Gives None for an empty one."""
        if not (stored := recording.model_dump(exclude_defaults=True)):
            return None
        self.recordings[name := self.add(stored)] = recording
        return name

    def named(self) -> set[str]:
        """All snapshots that the cases name, except the versions of their files."""
        names = [name for case in self.cases for name in (case.input, case.previous, case.expected, *case.avoid)]
        names += [case.recorded_output for case in self.cases]
        for recording in self.recordings.values():
            names += [name for call in recording.calls for name in (call.arguments, call.result)]
            names += [artifact.content for artifact in recording.artifacts.values()]
            names += [name for rows in recording.reviews.values() for row in rows for name in (row.subject, row.answer)]
        return set(filter(None, names))

    async def store(self, reader: Reader, run_id: str, stored_versions: set[str]) -> None:
        """Has the eval hold all that the cases need, so that it outlives the runs that they come from."""
        await reader.store_snapshots(run_id, self.bodies)
        await reader.retain_snapshots(run_id, self.named() - self.bodies.keys())
        calls = [call for one in self.recordings.values() for call in one.calls if call.format == FILES_FORMAT]
        for body in (await reader.snapshot_bytes(call.result for call in calls)).values():
            await reader.retain_snapshots(run_id, contents_of(read_changes(decode(body))))
        versions = {name for case in self.cases for name in (case.source, case.files) if name} - stored_versions
        for name in await ancestors(reader, versions) - stored_versions:
            await store_version(reader, run_id, await read_version(reader, name), reader.keyring.digester_of(name))
            stored_versions.add(name)
