"""What all of the client's methods share: its settings, and its connections, each made when it is first needed."""

import asyncio
import copy
import getpass
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

from retinue.inspection.runs import find_run
from retinue.inspection.snapshots import SnapshotReader
from retinue.settings import Settings
from retinue.storage.control import Actor
from retinue.storage.rows import RunRow
from retinue.storage.store import Store

if TYPE_CHECKING:
    from temporalio.client import Client as TemporalClient
    from temporalio.converter import PayloadCodec

    from retinue.definitions.project import Project


def user_name() -> str | None:
    """The name of the user who runs this process. In a container there may be none."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return None


class BaseClient:
    """The part of `Client` that holds its settings and connections."""

    def __init__(
        self,
        project: str | os.PathLike[str] = ".",
        *,
        environ: Mapping[str, str] | None = None,
        channel: str = "python",
    ) -> None:
        """Reads the project's settings, and connects to nothing yet.

        `environ` stands in for the process's environment as the source of settings. `channel` is recorded with each
        action, to say which program it came through.
        """
        self._settings = Settings(project, environ)
        self._unopened_store = self._settings.new_store()
        self._temporal: TemporalClient | None = None
        self._channel = channel
        self._only_teams: Sequence[str] | None = None
        self._unlimited = self
        """The client that holds the connection to Temporal and the project, for those that `limited_to` makes."""

    def limited_to(self, teams: Sequence[str] | None) -> Self:
        """This client, for a server that acts on behalf of someone who may reach only those teams.

        It finds, lists, sums up and starts only their runs. It shares this one's connections, so it needs no closing.
        What looks after the whole database, such as `archive`, schedules and tokens, is not limited.
        """
        if teams is None:
            return self
        limited = copy.copy(self)
        limited._only_teams = self._reached([teams] if isinstance(teams, str) else teams)
        return limited

    def _reached(self, teams: Iterable[str]) -> list[str]:
        return [team for team in teams if self._only_teams is None or team in self._only_teams]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connections to the database."""
        await self._unopened_store.db.close()

    async def temporal(self) -> "TemporalClient":
        """A Temporal client with the codec that reads large and encrypted results."""
        if self._unlimited is not self:
            return await self._unlimited.temporal()
        if self._temporal is None:
            from retinue.worker.connecting import connect
            from retinue.worker.payloads import data_converter

            converter = data_converter(self._store, self._settings.keyring)
            self._temporal = await connect(self._settings, data_converter=converter)
        return self._temporal

    def payload_codec(self) -> "PayloadCodec":
        """The codec that `temporal` uses, for a codec server. It needs no connection to Temporal."""
        from retinue.worker.payloads import Codec

        return Codec(self._store, self._settings.keyring)

    async def _store(self) -> Store:
        await self._settings.open(self._unopened_store)
        return self._unopened_store

    @cached_property
    def _project(self) -> "Project":
        from retinue.definitions.project import Project

        return Project(self._settings.root) if self._unlimited is self else self._unlimited._project

    async def _find_run(self, name: str) -> RunRow:
        """The run that `name` stands for: a run id, `last`, a trace id or a task id."""
        return await find_run(await self._store(), name, self._only_teams)

    def _actor(self, by: str | None, reason: str | None = None) -> Actor:
        return Actor(by or user_name(), self._channel, reason)

    async def _snapshots(self, run_ids: Iterable[str], reveal: bool, what: str, by: str | None) -> SnapshotReader:
        """A reader for content of those runs. A reveal is recorded first, before anything can be shown."""
        if reveal:
            await self._record_reveal(run_ids, what, by)
        return SnapshotReader(await self._store(), reveal=reveal)

    async def _record_reveal(self, run_ids: Iterable[str], what: str, by: str | None) -> None:
        """Records in each of those runs that `by` saw `what` unmasked."""
        store = await self._store()

        async def record(run_id: str) -> None:
            change = store.change(await store.task((await find_run(store, run_id)).root_id))
            await store.commit(change.event("content_revealed", what=change.summary(what), **self._actor(by).fields()))

        await asyncio.gather(*map(record, dict.fromkeys(run_ids)))
