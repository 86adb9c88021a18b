"""The processes that run jobs, for one `foldwise serve` or one `foldwise run`."""

import contextlib
import secrets
import shutil
import time
from pathlib import Path
from types import TracebackType

from filelock import FileLock, Timeout

from ..cluster import Cluster, Shape
from ..errors import Conflict, Unavailable
from ..settings import Settings
from .supervised import Supervised

SERVICE = "serve"
MOST_FAILED_STARTS = 2
STALE_SECONDS = 24 * 3600


class Engine:
    """Each job belongs to one engine. An engine is alive while it holds its lock file."""

    def __init__(self, settings: Settings, is_service: bool, is_tracked: bool = True) -> None:
        self._is_tracked = is_tracked
        self._settings, self._is_service = settings, is_service
        self.id = SERVICE if is_service else f"run-{secrets.token_hex(4)}"
        self._lock = FileLock(settings.folder("engines") / self.id, thread_local=False)
        self._children: dict[str, Supervised] = {}

    def __enter__(self) -> "Engine":
        try:
            self._lock.acquire(timeout=1)
        except Timeout:
            raise Conflict(
                f"Another `foldwise serve` is using {self._settings.home}. Stop it, or set "
                "FOLDWISE_HOME to another folder."
            ) from None
        _sweep(self._settings.folder("scratch"))
        modules = {"runner": "runner.main"}
        if self._is_tracked:
            modules["tracker"] = "tracking.main"
        for name, module in modules.items():
            self._children[name] = Supervised(
                name, f"foldwise.service.{module}", self._settings, self.id, self._is_service
            )
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        for child in self._children.values():
            child.stop()
        self._lock.release()
        if not self._is_service:
            Path(self._lock.lock_file).unlink(missing_ok=True)

    @property
    def is_ready(self) -> bool:
        """Whether a job would start at once."""
        return self._children["runner"].is_ready

    @property
    def has_settled(self) -> bool:
        """Whether every process has come up or failed to."""
        return all(child.is_ready or child.failed_starts for child in self._children.values())

    @property
    def dashboard_url(self) -> str | None:
        return self._settings.dashboard_link or self._children["runner"].status.get("url")

    @property
    def mlflow_url(self) -> str | None:
        tracker = self._children.get("tracker")
        own = tracker.status.get("url") if tracker else None
        return self._settings.mlflow_link or self._settings.public_mlflow_url or own

    @property
    def tracking_error(self) -> str | None:
        tracker = self._children["tracker"]
        return tracker.status.get("trouble") or (
            tracker.last_error if tracker.failed_starts else None
        )

    @property
    def known_cluster(self) -> Cluster | None:
        runner = self._children.get("runner")
        nodes = runner.status.get("nodes") if runner else None
        return None if nodes is None else Cluster(tuple(Shape(**node) for node in nodes))

    def wake(self) -> None:
        self._children["runner"].wake()

    def check_starting(self) -> None:
        """Raise if the runner keeps failing to start."""
        runner = self._children["runner"]
        if runner.failed_starts >= MOST_FAILED_STARTS:
            raise Unavailable(f"Ray did not start: {runner.last_error}. See {runner.log_file}.")


def _sweep(scratch: Path) -> None:
    """Remove what killed processes left. Another engine may be using what is recent."""
    for folder in scratch.iterdir():
        with contextlib.suppress(OSError):
            if folder.stat().st_mtime < time.time() - STALE_SECONDS:
                shutil.rmtree(folder)


def is_alive(settings: Settings, engine: str) -> bool:
    try:
        with FileLock(settings.folder("engines") / engine, blocking=False):
            return False
    except Timeout:
        return True
