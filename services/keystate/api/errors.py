"""How a request is turned away: always as `{"error": text}`, where the text says what to do."""

import logging
import sqlite3
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from keystate.api.answers import Failure, answer
from keystate.api.ports import CatchingUp, Unanswered, Unavailable
from keystate.messages.secrets import masked_text

log = logging.getLogger(__name__)

_SOON = {"Retry-After": "1"}


class ApiError(HTTPException):
    def __init__(self, status: int, text: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, text, headers)


def handle_errors(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, Unavailable, Unanswered, ClientDisconnect, sqlite3.Error):
        app.add_exception_handler(kind, _explain)
    app.add_exception_handler(Exception, _admit_bug)


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case ApiError():
            return _failure(error.status_code, error.detail, error.headers)
        case HTTPException():
            text = f"{error.detail}: {request.method} {request.scope['path']}. /docs lists the routes"
            return _failure(error.status_code, text, error.headers)
        case RequestValidationError():
            return _failure(400, "; ".join(f"'{each['loc'][1]}': {each['msg']}" for each in error.errors()))
        case CatchingUp():
            return _failure(503, f"{error}. Try again shortly", _SOON)
        case Unavailable():
            return _failure(503, f"{error}. Send the events again, with the same ids", _SOON)
        case Unanswered():
            return _failure(504, f"{error}. Do not act: ask again with the same id")
        case ClientDisconnect():
            return _failure(400, "the connection closed before the body was complete")
    log.error("the database cannot be read", extra={"error": str(error)})
    return _failure(503, f"the database cannot be read: {error}", _SOON)


async def _admit_bug(_request: Request, _error: Exception) -> Response:
    return _failure(500, "keystate has a bug. The server's log has the details")


def _failure(status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    return answer(Failure(error=masked_text(text)), status, headers)
