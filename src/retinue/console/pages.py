"""The pages and their assets. One document serves every page, and its script draws the one that the URL names."""

import re
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse, Response
from fastapi.staticfiles import StaticFiles

_ASSETS = Path(__file__).with_name("assets")
_PAGE = re.compile(r"/|/(sign-in|runs|reviews|stats|diff)(/[^/]*)?")

SIGN_IN = ("/sign-in", *(f"/assets/{name}" for name in ("sign-in.js", "theme.js", "icon.svg", "styles/base.css")))
"""All that signing in needs, and so all that is served without a token."""

assets = StaticFiles(directory=_ASSETS)
router = APIRouter(include_in_schema=False)


def is_page(path: str) -> bool:
    return bool(_PAGE.fullmatch(path))


def sign_in_page(status: int) -> Response:
    return HTMLResponse((_ASSETS / "sign-in.html").read_bytes(), status)


@router.get("/{path:path}")
async def page(path: str) -> Response:
    if not is_page(f"/{path}"):
        raise HTTPException(404, "There is nothing at this address. /api/openapi.json describes the API.")
    return sign_in_page(200) if path == "sign-in" else HTMLResponse((_ASSETS / "index.html").read_bytes())
