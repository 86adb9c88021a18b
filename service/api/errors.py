"""Turning every error into a response with RFC 9457 problem details."""

import contextlib
import json
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from anyio import to_thread
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..resources.call_limits import as_user_error
from ..resources.disk import is_disk_full
from ..schemas.responses import ProblemDetails
from ..schemas.validation import describe
from ..store.database import is_outage

logger = logging.getLogger(__name__)
DISK_FULL = "The service's disk is full."
MEDIA_TYPE = "application/problem+json"


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = ProblemDetails.model_construct(
        title=HTTPStatus(status).phrase, status=status, detail=detail
    )
    return Response(json.dumps(dict(body)), status, headers, MEDIA_TYPE)


def error_responses(**descriptions: str) -> dict[int | str, dict[str, Any]]:
    """OpenAPI responses, from keywords such as `e404="No such job."`."""
    content = {MEDIA_TYPE: {"schema": ProblemDetails.model_json_schema()}}
    return {
        int(code[1:]): {"description": text, "content": content}
        for code, text in descriptions.items()
    }


def handle_errors(app: FastAPI) -> None:
    # FastAPI would answer these two itself. All others reach `ErrorMiddleware`.
    for kind in (RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _response_for)
    app.add_middleware(ErrorMiddleware)


class ErrorMiddleware:
    """Runs inside `MetricsMiddleware`, unlike Starlette's own handler, so a 500 is counted."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_started = False

        async def send_and_record(message: Message) -> None:
            nonlocal has_started
            has_started = True
            await send(message)

        try:
            await self._app(scope, receive, send_and_record)
        except Exception as error:
            if has_started or scope["type"] != "http":
                raise
            await (await _response_for(Request(scope), error))(scope, receive, send)


async def _response_for(request: Request, error: Exception) -> Response:
    # First, since these messages may quote a user's text, which could read like a full disk.
    if user_error := as_user_error(error):
        return problem(user_error.status, str(user_error))
    match error:
        case RequestValidationError(body=bytes()):
            return problem(422, "The body must be JSON, sent with Content-Type: application/json.")
        case RequestValidationError():
            return problem(422, describe(error.errors()))
        # FastAPI wraps whatever goes wrong while it spools a form to the disk in one of these.
        case HTTPException() if not is_disk_full(error):
            return problem(error.status_code, error.detail, error.headers)
        case ClientDisconnect():
            return problem(400, "The request ended before its body did.")
    if is_disk_full(error):
        return problem(507, f"{DISK_FULL} Delete jobs or datasets, then retry.")
    if is_outage(error):
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        return problem(503, f"The database cannot be used: {cause}")
    if await to_thread.run_sync(_was_deleted, request):
        return problem(404, "The job was deleted during this call.")
    fields = {"route": getattr(request.scope.get("route"), "name", None)}
    logger.error("A request failed", exc_info=error, extra={"fields": fields})
    return problem(500, "An internal error occurred. The service's log has the details.")


def _was_deleted(request: Request) -> bool:
    """Whether the request's job is gone. Losing its files mid-call can raise any error."""
    if not request.scope["path"].startswith("/v1/jobs/"):
        return False
    with contextlib.suppress(Exception):
        store, job = request.app.state.service.store, request.path_params["id"]
        return not (store.job(job) or store.named_job(request.state.user, job))
    return False
