"""Middleware for the two calls to MLflow in which a user gives a location for artifacts."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..config import Settings


class ArtifactLocationMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings, artifact_root: str) -> None:
        self._app, self._root, self._has_login = app, artifact_root, bool(settings.users)
        self._folder = settings.folder("mlflow", "artifacts").resolve()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if path.endswith("/mlflow/model-versions/create"):
            amend = self._add_run_id
        elif path.endswith("/mlflow/experiments/create") and self._has_login:
            amend = _reject_location
        else:
            await self._app(scope, receive, send)
            return
        try:
            fields = await Request(scope, receive).json()
            if not isinstance(fields, dict):
                raise ValueError("The body must be a JSON object.")
            body = json.dumps(amend(fields)).encode()
        except ValueError as error:
            refusal = {"error_code": "INVALID_PARAMETER_VALUE", "message": str(error)}
            await JSONResponse(refusal, 400)(scope, receive, send)
            return
        headers = MutableHeaders(scope=scope)
        headers["content-length"] = str(len(body))
        del headers["transfer-encoding"]
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay, send)

    def _add_run_id(self, fields: dict[str, Any]) -> dict[str, Any]:
        """MLflow accepts a local source only with its run id, which `register_model` omits."""
        source = fields.get("source")
        if isinstance(source, str) and source.startswith("file://"):
            path = Path(unquote(source.removeprefix("file://"))).resolve()
            is_ours = path.is_relative_to(self._folder)
            parts = path.relative_to(self._folder).parts if is_ours else ()
            if parts[2:3] == ("artifacts",):
                uri = f"{self._root}/{quote('/'.join(parts))}"
                return fields | {"source": uri, "run_id": fields.get("run_id") or parts[1]}
        return fields


def _reject_location(fields: dict[str, Any]) -> dict[str, Any]:
    """MLflow would write a user's files there, wherever on the service's machine it is."""
    kept = {name: value for name, value in fields.items() if name in ("name", "tags")}
    if any(value for name, value in fields.items() if name not in kept):
        raise ValueError("This service chooses where artifacts lie. Give only a name and tags.")
    return kept
