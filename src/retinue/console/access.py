"""Who is asking, and what they may do."""

from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

from fastapi import Depends, HTTPException, Query, Request
from fastapi.security import HTTPBearer

from retinue.client import Client
from retinue.storage.tokens import Holder, Role, find_holder, token_digest

_BEARER = HTTPBearer(auto_error=False, description="A token from `retinue token create`.")


class Showing(TypedDict):
    reveal: bool
    by: str


@dataclass(frozen=True)
class Keyring:
    client: Client
    passing: dict[str, Holder]
    """By digest: tokens that last only as long as this process."""

    async def holder(self, token: str | None) -> Holder | None:
        if not token:
            return None
        return self.passing.get(token_digest(token)) or await find_holder(await self.client._store(), token)


def cookie_name(request: Request) -> str:
    """A browser sends a cookie to every port of its host, and two projects' consoles must not share one."""
    return f"retinue_{request.url.port or 'token'}"


async def holder_of(request: Request) -> Holder | None:
    bearer = await _BEARER(request)
    keyring: Keyring = request.app.state.keyring
    return await keyring.holder(bearer.credentials if bearer else request.cookies.get(cookie_name(request)))


def require(holder: Holder, role: Role, action: str = "This") -> None:
    if not holder.may(role):
        raise HTTPException(403, f"{action} needs the {role} role, and {holder.name} has the {holder.role} role.")


def _in_role(role: Role) -> Any:
    async def admitted(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Holder:
        holder: Holder = request.state.holder  # the guard has let no one else through
        require(holder, role)
        return holder

    return Depends(admitted)


Viewer = Annotated[Holder, _in_role("viewer")]
Reviewer = Annotated[Holder, _in_role("reviewer")]
Operator = Annotated[Holder, _in_role("operator")]


async def _showing(
    holder: Viewer, reveal: Annotated[bool, Query(description="Unmasked, for an operator. It is recorded.")] = False
) -> Showing:
    if reveal:
        require(holder, "operator", "Revealing masked text")
    return Showing(reveal=reveal, by=holder.name)


async def _client(request: Request, _: Viewer) -> Client:
    keyring: Keyring = request.app.state.keyring
    return keyring.client


Shown = Annotated[Showing, Depends(_showing)]
Record = Annotated[Client, Depends(_client)]
