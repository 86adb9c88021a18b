"""The tracker process: brings MLflow up to date with the store, whenever MLflow can be reached."""

import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..jobs.deletion import remove_job_files
from ..processes.child import ParentChannel
from ..store.store import Store
from .backend import Backend
from .permissions import Permissions
from .publisher import Publisher
from .removal import remove_runs
from .runs import Runs
from .server import start_server

POLL_SECONDS, IDLE_POLL_SECONDS, MAX_RETRY_SECONDS = 0.5, 1, 30
# The interval, per deleted job, between checks of whether its model is still registered.
REGISTRY_SECONDS = 5
NICENESS = 19
# The packages that MLflow needs for artifacts in each cloud, by the module that it misses.
PACKAGES = {
    "boto3": "boto3",
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "azure": "azure-storage-blob azure-identity",
}
EVERY_JOB = ""

logger = logging.getLogger(__name__)


def main(parent: ParentChannel) -> None:
    settings, store = parent.settings, Store(parent.settings)
    backend = permissions = None
    if not settings.mlflow_uri:
        backend = Backend(settings, store, is_service=parent.with_dashboards)
        if settings.users:
            permissions = Permissions(settings, backend, parent.scratch)
        if parent.with_dashboards:
            start_server(parent, backend.uri, backend.artifact_root)
    # Trials come first; MLflow gets the time that they leave.
    os.nice(NICENESS)
    tracker = Tracker(parent, store, Runs(settings, backend, permissions))
    parent.send_status(is_ready=True)
    while True:
        parent.sleep(POLL_SECONDS if tracker.catch_up() else IDLE_POLL_SECONDS)


@dataclass(frozen=True)
class _Retry:
    at: float
    backoff: float = 0
    error: str | None = None


class Tracker:
    """Retries each job with its own backoff, so that one that keeps failing blocks no other."""

    def __init__(self, parent: ParentChannel, store: Store, runs: Runs) -> None:
        self._parent, self._store, self._runs = parent, store, runs
        self._publisher = Publisher(parent.settings, store, runs)
        self._retries: dict[str, _Retry] = {}
        self._reported_errors: dict[str, str] = {}

    def catch_up(self) -> bool:
        """Make one pass over the pending jobs. Returns whether there were any to publish."""
        jobs, deleted = [], []
        with self._attempt(EVERY_JOB):
            deleted = self._store.deleted_jobs()
            jobs = self._store.jobs_to_publish(self._parent.process_group)
        # Deletions first, as they may free the disk. Only the service's tracker does them.
        for each in deleted if self._parent.with_dashboards else ():
            if self._is_due(key := f"deleted {each.job}"):
                with self._attempt(key):
                    # Again, in case the API was interrupted, before the record is dropped.
                    remove_job_files(each, self._parent.settings, self._store)
                    if remove_runs(each, self._runs, self._parent.settings):
                        self._store.forget_deleted(each.job)
                if key not in self._retries:
                    self._retries[key] = _Retry(time.monotonic() + REGISTRY_SECONDS * len(deleted))
        for job in jobs:
            if self._is_due(job.id):
                with self._attempt(job.id):
                    self._publisher.publish(job)
        current = {EVERY_JOB, *(job.id for job in jobs), *(f"deleted {e.job}" for e in deleted)}
        self._retries = {key: retry for key, retry in self._retries.items() if key in current}
        errors = {key: retry.error for key, retry in self._retries.items() if retry.error}
        if errors != self._reported_errors:
            self._parent.send_status(errors=errors)
            self._reported_errors = errors
        return bool(jobs)

    def _is_due(self, key: str) -> bool:
        return key not in self._retries or self._retries[key].at <= time.monotonic()

    @contextmanager
    def _attempt(self, key: str) -> Iterator[None]:
        last = self._retries.pop(key, _Retry(0))
        try:
            yield
        except Exception as error:
            backoff = min(MAX_RETRY_SECONDS, 2 * last.backoff or 1)
            message = self._parent.settings.redact(f"{type(error).__name__}: {error}")[:300]
            if isinstance(error, ModuleNotFoundError) and error.name:
                module, backoff = error.name.partition(".")[0], math.inf
                message = (
                    f"Its artifact store needs a package: run `pip install "
                    f"{PACKAGES.get(module, module)}` where Foldwise is installed, and restart "
                    "the service."
                )
            if not last.error:
                logger.warning("MLflow is behind on %s. %s", key or "every job", message)
            self._retries[key] = _Retry(time.monotonic() + backoff, backoff, message)
