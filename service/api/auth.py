"""Who may call, and how much they may send."""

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
OPEN_PATHS = ("/health", "/docs", "/redoc", "/openapi.json", "/static-offline-docs/")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class AuthMiddleware:
    """Puts the caller's name in the request's state, or refuses the request."""

    def __init__(self, app: ASGIApp, users: dict[str, str]) -> None:
        self._app = app
        self._users = {token.encode(): user for token, user in users.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers, limit = Headers(scope=scope), _body_limit(scope["path"])
        scope.setdefault("state", {})["user"] = user = self._user(headers)
        refusal = self._refusal(scope["path"], headers, user, limit)
        await (refusal or self._app)(scope, _limited(receive, limit), send)

    def _user(self, headers: Headers) -> str | None:
        if not self._users:
            return LOCAL_USER
        secret = _secret(headers.get("authorization", ""))
        matches = [
            user for token, user in self._users.items() if hmac.compare_digest(token, secret)
        ]
        return matches[0] if matches else None

    def _refusal(
        self, path: str, headers: Headers, user: str | None, limit: int
    ) -> Response | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        # Without tokens, any web page could otherwise reach us through a name that it controls.
        if not self._users and not is_loopback(_host_name(host)):
            return problem(
                400, f"Host={host[:100]!r} is not this machine. Use 127.0.0.1 or localhost."
            )
        if origin is not None and origin.partition("://")[2] != host:
            return problem(
                403,
                f"Origin={origin[:100]!r} is another site, whose pages may not call this service.",
            )
        if user is None and not path.startswith(OPEN_PATHS):
            detail = "Send a valid `Authorization: Bearer TOKEN`. Commands read FOLDWISE_TOKEN."
            return problem(
                401,
                detail,
                {
                    "WWW-Authenticate": 'Basic realm="Foldwise"'
                    if "text/html" in headers.get("accept", "")
                    else "Bearer"
                },
            )
        length = headers.get("content-length", "")
        return (
            problem(413, _too_large(limit)) if length.isdecimal() and int(length) > limit else None
        )


def _secret(authorization: str) -> bytes:
    """A bearer token, or the password that a browser sends once it has asked for one."""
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


def _limited(receive: Receive, limit: int) -> Receive:
    """For bodies that do not state their length."""
    received = 0

    async def counting() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise HTTPException(413, _too_large(limit))
        return message

    return counting
