"""The run's named, versioned artifacts. Each read and write is a call in the task's journal."""

from retinue.journal.journal import CallRecord, Journal
from retinue.journal.tool_calls import CALL_REASON
from retinue.storage import queries
from retinue.storage.hidden_names import stored_forms
from retinue.storage.rows import ArtifactRow
from retinue.storage.runs import publish_artifact
from retinue.storage.store import Reader, Transaction
from retinue.types.errors import ToolError, suggest
from retinue.types.values import storable

LISTING = "*"
"""The name under which a listing of the artifacts is journaled."""


class Artifacts:
    """One attempt's access to the artifacts of its run."""

    def __init__(self, reader: Reader, root_id: str, journal: Journal) -> None:
        self._reader, self._root_id, self._journal = reader, root_id, journal
        self._folder = ""
        """What its names begin with in the workspace."""

    async def read(self, name: str, version: int | None = None) -> str | bytes:
        """An artifact as it was written, by default its latest version. Raises `ToolError` if there is none."""
        if (content := await self.find(name, version)) is None:
            which = f" of version {version}" if version else ""
            raise ToolError(f"There is no artifact {name!r}{which}.{suggest(name, await self._current_names())}")
        return content

    async def find(self, name: str, version: int | None = None) -> str | bytes | None:
        """Like `read`, but gives None. That is journaled too: what a task did not find is part of what it was given."""
        name = storable(name[:200])
        key = f"read:{name}@{version or ''}.{self._journal.next_occurrence('read', name, str(version))}"

        async def read(record: CallRecord) -> None:
            artifact, reason = await self._get(name, version), CALL_REASON.get()
            record.row.reusable = False
            record.set_arguments({"name": name, "asked": version, "version": artifact and artifact.version})
            record.set_reasoning(reason)
            if artifact:
                record.row.result, record.row.format = artifact.content, artifact.format
                record.body = (await self._reader.snapshot_bytes([artifact.content])).get(artifact.content)
                record.change.event(
                    "artifact_read",
                    reasoning=reason,
                    name=record.change.summary(name),
                    version=artifact.version,
                    content={"snapshot": artifact.content},
                )

        entry = await self._journal.run(key, "", read, kind="read", name=name)
        if entry.body is None:
            return None
        return entry.body.decode(errors="surrogatepass") if entry.row.format == "text" else entry.body

    async def names(self) -> list[str]:
        """The names of all artifacts, sorted."""

        async def look(record: CallRecord) -> None:
            record.row.reusable = False
            record.set_result(await self._current_names())

        key = f"list.{self._journal.next_occurrence('list')}"
        return list((await self._journal.run(key, "", look, kind="read", name=LISTING)).value)

    async def write(self, name: str, content: str | bytes) -> int:
        """Adds a version of an artifact, and returns its number."""
        check_artifact_name(name)
        body = content.encode(errors="surrogatepass") if isinstance(content, str) else content
        format, reason = "text" if isinstance(content, str) else "bytes", CALL_REASON.get()
        snapshot = self._journal.digester.digest(body)
        key = f"write:{name}:{snapshot[:12]}.{self._journal.next_occurrence('write', name, snapshot)}"

        async def write(record: CallRecord, tx: Transaction) -> None:
            record.row.reusable = False
            record.set_arguments({"name": name, "content": record.change.store_bytes(body), "format": format})
            record.set_reasoning(reason)
            record.set_result(await publish_artifact(tx, record.change, self._folder + name, snapshot, format, reason))

        return int((await self._journal.run_in_transaction(key, snapshot, write, kind="write", name=name)).value)

    async def _get(self, name: str, version: int | None) -> ArtifactRow | None:
        names = stored_forms(self._reader.keyring, self._folder + name)
        return await queries.artifacts.get(self._reader, self._root_id, names, version)

    async def _current_names(self) -> list[str]:
        return sorted(artifact.name for artifact in await queries.artifacts.latest(self._reader, self._root_id))


def check_artifact_name(name: str) -> None:
    """Artifacts are saved as files, so a name must stay inside its folder."""
    parts = name.split("/")
    if len(name) > 200 or not name.isprintable() or set(name) & set("\\*") or {"", ".", ".."} & set(parts):
        raise ToolError(f"{name[:80]!r} cannot name an artifact. Use a relative path like notes/summary.md")
