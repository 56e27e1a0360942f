"""The client's connections, each made when it is first needed."""

import asyncio
import getpass
import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from retinue.inspection.runs import find_run
from retinue.inspection.snapshots import SnapshotReader
from retinue.settings import Settings
from retinue.storage.control import Actor
from retinue.storage.query import columns
from retinue.storage.rows import RunRow
from retinue.storage.store import Store

if TYPE_CHECKING:
    from temporalio.client import Client as TemporalClient

    from retinue.definitions.project import Project


class BaseClient:
    def __init__(self, project: str | os.PathLike[str] = ".", *, environ: Mapping[str, str] | None = None) -> None:
        """`environ` stands in for the process's environment as the source of settings."""
        self._settings = Settings(project, environ)
        self._unopened_store = self._settings.new_store()
        self._temporal: TemporalClient | None = None
        self._channel = "python"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._unopened_store.db.close()

    async def migrate(self) -> list[str]:
        """Brings the database to this release's schema, and returns the migrations that it took."""
        return await self._settings.open(self._unopened_store, upgrade=True)

    async def temporal(self) -> "TemporalClient":
        """A Temporal client with the codec that reads large and encrypted results."""
        if self._temporal is None:
            from retinue.worker.connecting import connect
            from retinue.worker.payloads import data_converter

            converter = data_converter(self._store, self._settings.keyring)
            self._temporal = await connect(self._settings, data_converter=converter)
        return self._temporal

    async def _store(self) -> Store:
        await self._settings.open(self._unopened_store)
        return self._unopened_store

    @cached_property
    def _project(self) -> "Project":
        from retinue.definitions.project import Project

        return Project(self._settings.root)

    async def _run(self, name: str) -> Any:
        return await find_run(await self._store(), name)

    async def _find_run(self, name: str) -> RunRow:
        """The run that `name` stands for: a run id, `last`, a trace id or a task id."""
        row = await self._run(name)
        return RunRow(**{column: row[column] for column in columns(RunRow)})

    def _actor(self, by: str | None, reason: str | None = None) -> Actor:
        try:
            return Actor(by or getpass.getuser(), self._channel, reason)
        except (OSError, KeyError):  # a container's user may have no name
            return Actor(None, self._channel, reason)

    async def _lens(self, run_ids: list[str], reveal: bool, what: str, by: str | None = None) -> SnapshotReader:
        """A reveal goes on the record of each run before anything is shown."""
        store = await self._store()

        async def record(run_id: str) -> None:
            change = store.change(await store.task((await find_run(store, run_id))["root_id"]))
            await store.commit(change.event("content_revealed", what=change.summary(what), **self._actor(by).fields()))

        await asyncio.gather(*map(record, dict.fromkeys(run_ids) if reveal else ()))
        return SnapshotReader(store, reveal=reveal)
