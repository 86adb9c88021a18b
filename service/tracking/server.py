"""The process that serves MLflow's UI for the home folder."""

import time

import httpx
from mlflow.cli import server

from ..processes.child import Link
from ..processes.ports import free_port
from .backend import artifact_root, tracking_uri

MLFLOW_PORT = 5000


def main(link: Link) -> None:
    uri, port = tracking_uri(link.settings), free_port(MLFLOW_PORT)
    link.keep_running(lambda: _announce(link, f"http://127.0.0.1:{port}"))
    options = {
        "backend-store-uri": uri,
        "default-artifact-root": artifact_root(link.settings),
        "host": "127.0.0.1",
        "port": port,
        "workers": 1,
        "uvicorn-opts": "--no-access-log",
    }
    arguments = [f"--{name}={value}" for name, value in options.items()]
    server.main([*arguments, "--no-serve-artifacts"], standalone_mode=False)


def _announce(link: Link, url: str) -> None:
    with httpx.Client(trust_env=False) as http:
        while True:
            try:
                http.get(f"{url}/health").raise_for_status()
                break
            except httpx.HTTPError:
                time.sleep(0.1)
    link.tell(is_ready=True, url=url)
    while True:
        link.sleep(3600)
