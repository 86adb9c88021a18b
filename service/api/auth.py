"""Token authentication, Host and Origin checks, and limits on the size of request bodies."""

import base64
import contextlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..config import LOCAL_USER
from ..datasets.readers.limits import MAX_UPLOAD_BYTES
from ..tracking import MLFLOW_PATH
from .errors import problem

MAX_JOB_BYTES = 2 * 2**20
MAX_ROWS_BYTES = 128 * 2**20
MAX_MLFLOW_BYTES = 16 * 2**20
PUBLIC_PATHS = ("/health", "/docs", "/redoc", "/openapi.json", "/static-offline-docs/")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class AuthMiddleware:
    """Sets `request.state.user`, or rejects the request."""

    def __init__(self, app: ASGIApp, users: dict[str, str]) -> None:
        self._app = app
        self._users = {token.encode(): user for token, user in users.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, limit = Headers(scope=scope), _body_limit(scope["path"])
        scope.setdefault("state", {})["user"] = user = self._user(headers)
        rejection = self._rejection(scope["path"], headers, user, limit)
        await (rejection or self._app)(scope, _with_limit(receive, limit), send)

    def _user(self, headers: Headers) -> str | None:
        if not self._users:
            return LOCAL_USER
        given = _token_of(headers.get("authorization", ""))
        matches = [user for token, user in self._users.items() if hmac.compare_digest(token, given)]
        return matches[0] if matches else None

    def _rejection(
        self, path: str, headers: Headers, user: str | None, limit: int
    ) -> Response | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # Against DNS rebinding: without tokens, any web page could otherwise call this service.
        if not self._users and not is_loopback(_host_name(host)):
            return problem(
                400, f"Host={host[:100]!r} is not this machine. Use 127.0.0.1 or localhost."
            )
        if origin is not None and origin.partition("://")[2] != host:
            return problem(
                403,
                f"Origin={origin[:100]!r} is another site, whose pages may not call this service.",
            )
        if user is None and not path.startswith(PUBLIC_PATHS):
            detail = "Send a valid `Authorization: Bearer TOKEN`. Commands read FOLDWISE_TOKEN."
            is_browser = "text/html" in headers.get("accept", "")
            scheme = 'Basic realm="Foldwise"' if is_browser else "Bearer"
            return problem(401, detail, {"WWW-Authenticate": scheme})
        length = headers.get("content-length", "")
        is_too_large = length.isdecimal() and int(length) > limit
        return problem(413, _too_large(limit)) if is_too_large else None


def _token_of(authorization: str) -> bytes:
    """A bearer token, or the password of the Basic login that browsers use."""
    scheme, _, given = authorization.partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _body_limit(path: str) -> int:
    if path.startswith(f"{MLFLOW_PATH}/"):
        # MLflow streams an artifact to the disk, and holds any other body in memory.
        is_artifact = path.startswith(f"{MLFLOW_PATH}/api/2.0/mlflow-artifacts/artifacts/")
        return MAX_UPLOAD_BYTES if is_artifact else MAX_MLFLOW_BYTES
    if path.endswith(("/datasets", "/predict-file")):
        return MAX_UPLOAD_BYTES
    return MAX_ROWS_BYTES if path.endswith("/predict") else MAX_JOB_BYTES


def _too_large(limit: int) -> str:
    return f"The request is over this call's limit of {limit // 2**20:,} MiB. Send less at a time."


def _with_limit(receive: Receive, limit: int) -> Receive:
    """Enforce the limit on bodies that have no Content-Length."""
    received = 0

    async def receive_and_count() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise HTTPException(413, _too_large(limit))
        return message

    return receive_and_count
