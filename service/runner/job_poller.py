"""Moving jobs from the store to the dispatcher, and their endings back."""

import logging
import os
import shutil
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from ray.exceptions import ObjectStoreFullError, OutOfDiskError, RayError

from foldwise.trainers.data.types import DataError

from ..datasets.embeddings.cache import JobCancelled
from ..errors import FoldwiseError, Unavailable
from ..jobs.versions import add_version
from ..processes.child import ParentChannel
from ..processes.group import SERVICE, is_alive
from ..processes.heap import trim_heap
from ..resources.cluster import Cluster
from ..store.store import Store
from .finalize import finalize_job
from .job_context import load_context, load_rows
from .job_run import JobRun
from .outages import Outages, cause_of
from .ray.coordinator import JobObjectRefs
from .slot_scheduler import SlotScheduler

MAX_RUNNING_JOBS, MAX_ATTEMPTS = 8, 4
NO_ROOM_FOR_THE_MODEL = "The disk had no room for its model. Free some, then extend the job."
RAY_IS_FULL = (ObjectStoreFullError, OutOfDiskError)

logger = logging.getLogger(__name__)


class JobPoller:
    def __init__(self, link: ParentChannel, coordinator: Any, cluster: Cluster) -> None:
        self._link, self._coordinator = link, coordinator
        self._store = Store(link.settings)
        self._threads = ThreadPoolExecutor(MAX_RUNNING_JOBS)
        self._taken: set[str] = set()
        self._retrying = threading.Lock()
        self._outages = Outages(link.settings.home)
        self._cause: str | None = None
        self.slot_scheduler = SlotScheduler(coordinator, cluster, self._conclude_later)

    @property
    def is_busy(self) -> bool:
        return bool(self._taken or self._cause)

    def sync(self) -> None:
        """Take up the oldest waiting jobs, interrupted ones among them, and pass on cancels."""
        try:
            self._sync()
            cause = self._outages.cause
        except Exception as error:
            if not Outages.explains(error):
                raise
            cause = cause_of(error)
        if cause != self._cause:
            logger.warning(cause or "Jobs can go on.")
            self._link.send_status(waiting=cause)
            self._cause = cause

    def _sync(self) -> None:
        # Read before the store, so that a job which ends in between is not taken up again.
        taken = set(self._taken)
        jobs = self._store.unfinished_jobs(self._link.process_group)
        self._outages.keep_only({job for job, _ in jobs})
        for job, is_cancelled in jobs:
            if job in taken:
                if is_cancelled:
                    self.slot_scheduler.cancel(job)
                continue
            has_a_place = len(self._taken) < MAX_RUNNING_JOBS or is_cancelled
            if has_a_place and self._outages.admit(job, is_cancelled):
                self._taken.add(job)
                self._threads.submit(self._start, job)
        if self._link.process_group == SERVICE:
            # The service takes on whatever a `foldwise run` has left undone.
            for engine in self._store.process_groups_with_pending_jobs() - {SERVICE}:
                if not is_alive(self._link.settings, engine):
                    self._store.reassign_jobs(engine, SERVICE)
                    self._link.wake()

    def _start(self, job_id: str) -> None:
        store, settings, slot_scheduler = self._store, self._link.settings, self.slot_scheduler
        if self._outages.has_no_more_tries(job_id):
            self._end(job_id, "cancelled", error=NO_ROOM_FOR_THE_MODEL)
            return
        notes = JobObjectRefs(self._coordinator, job_id)
        try:
            job = store.set_job_state(job_id, ("queued", "running"), "running") and store.job(
                job_id
            )
            if not job:
                self._taken.discard(job_id)
                return
            logger.info("Job %s started", job_id)
            with self._attempt(job_id, "loading"):
                loaded = load_rows(job, store, settings)
                cluster, precision = slot_scheduler.cluster, slot_scheduler.precision
                context = load_context(job, loaded, store, settings, cluster, precision, notes)
                search = JobRun(context, store, loaded.began)
            slot_scheduler.add(search)
        except JobCancelled:
            self._end(job_id, "cancelled")
        except Exception as error:
            notes.take_down()
            self._stop(job_id, error)

    def _conclude_later(self, search: JobRun, error: Exception | None) -> None:
        search.context.notes.take_down()
        if error:
            self._threads.submit(self._stop, search.context.job.id, error)
        else:
            self._threads.submit(self._conclude, search)

    def _conclude(self, search: JobRun) -> None:
        job = search.context.job.id
        try:
            with self._attempt(job, "delivering"):
                result = add_version(
                    self._link.settings, search.context.job, partial(finalize_job, search)
                )
            progress = search.trial_log.progress
            self._end(
                job,
                "cancelled" if search.is_cancelled else "succeeded",
                result=result,
                progress=progress,
            )
        except Exception as error:
            self._stop(job, error)

    @contextmanager
    def _attempt(self, job: str, stage: str) -> Iterator[None]:
        """Count a stage's starts on disk, or a job that kills the runner would do so for ever."""
        tally = self._link.settings.folder("jobs", job) / f"{stage}.attempts"
        earlier = tally.stat().st_size if tally.exists() else 0
        if earlier >= MAX_ATTEMPTS:
            raise Unavailable(
                f"The runner died {earlier} times while {stage} this job, most likely out of "
                "memory. Use fewer rows or columns, or a larger machine."
            )
        # One at a time, so that the jobs beside such a one do not share its blame.
        with self._retrying if earlier else nullcontext():
            tally.touch()
            os.truncate(tally, earlier + 1)  # which takes no room on the disk
            try:
                yield
            finally:
                tally.unlink()

    def _stop(self, job: str, error: Exception) -> None:
        """Fail the job, unless the fault is not its own."""
        if isinstance(error, RayError | ConnectionError) and not isinstance(error, RAY_IS_FULL):
            # The job goes on once the runner has started afresh.
            self._link.exit(error)
        if isinstance(error, FoldwiseError | DataError):
            self._end(job, "failed", error=str(error))
        elif Outages.explains(error):
            self._interrupt(job, error)
        else:
            logger.error("Job %s failed", job, exc_info=error)
            self._end(
                job, "failed", error=f"{type(error).__name__}: {getattr(error, 'orig', error)}"
            )

    def _interrupt(self, job: str, error: Exception) -> None:
        logger.warning("Job %s is interrupted: %s", job, getattr(error, "orig", error))
        self._outages.interrupt(job, error)
        self._taken.discard(job)

    def _end(self, job: str, state: Any, **values: Any) -> None:
        try:
            shutil.rmtree(self._link.settings.job_folder(job) / "checkpoints", ignore_errors=True)
            for tally in self._link.settings.job_folder(job).glob("*.attempts"):
                tally.unlink()
            record = partial(self._store.set_job_state, job, ("queued", "running"), state, **values)
            self._outages.reserve.run(record) if state == "cancelled" else record()
        except Exception as error:
            self._interrupt(job, error)
            return
        logger.info("Job %s %s", job, state)
        self._taken.discard(job)
        self._link.wake()
        if not self._taken:
            trim_heap()
