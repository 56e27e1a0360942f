"""Who is asking, and what they may do. Routes get both, and the client, as FastAPI dependencies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict, get_args

from fastapi import Depends, HTTPException, Query, Request
from fastapi.security import HTTPBearer

from retinue.client import Client
from retinue.console.proxy import SignInProxy
from retinue.settings import Settings
from retinue.storage.queries.tokens import Role
from retinue.storage.tokens import TOKEN_PREFIX, token_digest

_BEARER = HTTPBearer(auto_error=False, description="A token from `retinue token create`.")
SENDERS_ONLY = "This token has the sender role. It may only POST to /api/runs/RUN/messages."


@dataclass(frozen=True)
class User:
    """Whoever holds a token, or was signed in by the proxy."""

    name: str
    role: Role
    teams: list[str] | None = None
    """The only teams whose runs they reach. None means all."""
    by_proxy: bool = False


@dataclass
class ConsoleState:
    """What all requests to one console share."""

    client: Client
    settings: Settings
    temporary_users: dict[str, User]
    """The users whose tokens last only as long as this process, by the token's digest."""
    proxy: SignInProxy | None = None
    project_loaded: bool = False
    is_stopping: Callable[[], bool] = lambda: False
    """Tells streams to end, which the server would otherwise wait for."""

    async def authenticate(self, token: str | None) -> User | None:
        """The user who holds a token, or None if it is missing, unknown or expired."""
        if not token:
            return None
        if user := self.temporary_users.get(token_digest(token)):
            return user
        stored = await self.client.authenticate(token)
        return User(stored.name, stored.role, stored.teams) if stored else None


class RevealOptions(TypedDict):
    """The client's options that say whether to mask content, and who is looking."""

    reveal: bool
    by: str


def console_state(request: Request) -> ConsoleState:
    """The state of the console that got the request."""
    state: ConsoleState = request.app.state.console
    return state


def cookie_name(request: Request) -> str:
    """The name of the sign-in cookie.

    It holds the port, because a browser sends a cookie to every port of a host, and two consoles must not share one.
    """
    return f"retinue_{request.url.port or 'token'}"


async def user_of(request: Request) -> User | None:
    """The user whose token is in the `Authorization` header, or else whom the proxy names, or else the cookie's.

    Raises `HTTPException` if the proxy's headers are wrong, or name someone who has no role.
    """
    bearer, proxy = await _BEARER(request), console_state(request).proxy
    has_own_token = bearer and bearer.credentials.startswith(TOKEN_PREFIX)  # a proxy may pass on a token of its own
    if proxy and not has_own_token and (found := proxy.identify(request.headers)):
        name, grant = found
        return User(name, grant.role, grant.teams, by_proxy=True)
    token = bearer.credentials if bearer else request.cookies.get(cookie_name(request))
    return await console_state(request).authenticate(token)


def _require_role(user: User, role: Role, action: str = "This") -> None:
    if get_args(Role).index(user.role) < get_args(Role).index(role):
        raise HTTPException(403, f"{action} needs the {role} role, and {user.name} has the {user.role} role.")


def _user_with(role: Role) -> Any:
    async def check(request: Request, _: Annotated[object, Depends(_BEARER)]) -> User:
        user: User = request.state.user  # `Guard` has refused every request that has none
        _require_role(user, role)
        return user

    return Depends(check)


Viewer = Annotated[User, _user_with("viewer")]
Reviewer = Annotated[User, _user_with("reviewer")]
Operator = Annotated[User, _user_with("operator")]


async def _sender(request: Request, _: Annotated[object, Depends(_BEARER)]) -> User:
    user: User = request.state.user
    if user.role != "sender":
        _require_role(user, "operator", "Without the sender role, this")
    return user


Sender = Annotated[User, Depends(_sender)]


async def _operator_of_all(user: Operator) -> User:
    if user.teams is not None:
        raise HTTPException(403, f"This needs an operator of all teams, and {user.name} is limited to some.")
    return user


OperatorOfAll = Annotated[User, Depends(_operator_of_all)]


async def _reveal_options(
    user: Viewer, reveal: Annotated[bool, Query(description="Unmasked, for an operator. It is recorded.")] = False
) -> RevealOptions:
    if reveal:
        _require_role(user, "operator", "Revealing masked text")
    return RevealOptions(reveal=reveal, by=user.name)


def client_for(request: Request) -> Client:
    """The client, limited to the teams of the request's user."""
    return console_state(request).client.limited_to(request.state.user.teams)


async def _client(request: Request, _: Viewer) -> Client:
    return client_for(request)


async def _client_with_project(request: Request, _: Operator) -> Client:
    state = console_state(request)
    if not state.project_loaded:
        await state.client.teams()  # imports the project in a thread, so that other requests are served meanwhile
        state.project_loaded = True
    return client_for(request)


Reveal = Annotated[RevealOptions, Depends(_reveal_options)]
ApiClient = Annotated[Client, Depends(_client)]
StartingClient = Annotated[Client, Depends(_client_with_project)]
"""The client, for the routes that start runs and so need the project's Python."""
