"""JSON responses, and errors as JSON."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from retinue.storage.database import DatabaseUnavailable
from retinue.storage.masking import Masker
from retinue.types.errors import Conflict, NotFound, RetinueError
from retinue.types.values import encode

_STATUSES = ((NotFound, 404), (Conflict, 409), (DatabaseUnavailable, 503), (RetinueError, 400))


class Reply(JSONResponse):
    """Unlike the stock one, it takes half surrogate pairs, which a model can write."""

    def render(self, content: Any) -> bytes:
        return encode(content)


def problem(status: int, message: str) -> Reply:
    return Reply({"detail": message}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def answer_errors(app: FastAPI, masker: Masker) -> None:
    """Each error is `{"detail": "a sentence"}`."""

    @app.exception_handler(RetinueError)
    async def refused(_: Request, error: RetinueError) -> Reply:
        status = next(status for kind, status in _STATUSES if isinstance(error, kind))
        return problem(status, masker.text(str(error)))  # it may quote a run's input

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Reply:
        wrong = [f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors()[:10]]
        return problem(400, f"The request is not valid: {'; '.join(wrong)}")

    @app.exception_handler(Exception)
    async def broke(_: Request, error: Exception) -> Reply:
        return problem(500, f"The console met an error of its own ({type(error).__name__}). Its log has the details.")
