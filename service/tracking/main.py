"""The tracker process: brings MLflow up to date with the store, whenever MLflow can be reached."""

import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..processes.child import ParentChannel
from ..processes.heap import trim_heap
from ..processes.imports import gc_paused
from ..store.store import Store
from .backend import Backend
from .permissions import Permissions
from .publisher import Publisher
from .removal import remove_runs
from .runs import Runs
from .server import start_server

POLL_SECONDS, IDLE_POLL_SECONDS, MAX_RETRY_SECONDS = 0.5, 1, 30
# The registry is asked about one deleted job in this time: whether it still needs its model.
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


def main(link: ParentChannel) -> None:
    settings, store = link.settings, Store(link.settings)
    backend = permissions = None
    if not settings.mlflow_uri:
        with gc_paused():
            backend = Backend(settings, store, is_service=link.with_dashboards)
            if settings.users:
                permissions = Permissions(settings, backend, link.scratch)
        if link.with_dashboards:
            start_server(link, backend)
    # Trials come first; MLflow gets the time that they leave.
    os.nice(NICENESS)
    tracker = Tracker(link, store, Runs(settings, backend, permissions))
    link.send_status(is_ready=True)
    is_busy = False
    while True:
        was_busy, is_busy = is_busy, tracker.catch_up()
        if was_busy and not is_busy:
            trim_heap()
        link.sleep(POLL_SECONDS if is_busy else IDLE_POLL_SECONDS)


@dataclass(frozen=True)
class _Retry:
    at: float
    pause: float = 0
    error: str | None = None


class Tracker:
    """Each job is tried again at its own pace, so that one that keeps failing holds up no other."""

    def __init__(self, link: ParentChannel, store: Store, runs: Runs) -> None:
        self._link, self._store, self._runs = link, store, runs
        self._publisher = Publisher(link.settings, store, runs)
        self._retries: dict[str, _Retry] = {}
        self._told: dict[str, str] = {}

    def catch_up(self) -> bool:
        """Whether there was any job to publish."""
        jobs, deleted = [], []
        with self._attempt(EVERY_JOB):
            deleted = self._store.deleted_jobs()
            jobs = self._store.jobs_to_publish(self._link.process_group)
        # Deletions first, as they may free the disk. The service sees to all of them.
        for each in deleted if self._link.with_dashboards else ():
            if self._is_due(key := f"deleted {each.job}"):
                with self._attempt(key):
                    if remove_runs(each, self._runs, self._link.settings):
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
        if errors != self._told:
            self._link.send_status(errors=errors)
            self._told = errors
        return bool(jobs)

    def _is_due(self, key: str) -> bool:
        return key not in self._retries or self._retries[key].at <= time.monotonic()

    @contextmanager
    def _attempt(self, key: str) -> Iterator[None]:
        last = self._retries.pop(key, _Retry(0))
        try:
            yield
        except Exception as error:
            pause = min(MAX_RETRY_SECONDS, 2 * last.pause or 1)
            message = self._link.settings.redact(f"{type(error).__name__}: {error}")[:300]
            if isinstance(error, ModuleNotFoundError) and error.name:
                module, pause = error.name.partition(".")[0], math.inf
                message = (
                    f"Its artifact store needs a package: run `pip install "
                    f"{PACKAGES.get(module, module)}` where Foldwise is installed, and restart "
                    "the service."
                )
            if not last.error:
                logger.warning("MLflow is behind on %s. %s", key or "every job", message)
            self._retries[key] = _Retry(time.monotonic() + pause, pause, message)
