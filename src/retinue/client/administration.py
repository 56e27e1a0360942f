"""The client's methods that look after the database and the console's tokens."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta

from pydantic import TypeAdapter, ValidationError

from retinue.client.base import BaseClient
from retinue.inspection.views import TokenView
from retinue.storage import queries, tokens
from retinue.storage.grants import grant_worker
from retinue.storage.queries.tokens import Role
from retinue.storage.store import Reader
from retinue.types.errors import RetinueError
from retinue.types.options import Seconds


class AdministrationMethods(BaseClient):
    """The part of `Client` that sets up the database and says who may use the console."""

    async def ping(self) -> None:
        """Raises `RetinueError` if the database is out of reach. Once connected, it does not wait for its return."""
        store = await self._store()
        await store.db.use(
            lambda connection, _: queries.views.ping(Reader(connection.fetch, store.masker, store.keyring)), patience=0
        )

    async def migrate(self) -> list[str]:
        """Brings the database to this release's schema, and returns the names of the migrations that it applied."""
        return await self._settings.open(self._unopened_store, upgrade=True)

    async def grant_worker(self, role: str) -> None:
        """Gives a Postgres role the least rights that a worker needs."""
        await grant_worker((await self._store()).db, role)

    async def create_token(
        self,
        name: str,
        role: Role = "viewer",
        *,
        teams: Sequence[str] | None = None,
        expires: str | float | timedelta | None = None,
    ) -> str:
        """Makes a token for the console and returns it. Only its digest is stored, so it cannot be shown again.

        With `teams`, it reaches only their runs. `expires` is how long it lasts, such as `"30d"`.
        """
        try:
            seconds = None if expires is None else TypeAdapter(Seconds).validate_python(expires)
        except ValidationError:
            raise RetinueError(
                f"A token cannot last for {str(expires)[:60]!r}. Write it like 12h or 30d, up to 3650d."
            ) from None
        names = None if teams is None else await self._known_teams([teams] if isinstance(teams, str) else teams)
        return await tokens.create_token(await self._store(), name, role, names, seconds)

    async def _known_teams(self, teams: Sequence[str]) -> list[str]:
        """Refuses a name that is neither on record nor in the project, which is most likely mistyped."""
        if not teams:
            raise RetinueError("Name at least one team, or leave `teams` out for a token that reaches all.")
        known = set(await queries.views.team_names(await self._store()))
        if not known.issuperset(teams):
            project = await asyncio.to_thread(lambda: self._project)
            known.update(project.team_names())
            for name in set(teams) - known:
                raise project.missing("team", name, sorted(known))
        return sorted(set(teams))

    async def tokens(self) -> list[TokenView]:
        """The console's tokens by name, without their secrets."""
        return [TokenView(**vars(row)) for row in await queries.tokens.all(await self._store())]

    async def authenticate(self, token: str) -> TokenView | None:
        """The name and the role of a token, or None if it is unknown, has expired or was revoked."""
        row = await queries.tokens.find(await self._store(), tokens.token_digest(token))
        return None if row is None else TokenView(**vars(row))

    async def revoke_token(self, name: str) -> None:
        """Ends the token with that name at once."""
        await tokens.revoke_token(await self._store(), name)
