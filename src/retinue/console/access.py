"""Who is asking, and what they may do. Routes get both, and the client, as FastAPI dependencies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict, get_args

from fastapi import Depends, HTTPException, Query, Request
from fastapi.security import HTTPBearer

from retinue.client import Client
from retinue.settings import Settings
from retinue.storage.queries.tokens import Role
from retinue.storage.tokens import token_digest

_BEARER = HTTPBearer(auto_error=False, description="A token from `retinue token create`.")
SENDERS_ONLY = "This token has the sender role. It may only POST to /api/runs/RUN/messages."


@dataclass(frozen=True)
class User:
    """Whoever holds a token."""

    name: str
    role: Role


@dataclass
class ConsoleState:
    """What all requests to one console share."""

    client: Client
    settings: Settings
    temporary_users: dict[str, User]
    """The users whose tokens last only as long as this process, by the token's digest."""
    project_loaded: bool = False
    is_stopping: Callable[[], bool] = lambda: False
    """Tells streams to end, which the server would otherwise wait for."""

    async def authenticate(self, token: str | None) -> User | None:
        """The user who holds a token, or None if it is missing or unknown."""
        if not token:
            return None
        if user := self.temporary_users.get(token_digest(token)):
            return user
        stored = await self.client.authenticate(token)
        return User(stored.name, stored.role) if stored else None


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
    """The user whose token the request has, in its `Authorization` header or else in its cookie."""
    bearer = await _BEARER(request)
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


async def _reveal_options(
    user: Viewer, reveal: Annotated[bool, Query(description="Unmasked, for an operator. It is recorded.")] = False
) -> RevealOptions:
    if reveal:
        _require_role(user, "operator", "Revealing masked text")
    return RevealOptions(reveal=reveal, by=user.name)


async def _client(request: Request, _: Viewer) -> Client:
    return console_state(request).client


async def _client_with_project(request: Request, _: Operator) -> Client:
    state = console_state(request)
    if not state.project_loaded:
        await state.client.teams()  # imports the project in a thread, so that other requests are served meanwhile
        state.project_loaded = True
    return state.client


Reveal = Annotated[RevealOptions, Depends(_reveal_options)]
ApiClient = Annotated[Client, Depends(_client)]
StartingClient = Annotated[Client, Depends(_client_with_project)]
"""The client, for the routes that start runs and so need the project's Python."""
