"""Every error leaves as RFC 9457 problem details."""

from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from labd.core.errors import LabdError
from labd.daemon.house import log
from labd.store.database import DatabaseDownError, describe_error

MEDIA_TYPE = "application/problem+json"


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def _reply(_: Request, error: Exception) -> JSONResponse:
    status, detail, headers = 500, "labd has a bug; the daemon's log has the details", None
    if isinstance(error, LabdError):
        status, detail = error.status, str(error)
    elif isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        status, detail = 422, "; ".join(f"{problem['loc'][1]}: {problem['msg']}" for problem in error.errors())
    elif isinstance(error, DatabaseDownError):
        status, detail = 503, "the database is out of reach or cannot be written; the daemon's log has the cause"
        log.error("a request failed", cause=describe_error(error))
    elif isinstance(error, ClientDisconnect):
        status, detail = 400, "the request was cut off"
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(problem.model_dump(), status, headers, MEDIA_TYPE)


def handle_errors(app: FastAPI) -> None:
    for kind in (LabdError, HTTPException, RequestValidationError, ClientDisconnect, *DatabaseDownError, Exception):
        app.add_exception_handler(kind, _reply)
