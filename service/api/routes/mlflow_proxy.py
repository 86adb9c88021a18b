"""/mlflow: with tokens, the only way to the service's own MLflow."""

import functools
from collections.abc import AsyncIterator
from urllib.parse import quote

import httpx
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse, StreamingResponse

from ...errors import NotFound, Unavailable
from ...tracking import MLFLOW_PATH, USER_HEADER
from ..dependencies import TheService

router = APIRouter(prefix=MLFLOW_PATH, include_in_schema=False)
STARTING = "MLflow is starting. Try again in a few seconds."
METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
# Nothing else is passed on, so that no caller can name another user or pose as this machine.
REQUEST_HEADERS = ("accept", "content-length", "content-type", "if-none-match", "range")
OWN_RESPONSE_HEADERS = ("connection", "date", "server", "transfer-encoding", "www-authenticate")


@router.get("")
def open_mlflow() -> RedirectResponse:
    """MLflow's page names its files relative to its own address."""
    return RedirectResponse(f".{MLFLOW_PATH}/")


@router.api_route("/{path:path}", methods=METHODS)
async def call_mlflow(path: str, request: Request, service: TheService) -> Response:
    if not service.engine.has_mlflow_login:
        raise NotFound("MLflow has an address of its own, which GET /health gives.")
    if not (socket := service.engine.mlflow_socket):
        raise Unavailable(STARTING)
    headers = {name: request.headers[name] for name in REQUEST_HEADERS if name in request.headers}
    has_body = "content-length" in headers or "transfer-encoding" in request.headers
    call = httpx.Request(
        request.method,
        httpx.URL("http://localhost", path=quote(f"/{path}"), query=request.scope["query_string"]),
        headers=headers | {USER_HEADER: quote(request.state.user)},
        content=request.stream() if has_body else None,
    )
    try:
        answer = await _transport(socket).handle_async_request(call)
    except httpx.TransportError:
        raise Unavailable(STARTING) from None

    async def body() -> AsyncIterator[bytes]:
        try:
            async for chunk in answer.aiter_raw():
                yield chunk
        finally:
            await answer.aclose()

    kept = {name: v for name, v in answer.headers.items() if name not in OWN_RESPONSE_HEADERS}
    return StreamingResponse(body(), answer.status_code, kept)


@functools.lru_cache(1)
def _transport(socket: str) -> httpx.AsyncHTTPTransport:
    """The socket is another after each restart of MLflow."""
    # Connecting costs next to nothing, and a kept connection may be closed as it is reused.
    return httpx.AsyncHTTPTransport(uds=socket, limits=httpx.Limits(max_keepalive_connections=0))
