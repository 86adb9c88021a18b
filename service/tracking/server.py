"""The process that serves MLflow's UI for the home folder."""

import os

import uvicorn

from ..processes.child import Link
from ..processes.imports import quick_imports
from ..processes.ports import MLFLOW_PORT, listen
from .backend import artifact_root, tracking_uri


def main(link: Link) -> None:
    with quick_imports():
        uri = tracking_uri(link.settings)
        # What `mlflow server` sets before it starts this app in a second, equally large process.
        os.environ["_MLFLOW_SERVER_FILE_STORE"] = os.environ["_MLFLOW_SERVER_REGISTRY_STORE"] = uri
        os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = artifact_root(link.settings)
        from mlflow.server.fastapi_app import app

    listener = listen(MLFLOW_PORT)
    link.tell(is_ready=True, url=f"http://127.0.0.1:{listener.getsockname()[1]}")
    uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False)).run([listener])
