"""JSON responses, and errors as JSON."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from retinue.client import Client
from retinue.inspection.snapshots import CannotMask
from retinue.storage.database import DatabaseUnavailable
from retinue.types.errors import Conflict, NotFound, RetinueError
from retinue.types.values import encode

_STATUSES = ((CannotMask, 403), (NotFound, 404), (Conflict, 409), (DatabaseUnavailable, 503), (RetinueError, 400))


class JsonResponse(JSONResponse):
    """A JSON response that, unlike FastAPI's, takes half surrogate pairs, which a model can write."""

    def render(self, content: Any) -> bytes:
        """Encodes the body."""
        return encode(content)


def error_response(status: int, message: str) -> JsonResponse:
    """An error as `{"detail": message}`."""
    return JsonResponse({"detail": message}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def add_error_handlers(app: FastAPI, client: Client) -> None:
    """Makes the application answer every error with an `error_response`."""

    @app.exception_handler(RetinueError)
    async def refused(_: Request, error: RetinueError) -> JsonResponse:
        status = next(status for kind, status in _STATUSES if isinstance(error, kind))
        return error_response(status, client.mask(str(error)))  # it may quote a run's input

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> JsonResponse:
        wrong = [f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors()[:10]]
        return error_response(400, f"The request is not valid: {'; '.join(wrong)}")

    @app.exception_handler(Exception)
    async def crashed(_: Request, error: Exception) -> JsonResponse:
        return error_response(
            500, f"The console met an error of its own ({type(error).__name__}). Its log has the details."
        )
