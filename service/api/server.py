"""`foldwise serve`: the API in this process, and everything else in its engine."""

import gc
import multiprocessing
import signal
import socket
import threading
import time
from collections.abc import Callable
from types import FrameType

import uvicorn

from ..cluster import Cluster
from ..errors import Invalid
from ..logs import configure_logging
from ..own_models.catalogue import Catalogue
from ..processes.engine import Engine
from ..processes.ports import bind
from ..settings import Settings, users_from_environment
from ..store.store import Store
from .app import create_app
from .context import Service
from .guard import is_loopback
from .predictor import Predictor

ROW_PREDICTOR_IDLE_SECONDS, FILE_PREDICTOR_IDLE_SECONDS = 300, 5

Announce = Callable[[str, Engine], None]


class _Server(uvicorn.Server):
    def __init__(self, service: Service, users: dict[str, str]) -> None:
        app = create_app(service, users)
        super().__init__(
            uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=3)
        )
        self._service = service

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Uvicorn's own handler would raise the signal again, before the engine has stopped.
        self.should_exit = self._service.is_stopping = True


def serve(settings: Settings, host: str, port: int, announce: Announce) -> None:
    users = users_from_environment()
    if not users and not is_loopback(host):
        raise Invalid(
            f"--host {host} would open the service to the network. Set FOLDWISE_TOKENS first, "
            "as in alice:TOKEN1,bob:TOKEN2."
        )
    configure_logging()
    store = Store(settings)
    with _listen(host, port) as listener, Engine(settings, is_service=True) as engine:
        scratch, cores = settings.folder("scratch"), int(Cluster.guess(settings.cpus).nodes[0].cpus)
        rows = Predictor(scratch, ROW_PREDICTOR_IDLE_SECONDS, threads=1)
        files = Predictor(scratch, FILE_PREDICTOR_IDLE_SECONDS, threads=cores)
        service = Service(settings, store, engine, Catalogue(settings), rows, files)
        server = _Server(service, users)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, server.handle_exit)
        name = f"[{host}]" if ":" in host else host
        url = f"http://{name}:{listener.getsockname()[1]}"
        failures: list[Exception] = []

        def await_start() -> None:
            try:
                warming = service.row_predictor.warm()
                while not (engine.is_ready and engine.has_settled and warming.done()):
                    engine.check_starting()
                    time.sleep(0.05)
            except Exception as error:
                failures.append(error)
                server.should_exit = True
            else:
                announce(url, engine)
                service.has_started.set()

        # Otherwise each full collection scans every imported object, and holds up all requests.
        gc.freeze()
        threading.Thread(target=await_start, daemon=True).start()
        try:
            server.run([listener])
        finally:
            service.row_predictor.close()
            service.file_predictor.close()
            for child in multiprocessing.active_children():
                child.kill()
    if failures:
        raise failures[0]


def _listen(host: str, port: int) -> socket.socket:
    try:
        return bind(host, port)
    except OSError as error:
        raise Invalid(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
        ) from None
