"""MLflow's UI and API for the home folder."""

import multiprocessing
import os
import select
import socket

import uvicorn

from ..config import Settings
from ..processes.child import ParentChannel
from ..processes.forks import end_with_parent
from ..processes.imports import gc_paused
from ..processes.ports import MLFLOW_PORT, listen
from .backend import Backend
from .middleware import ArtifactLocationMiddleware


def start_server(link: ParentChannel, backend: Backend) -> None:
    """In a fork, to share the memory of MLflow's modules. This process ends if that one does."""
    if link.settings.users:
        # No port, but a socket in a folder that only this account can open.
        path = str(link.scratch / "mlflow")
        listener, status = socket.create_server(path, family=socket.AF_UNIX), {"socket": path}
    else:
        listener = listen(MLFLOW_PORT)
        status = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}
    with listener:
        arguments = (listener, link.settings, backend)
        server = multiprocessing.get_context("fork").Process(target=_serve, args=arguments)
        server.start()
    link.send_status(**status)
    link.run_in_thread(server.join)


def _serve(listener: socket.socket, settings: Settings, backend: Backend) -> None:
    end_with_parent()
    # MLflow shares an engine among its stores, and these connections are the parent's.
    backend.store.engine.dispose(close=False)
    # What `mlflow server` sets before it starts this app in a second, equally large process.
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE=backend.uri,
        _MLFLOW_SERVER_REGISTRY_STORE=backend.uri,
        _MLFLOW_SERVER_ARTIFACT_ROOT=f"{backend.artifact_root}/",
        _MLFLOW_SERVER_ARTIFACT_DESTINATION=str(settings.folder("mlflow", "artifacts")),
        _MLFLOW_SERVER_SERVE_ARTIFACTS="true" if settings.users else "false",
        _MLFLOW_SGI_NAME="uvicorn",
    )
    # The rest of the app takes 100 MB and half a second, so it waits for its first visitor.
    select.select([listener], [], [])
    with gc_paused():
        if settings.users:
            from mlflow.server.auth import create_app

            app = create_app()
        else:
            from mlflow.server.fastapi_app import app
    app = ArtifactLocationMiddleware(app, settings, backend.artifact_root)
    uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False)).run([listener])
