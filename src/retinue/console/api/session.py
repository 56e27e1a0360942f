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


@router.post("/api/sign-in")
async def sign_in(body: SignInBody, request: Request, response: Response) -> User:
    """Keeps the token in a cookie that scripts cannot read."""
    token = body.token.rpartition("#")[2].strip()  # a whole sign-in link may have been pasted
    if not (user := await console_state(request).authenticate(token)):
        raise HTTPException(401, "This token is not known. It may have been revoked, or be from an earlier start.")
    if user.role == "sender":
        raise HTTPException(403, SENDERS_ONLY)
    secure = request.headers.get("origin", request.url.scheme).startswith("https")  # a proxy may have ended TLS
    response.set_cookie(cookie_name(request), token, _SIGNED_IN_SECONDS, secure=secure, httponly=True, samesite="lax")
    return user


@router.post("/api/sign-out", status_code=204)
async def sign_out(request: Request, response: Response, _: Viewer) -> None:
    """Removes the cookie."""
    response.delete_cookie(cookie_name(request))


@router.get("/api/me")
async def me(user: Viewer) -> User:
    """The name and the role of the request's token."""
    return user


@router.get("/api/operators")
async def operators(request: Request, client: ApiClient) -> list[str]:
    """The names of those who can reveal masked text and steer runs, so that others know whom to ask."""
    stored = [token.name for token in await client.tokens() if token.role == "operator"]
    return stored or [user.name for user in console_state(request).temporary_users.values()]
