"""`foldwise serve`: the API runs in this process, the runner and the tracker in its children."""

import contextlib
import gc
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from types import FrameType

import uvicorn

from ..config import Settings, users_from_environment
from ..errors import Invalid
from ..log_format import configure_logging
from ..plugins.registry import ModelRegistry
from ..processes.group import ProcessGroup
from ..processes.ports import bind
from ..resources.call_limits import predicting_limits
from ..resources.cluster import Cluster
from ..resources.scratch import socket_root
from ..store.store import Store
from .app import create_app
from .auth import is_loopback
from .dependencies import Service
from .maintenance import Maintenance
from .workers import WorkerPool

TABLE_WORKER_IDLE_SECONDS, ROW_WORKER_IDLE_SECONDS, FILE_WORKER_IDLE_SECONDS = 60, 300, 5


class _Server(uvicorn.Server):
    def __init__(self, service: Service, users: dict[str, str]) -> None:
        app = create_app(service, users)
        super().__init__(
            uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=3)
        )
        self._service = service

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Uvicorn's own handler would raise the signal again, before the children have stopped.
        self.should_exit = self._service.is_stopping = True


def serve(settings: Settings, host: str, port: int) -> None:
    users = users_from_environment()
    if not users and not is_loopback(host):
        raise Invalid(
            f"--host {host} would open the service to the network. Set FOLDWISE_TOKENS first, "
            "as in alice:TOKEN1,bob:TOKEN2."
        )
    configure_logging()
    settings = replace(settings, users=tuple(sorted(set(users.values()))))
    # Otherwise the workers' fork server would import a user's numbers.py from the working folder.
    os.environ["PYTHONSAFEPATH"] = "1"
    tempfile.tempdir = str(socket_root())  # where the fork server puts its socket
    try:
        listener = bind(host, port)
    except OSError as error:
        cause = f"Cannot listen on {host}:{port}: {error.strerror}."
        raise Invalid(f"{cause} Choose another --port.") from None
    with (
        listener,
        Maintenance(settings) as maintenance,
        ProcessGroup(settings, is_service=True) as processes,
        _new_service(settings, maintenance.store, processes) as service,
    ):
        server = _Server(service, users)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, server.handle_exit)
        name = f"[{host}]" if ":" in host else host
        url = f"http://{name}:{listener.getsockname()[1]}"

        def announce_when_ready() -> None:
            """Wait with no time limit. Meanwhile, /health and the log say what is wrong."""
            with contextlib.suppress(OSError):
                service.row_workers(
                    predicting_limits(settings), "builtins:int"
                )  # to start a worker
            while not (processes.is_ready and processes.has_finished_starting):
                time.sleep(0.05)
            _announce(url, processes)
            service.has_started.set()

        # Otherwise each full garbage collection scans every imported object, stalling requests.
        gc.freeze()
        threading.Thread(target=announce_when_ready, daemon=True).start()
        maintenance.start(on_conflict=lambda: server.handle_exit(signal.SIGTERM, None))
        server.run([listener])


@contextlib.contextmanager
def _new_service(settings: Settings, store: Store, processes: ProcessGroup) -> Iterator[Service]:
    cores = int(Cluster.guess(settings.cpus).nodes[0].cpus)
    tables = WorkerPool(settings, TABLE_WORKER_IDLE_SECONDS, threads=1)
    rows = WorkerPool(settings, ROW_WORKER_IDLE_SECONDS, threads=1)
    files = WorkerPool(settings, FILE_WORKER_IDLE_SECONDS, threads=cores)
    try:
        yield Service(settings, store, processes, ModelRegistry(settings), tables, rows, files)
    finally:
        for child in multiprocessing.active_children():
            child.kill()
        for pool in (tables, rows, files):
            pool.close()


def _announce(url: str, processes: ProcessGroup) -> None:
    login = "log in with the output of `foldwise dashboard-token`"
    with contextlib.suppress(OSError):  # it may be going to a file on a full disk
        print(f"API            {url} (docs at /docs)")
        print(f"Ray dashboard  {processes.dashboard_url or 'not running'} ({login})")
        print(f"MLflow         {processes.mlflow_url(url) or 'not running'}", flush=True)
