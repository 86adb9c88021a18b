"""The commands that work on the home folder, without a running service."""

import signal
import time
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Literal

from ..config import LOCAL_USER, Settings
from ..errors import Conflict, NotFound
from ..jobs.local_search import POLL_SECONDS, LocalJobs
from ..jobs.service import require_result
from ..jobs.versions import checked_version
from ..processes.group import ProcessGroup
from ..processes.imports import gc_paused
from ..resources.call_limits import as_invalid
from ..resources.scratch import temporary_files_in_home
from ..schemas.requests import ReadRequest
from ..schemas.responses import ENDED, Job
from ..schemas.validation import parse
from ..store.rows import StoredJob
from ..store.store import Store
from . import display
from .display import Json


class ForegroundSearch:
    """The first Ctrl-C cancels the search and keeps its best trial; the second exits at once."""

    def __init__(self, search: LocalJobs) -> None:
        self._search, self.was_interrupted = search, False

    def follow(self, job: Job) -> tuple[Json, Json]:
        """Show the job's progress. Returns its result and its final state."""
        jobs, processes = self._search.jobs, self._search.processes
        display.print_warnings(display.err, job.model_dump()["warnings"])
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._interrupt)
        try:
            ended = display.follow(self._updates(job.id))
        finally:
            jobs.cancel(job.id)
        while (result := jobs.result(job.id)).mlflow is None and not self.was_interrupted:
            if job.state in ENDED:
                break  # an earlier run finished it, so no tracker is running
            if processes.tracking_error(job.id):
                display.err.print("MLflow is behind. `foldwise serve` will catch it up.")
                break
            time.sleep(POLL_SECONDS)
        return result.model_dump(mode="json"), ended

    def _updates(self, job_id: str) -> Iterator[Json]:
        is_cancelled = False
        for job in self._search.updates(job_id):
            if self.was_interrupted and not is_cancelled:
                display.err.print("Cancelling; the best so far is kept.")
                self._search.jobs.cancel(job_id)
                is_cancelled = True
            yield job.model_dump(mode="json")

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if self.was_interrupted:
            raise KeyboardInterrupt
        self.was_interrupted = True


def id_of_name(settings: Settings, name: str) -> str | None:
    job = Store(settings).named_job(LOCAL_USER, name)
    return job.id if job else None


def end_study(settings: Settings, job: str, action: Literal["cancel", "delete"]) -> bool:
    """False if the job is not a study of the local user's."""
    local = LocalJobs(settings, ProcessGroup(settings, runner=(), is_tracked=False))
    if not (stored := local.store.job(job)) or stored.dataset or stored.owner != LOCAL_USER:
        return False
    if action == "cancel":
        display.follow([local.jobs.cancel(job).model_dump(mode="json")])
    else:
        local.jobs.delete(job)
    return True


def deliver(settings: Settings, job: str, trial: int) -> tuple[Json, Json]:
    """Returns the new version's result, and the job's final state."""
    with ProcessGroup(settings) as processes:
        local = LocalJobs(settings, processes)
        result, ended = ForegroundSearch(local).follow(local.jobs.deliver(job, trial))
    if ended["state"] == "failed":
        raise Conflict(f"Job {job} failed: {ended['error']}")
    return result, ended


def predict(
    settings: Settings, job: str, file: Path, read_options: Json, version: int | None = None
) -> Iterator[bytes]:
    version = checked_version(require_result(_find(Store(settings), settings, job)), version)
    with gc_paused():
        from ..serving.predict import predict_file
    with as_invalid(), temporary_files_in_home(settings):
        yield from predict_file(
            settings.model_folder(job, version), file, parse(ReadRequest, read_options)
        )


def report(settings: Settings, job: str) -> bytes:
    from ..report.pages import report_page

    store = Store(settings)
    return report_page(_find(store, settings, job), store, settings).encode()


def _find(store: Store, settings: Settings, job: str) -> StoredJob:
    if found := store.job(job):
        return found
    raise NotFound(f"There is no job {job!r} in {settings.home}.")
