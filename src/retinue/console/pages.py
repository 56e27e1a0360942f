"""The pages and their assets. One document serves every page, and its script draws the one that the URL names.

Assets are served under a digest of them all, so a browser keeps them until Retinue is upgraded.
"""

import re
from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse, Response

from retinue.types.values import digest

_FOLDER = Path(__file__).with_name("assets")
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {
    path.relative_to(_FOLDER).as_posix(): path.read_bytes()
    for path in sorted(_FOLDER.rglob("*"))
    if path.suffix in _TYPES
}
_ASSETS = f"/assets/{digest(b''.join(_FILES.values()))[:12]}/"
_PAGE = re.compile(r"/|/(sign-in|runs|reviews|stats|diff|evals|calibrate)(/[^/]*)?")


def _document(name: str) -> str:
    # Without these links, a browser learns of each module only from the one that imports it.
    modules = [name for name in _FILES if name.endswith(".js") and "/" in name]
    links = "".join(f'<link rel="modulepreload" href="/assets/{name}">' for name in modules)
    return (_FOLDER / name).read_text(encoding="utf-8").replace("<!-- modules -->", links).replace("/assets/", _ASSETS)


_INDEX, _SIGN_IN = _document("index.html"), _document("sign-in.html")

PUBLIC = ("/sign-in", *re.findall(r'"(/assets/.+?)"', _SIGN_IN))
"""All that signing in needs, and so all that is served without a token."""

router = APIRouter(include_in_schema=False)


def is_page(path: str) -> bool:
    """Whether the path is that of a page, and not of an asset or the API."""
    return bool(_PAGE.fullmatch(path))


def sign_in_page(status: int) -> Response:
    """The sign-in page, with that HTTP status."""
    return HTMLResponse(_SIGN_IN, status)


@router.get("/{path:path}")
async def page_or_asset(path: str) -> Response:
    """Serves every path that no API route has taken."""
    if (name := f"/{path}".removeprefix(_ASSETS)) in _FILES:
        headers = {"Cache-Control": "private, max-age=31536000, immutable"}
        return Response(_FILES[name], headers=headers, media_type=_TYPES[Path(name).suffix])
    if not is_page(f"/{path}"):
        raise HTTPException(404, "There is nothing at this address. /api/openapi.json describes the API.")
    return sign_in_page(200) if path == "sign-in" else HTMLResponse(_INDEX)
