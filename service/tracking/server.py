"""Running `mlflow server` for the built-in MLflow."""

import os
import select
import socket
import subprocess
import sys

from starlette.types import ASGIApp

from ..config import Settings
from ..processes.child import ParentChannel
from ..processes.ports import MLFLOW_PORT, listen
from .middleware import ArtifactLocationMiddleware


def start_server(parent: ParentChannel, database: str, artifact_root: str) -> None:
    """Listen now, and start MLflow on the first connection. This process exits if MLflow does."""
    if parent.settings.users:
        # No port, but a socket in a folder that only this account can open.
        path = str(parent.scratch / "mlflow")
        listener = socket.create_server(path, family=socket.AF_UNIX)
        parent.send_status(socket=path)
    else:
        listener = listen(MLFLOW_PORT)
        parent.send_status(url=f"http://127.0.0.1:{listener.getsockname()[1]}")
    # Not options, since a command line would show the database's password to other accounts.
    variables = {
        "MLFLOW_BACKEND_STORE_URI": database,
        "MLFLOW_DEFAULT_ARTIFACT_ROOT": f"{artifact_root}/",
        "MLFLOW_ARTIFACTS_DESTINATION": str(parent.settings.folder("mlflow", "artifacts")),
        "MLFLOW_SERVE_ARTIFACTS": str(bool(parent.settings.users)),
    }
    command = [sys.executable, "-m", "mlflow", "server", "--app-name=foldwise", "--workers=1"]
    # Standard input is the one descriptor that `mlflow server` passes on to Uvicorn.
    command.append("--uvicorn-opts=--fd 0 --no-access-log")

    def serve() -> None:
        select.select([listener], [], [])
        subprocess.run(command, stdin=listener.fileno(), env=os.environ | variables, check=True)

    parent.run_in_thread(serve)


def create_app() -> ASGIApp:
    """The `mlflow.app` entry point: MLflow's own app, with permissions if there are tokens."""
    settings = Settings.from_environment()
    if settings.users:
        from mlflow.server import auth

        app = auth.create_app()
    else:
        from mlflow.server.fastapi_app import app
    root = os.environ["MLFLOW_DEFAULT_ARTIFACT_ROOT"].removesuffix("/")
    return ArtifactLocationMiddleware(app, settings, root)
