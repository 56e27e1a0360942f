"""The routes for health, and for signing a browser in and out."""

from fastapi import APIRouter, HTTPException, Request, Response

from retinue.console.access import SENDERS_ONLY, ApiClient, User, Viewer, console_state, cookie_name
from retinue.console.api import Body

router = APIRouter(tags=["session"])

_SIGNED_IN_SECONDS = 30 * 24 * 3600


class SignInBody(Body):
    """The token to sign in with."""

    token: str


@router.get("/health")
async def health(request: Request) -> dict[str, str]:
    """Needs no token. Answers 503 while Postgres is out of reach."""
    await console_state(request).client.ping()
    return {"status": "ok"}


@router.post("/api/sign-in", response_model_exclude_defaults=True)
async def sign_in(body: SignInBody, request: Request, response: Response) -> User:
    """Keeps the token in a cookie that scripts cannot read."""
    token = body.token.rpartition("#")[2].strip()  # a whole sign-in link may have been pasted
    if not (user := await console_state(request).authenticate(token)):
        raise HTTPException(
            401, "This token is not known. It may have expired, have been revoked, or be from an earlier start."
        )
    if user.role == "sender":
        raise HTTPException(403, SENDERS_ONLY)
    secure = request.headers.get("origin", request.url.scheme).startswith("https")  # a proxy may have ended TLS
    response.set_cookie(cookie_name(request), token, _SIGNED_IN_SECONDS, secure=secure, httponly=True, samesite="lax")
    return user


@router.post("/api/sign-out", status_code=204)
async def sign_out(request: Request, response: Response, _: Viewer) -> None:
    """Removes the cookie."""
    response.delete_cookie(cookie_name(request))


@router.get("/api/me", response_model_exclude_defaults=True)
async def me(user: Viewer) -> User:
    """The name and the role of the request's user, and their teams if they are limited to some."""
    return user


@router.get("/api/operators")
async def operators(request: Request, client: ApiClient, asker: Viewer) -> list[str]:
    """The names of those who can reveal masked text and steer runs, so that others know whom to ask."""
    state = console_state(request)
    users = [User(token.name, token.role, token.teams) for token in await client.tokens() if not token.expired]
    if state.proxy:
        users += [User(name, grant.role, grant.teams) for name, grant in state.proxy.config.users.items()]
    names = [user.name for user in users if user.role == "operator" and _share_a_team(user, asker)]
    return names or [user.name for user in state.temporary_users.values()]


def _share_a_team(one: User, other: User) -> bool:
    return one.teams is None or other.teams is None or not set(one.teams).isdisjoint(other.teams)
