"""The one mapping from errors to RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from npuscope import errors

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[errors.NpuscopeError], int] = {
    errors.BadRequest: 400,
    errors.NotFound: 404,
    errors.NotReady: 409,
    errors.Conflict: 409,
    errors.LimitExceeded: 413,
    errors.BadInput: 422,
    errors.WorkerCrashed: 422,
    errors.Unavailable: 503,
    errors.DiskFull: 507,
}
MOST_FAULTS_SHOWN = 5


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str = Field(description="The cause, and what to do about it.")


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    detail = detail.encode(errors="replace").decode()  # Text from a request may hold a lone surrogate.
    document = Problem(type="about:blank", title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(document.model_dump(), status, headers, MEDIA_TYPE)


def map_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.NpuscopeError)
    async def own_error(request: Request, error: errors.NpuscopeError) -> JSONResponse:
        status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 500)
        return problem(status, str(error), {"Retry-After": "5"} if status == 503 else None)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        faults = " ".join(_explain(fault) for fault in error.errors()[:MOST_FAULTS_SHOWN])
        return problem(422, f"{faults} See /docs for what this route takes.")

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> JSONResponse:
        detail = f"There is no route {request.method} {request.url.path[:200]}. See /docs for the list."
        return problem(error.status_code, detail if error.status_code in (404, 405) else error.detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def disconnected(request: Request, error: ClientDisconnect) -> JSONResponse:
        return problem(400, "The connection closed before the whole body arrived. Nothing was stored.")


def _explain(fault: Mapping[str, Any]) -> str:
    place, *path = fault["loc"]
    name = ".".join(str(step) for step in path)[:100]
    if fault["type"] == "extra_forbidden":
        return f"The {place} takes no {name!r}."
    return f"{f'{name!r} in the' if name else 'The'} {place}: {fault['msg']}."
