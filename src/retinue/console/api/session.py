"""Health, and signing a browser in and out."""

from fastapi import APIRouter, HTTPException, Request, Response

from retinue.console.access import Keyring, Viewer, cookie_name
from retinue.console.api import Body
from retinue.storage.tokens import Holder

router = APIRouter(tags=["session"])

_SIGNED_IN_SECONDS = 30 * 24 * 3600


class SignIn(Body):
    token: str


@router.get("/health")
async def health(request: Request) -> dict[str, str]:
    """Needs no token. Answers 503 while Postgres is out of reach."""
    keyring: Keyring = request.app.state.keyring
    await (await keyring.client._store()).db.fetch("schema.version", patience=0)
    return {"status": "ok"}


@router.post("/api/sign-in")
async def sign_in(given: SignIn, request: Request, response: Response) -> Holder:
    """Keeps the token in a cookie that scripts cannot read."""
    keyring: Keyring = request.app.state.keyring
    token = given.token.strip()
    if not (holder := await keyring.holder(token)):
        raise HTTPException(401, "This token is not known. It may have been revoked, or be from an earlier start.")
    secure = request.headers.get("origin", request.url.scheme).startswith("https")  # a proxy may have ended TLS
    response.set_cookie(cookie_name(request), token, _SIGNED_IN_SECONDS, secure=secure, httponly=True, samesite="lax")
    return holder


@router.post("/api/sign-out", status_code=204)
async def sign_out(request: Request, response: Response, _: Viewer) -> None:
    response.delete_cookie(cookie_name(request))


@router.get("/api/me")
async def me(holder: Viewer) -> Holder:
    return holder
