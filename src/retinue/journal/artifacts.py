"""The run's named, versioned artifacts. Each read and write is in the task's journal."""

from retinue.journal.journal import Attempt, Entry
from retinue.journal.tool_calls import CALL_REASON
from retinue.storage.rows import TaskState
from retinue.storage.runs import publish
from retinue.storage.store import Reader, Transaction
from retinue.tasks.reuse import LISTING
from retinue.types.errors import ToolError, suggest
from retinue.types.values import digest, storable


def check_artifact_name(name: str) -> None:
    """Artifacts are saved as files, so a name must stay inside its folder."""
    parts = name.split("/")
    if len(name) > 200 or not name.isprintable() or set(name) & set("\\*") or {"", ".", ".."} & set(parts):
        raise ToolError(f"{name[:80]!r} cannot name an artifact. Use a relative path like notes/summary.md")


async def artifact_names(reader: Reader, root_id: str) -> list[str]:
    return [row["name"] for row in await reader.fetch("artifacts.latest", root_id)]


async def read_artifact(attempt: Attempt, name: str, version: int | None = None) -> str | bytes:
    if (content := await find_artifact(attempt, name, version)) is None:
        known = await artifact_names(attempt.store, attempt.task.root_id)
        raise ToolError(
            f"There is no artifact {name!r}{f' of version {version}' * bool(version)}.{suggest(name, known)}"
        )
    return content


async def find_artifact(attempt: Attempt, name: str, version: int | None = None) -> str | bytes | None:
    """A miss is journaled too: what a task did not find is part of what it was given."""
    name = storable(name[:200])
    position = f"read:{name}@{version or ''}.{attempt.count('read', name, str(version))}"
    entry = attempt.journal.get(position) or await attempt.gate.fly(_read(attempt, position, name, version))
    if entry.body is None:
        return None
    return entry.body.decode(errors="surrogatepass") if entry.row.format == "text" else entry.body


async def _read(attempt: Attempt, position: str, name: str, version: int | None) -> Entry:
    found = await attempt.store.one("artifacts.get", attempt.task.root_id, name, version)
    change, reason = attempt.change(), CALL_REASON.get()
    row = attempt.call(position=position, kind="read", name=name, reusable=False)
    row.arguments = change.store_snapshot({"name": name, "asked": version, "version": found and found["version"]})
    row.reasoning = change.store_snapshot(reason) if reason else None
    if found:
        row.result, row.format = found["content"], found["format"]
        about = {"name": change.summary(name), "version": found["version"], "content": {"snapshot": row.result}}
        change.event("artifact_read", reasoning=reason, **about)
    await attempt.commit(change.call(row))
    return Entry(row, (await attempt.store.snapshot_bytes([row.result])).get(row.result or ""))


async def list_artifacts(attempt: Attempt) -> list[str]:
    position = f"list.{attempt.count('list')}"
    if entry := attempt.journal.get(position):
        return list(entry.value)

    async def look() -> list[str]:
        names, change = await artifact_names(attempt.store, attempt.task.root_id), attempt.change()
        row = attempt.call(
            position=position, kind="read", name=LISTING, result=change.store_snapshot(names), reusable=False
        )
        await attempt.commit(change.call(row))
        return names

    return await attempt.gate.fly(look())


async def write_artifact(attempt: Attempt, name: str, content: str | bytes) -> int:
    """Returns the new version's number."""
    check_artifact_name(name)
    body = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    format, basis = "text" if isinstance(content, str) else "bytes", digest(body)
    position = f"write:{name}:{basis[:12]}.{attempt.count('write', name, basis)}"
    if entry := attempt.recall(position, basis):
        return int(entry.value)
    task, reason = attempt.task, CALL_REASON.get()

    async def write(tx: Transaction) -> tuple[TaskState, int]:
        state = TaskState(*(await tx.fetch("tasks.state", task.task_id))[0])
        if (state.status, state.attempt) != ("running", task.attempt):
            return state, 0
        for row in await tx.fetch("tasks.journals", [task.task_id]) if tx.is_retry else ():
            if row["position"] == position:
                return state, await tx.snapshot_value(row["result"])
        change = tx.change(task)
        version = await publish(tx, change, name, change.store_bytes(body), format, reason)
        row = attempt.call(position=position, kind="write", name=name, request_hash=basis, reusable=False)
        row.arguments, row.result = (
            change.store_snapshot({"name": name, "content": basis, "format": format}),
            change.store_snapshot(version),
        )
        row.reasoning = change.store_snapshot(reason) if reason else None
        return (await tx.apply(change.call(row)))[0], version

    async def record() -> int:
        state, version = await attempt.store.transact(task.run_id, write)
        await attempt.heed(state)
        return version or await attempt.gate.park()

    return await attempt.gate.fly(record())
