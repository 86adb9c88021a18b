"""/mlflow: a reverse proxy that puts the built-in MLflow server behind the service's login."""

import functools
from collections.abc import AsyncIterator
from urllib.parse import quote

import httpx
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse, StreamingResponse

from ...errors import Invalid, NotFound, Unavailable
from ...tracking import MLFLOW_PATH, USER_HEADER
from ..dependencies import ServiceDep

router = APIRouter(prefix=MLFLOW_PATH, include_in_schema=False)
STARTING = "MLflow is starting. Try again in a few seconds."
METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
# No other header is forwarded, so no caller can claim to be another user or this machine.
REQUEST_HEADERS = ("accept", "content-length", "content-type", "if-none-match", "range")
DROPPED_RESPONSE_HEADERS = ("connection", "date", "server", "transfer-encoding", "www-authenticate")


@router.get("")
def open_mlflow() -> RedirectResponse:
    """Add the trailing slash, since MLflow's page loads its assets by relative URLs."""
    return RedirectResponse(f".{MLFLOW_PATH}/")


@router.api_route("/{path:path}", methods=METHODS)
async def call_mlflow(path: str, request: Request, service: ServiceDep) -> Response:
    if not service.processes.has_mlflow_login:
        raise NotFound("MLflow has an address of its own, which GET /health gives.")
    if ".." in path.split("/"):  # httpx would resolve it, after the body limit was chosen by path
        raise Invalid("The path must not contain `..`.")
    if not (socket := service.processes.mlflow_socket):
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
        response = await _transport(socket).handle_async_request(call)
    except httpx.TransportError:
        raise Unavailable(STARTING) from None

    async def body() -> AsyncIterator[bytes]:
        try:
            async for chunk in response.aiter_raw():
                yield chunk
        finally:
            await response.aclose()

    kept = {name: v for name, v in response.headers.items() if name not in DROPPED_RESPONSE_HEADERS}
    return StreamingResponse(body(), response.status_code, kept)


@functools.lru_cache(1)
def _transport(socket: str) -> httpx.AsyncHTTPTransport:
    """Cached by path, which changes each time that MLflow restarts."""
    # No keep-alive: connecting is cheap, and the server may close a connection as it is reused.
    return httpx.AsyncHTTPTransport(uds=socket, limits=httpx.Limits(max_keepalive_connections=0))
