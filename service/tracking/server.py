"""MLflow's UI for the home folder."""

import multiprocessing
import os
import select
import socket

import uvicorn

from ..processes.child import Link
from ..processes.forks import end_with_parent
from ..processes.imports import quick_imports
from ..processes.ports import MLFLOW_PORT, listen
from .backend import artifact_root, tracking_uri


def start_ui(link: Link) -> None:
    """In a fork, to share the memory of MLflow's modules. This process ends if that one does."""
    with quick_imports():
        uri = tracking_uri(link.settings)
        # What `mlflow server` sets before it starts this app in a second, equally large process.
        os.environ["_MLFLOW_SERVER_FILE_STORE"] = os.environ["_MLFLOW_SERVER_REGISTRY_STORE"] = uri
        os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = artifact_root(link.settings)
        import mlflow.store.tracking.sqlalchemy_store  # noqa: F401
    with listen(MLFLOW_PORT) as listener:
        ui = multiprocessing.get_context("fork").Process(target=_serve, args=[listener])
        ui.start()
        link.tell(url=f"http://127.0.0.1:{listener.getsockname()[1]}")
    link.keep_running(ui.join)


def _serve(listener: socket.socket) -> None:
    end_with_parent()
    # The rest of the app takes 100 MB and half a second, so it waits for its first visitor.
    select.select([listener], [], [])
    with quick_imports():
        from mlflow.server.fastapi_app import app
    uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False)).run([listener])
