"""The processes that run jobs, for one `foldwise serve` or one `foldwise run`."""

import secrets
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from ..config import Settings
from ..errors import Conflict, Unavailable
from ..resources.cluster import Cluster, ResourceSpec
from ..tracking import MLFLOW_PATH
from .supervised import SupervisedProcess

SERVICE = "serve"
MAX_FAILED_STARTS = 5


class ProcessGroup:
    """A runner and a tracker. Each job belongs to one group, which locks a file while alive."""

    def __init__(
        self,
        settings: Settings,
        is_service: bool = False,
        is_tracked: bool = True,
        runner: tuple[str, ...] = ("runner.main",),
    ) -> None:
        """`runner` is its module and any arguments. With no process, a group is only a lock."""
        self._commands = {"runner": runner, "tracker": ("tracking.main",) * is_tracked}
        self._settings, self._is_service, self.is_tracked = settings, is_service, is_tracked
        self.id = SERVICE if is_service else f"run-{secrets.token_hex(4)}"
        self._lock = FileLock(settings.folder("engines") / self.id, thread_local=False)
        self._children: dict[str, SupervisedProcess] = {}

    def lock(self) -> Self:
        try:
            self._lock.acquire(timeout=1)
        except Timeout:
            raise Conflict(
                f"Another `foldwise serve` is using {self._settings.home}. Stop it, or set "
                "FOLDWISE_HOME to another folder."
            ) from None
        return self

    def unlock(self) -> None:
        self._lock.release()
        if not (self._is_service or self._lock.is_locked):
            Path(self._lock.lock_file).unlink(missing_ok=True)

    def __enter__(self) -> Self:
        self.lock()
        for name, command in self._commands.items():
            if command:
                self._children[name] = SupervisedProcess(
                    name, command, self._settings, self.id, self._is_service
                )
        return self

    def __exit__(self, *error: object) -> None:
        for child in self._children.values():
            child.stop()
        self.unlock()

    @property
    def is_ready(self) -> bool:
        """Whether a job would start at once."""
        return self._children["runner"].is_ready

    @property
    def has_finished_starting(self) -> bool:
        """Whether every process has come up or failed to."""
        return all(child.is_ready or child.failed_starts for child in self._children.values())

    @property
    def dashboard_url(self) -> str | None:
        return self._settings.dashboard_link or self._children["runner"].status.get("url")

    @property
    def has_mlflow_login(self) -> bool:
        """Whether MLflow is reached only through the API."""
        return bool(self._settings.users) and not self._settings.mlflow_uri

    def mlflow_url(self, service_url: str = "") -> str | None:
        """`service_url` is the URL at which the caller reached the API."""
        own = self._tracker_status.get("url")
        if self.has_mlflow_login:
            own = service_url.rstrip("/") + MLFLOW_PATH
        return self._settings.mlflow_link or self._settings.public_mlflow_url or own

    @property
    def mlflow_socket(self) -> str | None:
        return self._tracker_status.get("socket")

    def tracking_error(self, job: str | None = None) -> str | None:
        """Why MLflow is behind on that job, or on any."""
        tracker = self._children.get("tracker")
        if tracker and tracker.failed_starts and not tracker.is_ready:
            return tracker.last_error
        errors: dict[str, str] = self._tracker_status.get("errors", {})
        return errors.get(job) or errors.get("") if job else next(iter(errors.values()), None)

    @property
    def blocked_reason(self) -> str | None:
        """Why jobs cannot run, unless the cause is only that Ray is starting."""
        runner = self._children["runner"]
        if runner.failed_starts and not runner.is_ready:
            return f"Ray has not started yet: {runner.last_error}."
        return runner.status.get("waiting")

    @property
    def known_cluster(self) -> Cluster | None:
        runner = self._children.get("runner")
        nodes = runner.status.get("nodes") if runner else None
        return None if nodes is None else Cluster(tuple(ResourceSpec(**node) for node in nodes))

    def wake(self) -> None:
        for child in self._children.values():
            child.wake()

    def raise_if_start_failed(self) -> None:
        """Raise if the runner keeps failing to start."""
        runner = self._children.get("runner")
        if runner and runner.failed_starts >= MAX_FAILED_STARTS and not runner.is_ready:
            # Quote the log, since an estimator's temporary home is gone by the time this is read.
            ending = runner.log_file.read_bytes()[-1500:].decode(errors="replace").strip()
            raise Unavailable(
                f"Ray did not start in {runner.failed_starts} tries: {runner.last_error}. "
                f"Its log ends:\n{self._settings.redact(ending)}"
            )

    @property
    def _tracker_status(self) -> dict[str, Any]:
        return self._children["tracker"].status if "tracker" in self._children else {}


def is_alive(settings: Settings, process_group: str) -> bool:
    try:
        with FileLock(settings.folder("engines") / process_group, blocking=False):
            return False
    except Timeout:
        return True
