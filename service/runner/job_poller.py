"""Moving jobs from the store to the slot scheduler, and storing how they end."""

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
from .ray.coordinator import JobObjectRefs, RayWorkers
from .slot_scheduler import SlotScheduler

MAX_RUNNING_JOBS, MAX_ATTEMPTS = 8, 4
NO_ROOM_FOR_THE_MODEL = "The disk had no room for its model. Free some, then extend the job."
RAY_IS_FULL = (ObjectStoreFullError, OutOfDiskError)

logger = logging.getLogger(__name__)


class JobPoller:
    def __init__(self, parent: ParentChannel, workers: RayWorkers, cluster: Cluster) -> None:
        self._parent, self._coordinator = parent, workers.coordinator
        self._store = Store(parent.settings)
        self._threads = ThreadPoolExecutor(MAX_RUNNING_JOBS)
        self._loaded: set[str] = set()
        self._retrying = threading.Lock()
        self._outages = Outages(parent.settings.home)
        self._cause: str | None = None
        self.slots = SlotScheduler(workers, cluster, self._on_job_end)

    @property
    def is_busy(self) -> bool:
        return bool(self._loaded or self._cause)

    def poll(self) -> None:
        """Start the oldest waiting jobs, including interrupted ones, and pass on cancels."""
        try:
            self._poll()
            cause = self._outages.cause
        except Exception as error:
            if not Outages.explains(error):
                raise
            cause = cause_of(error)
        if cause != self._cause:
            logger.warning(cause or "Jobs can go on.")
            self._parent.send_status(waiting=cause)
            self._cause = cause

    def _poll(self) -> None:
        # Read before the store, so that a job which ends in between is not started again.
        loaded = set(self._loaded)
        jobs = self._store.unfinished_jobs(self._parent.process_group)
        self._outages.keep_only({job for job, _ in jobs})
        for job, is_cancelled in jobs:
            if job in loaded:
                if is_cancelled:
                    self.slots.cancel(job)
                continue
            has_room = len(self._loaded) < MAX_RUNNING_JOBS or is_cancelled
            if has_room and self._outages.admit(job, is_cancelled):
                self._loaded.add(job)
                self._threads.submit(self._start, job)
        if self._parent.process_group == SERVICE:
            # The service takes on whatever a `foldwise run` has left undone.
            for engine in self._store.process_groups_with_pending_jobs() - {SERVICE}:
                if not is_alive(self._parent.settings, engine):
                    self._store.reassign_jobs(engine, SERVICE)
                    self._parent.wake()

    def _start(self, job_id: str) -> None:
        store, settings, slots = self._store, self._parent.settings, self.slots
        if self._outages.has_no_more_tries(job_id):
            self._end(job_id, "cancelled", error=NO_ROOM_FOR_THE_MODEL)
            return
        objects = JobObjectRefs(self._coordinator, job_id)
        try:
            job = store.set_job_state(job_id, ("queued", "running"), "running") and store.job(
                job_id
            )
            if not job:
                self._loaded.discard(job_id)
                return
            logger.info("Job %s started", job_id)
            with self._attempt(job_id, "loading"):
                rows = load_rows(job, store, settings)
                cluster, precision = slots.cluster, slots.precision
                context = load_context(job, rows, store, settings, cluster, precision, objects)
                run = JobRun(context, store, rows.started_at)
            slots.add(run)
        except JobCancelled:
            self._end(job_id, "cancelled")
        except Exception as error:
            objects.delete()
            self._on_error(job_id, error)

    def _on_job_end(self, run: JobRun, error: Exception | None) -> None:
        run.context.objects.delete()
        if error:
            self._threads.submit(self._on_error, run.id, error)
        else:
            self._threads.submit(self._deliver, run)

    def _deliver(self, run: JobRun) -> None:
        job = run.id
        try:
            with self._attempt(job, "delivering"):
                result = add_version(
                    self._parent.settings, run.context.job, partial(finalize_job, run)
                )
            progress = run.log.progress.model_copy(update={"delivering": None})
            self._end(
                job,
                "cancelled" if run.is_cancelled else "succeeded",
                result=result,
                progress=progress,
            )
        except Exception as error:
            self._on_error(job, error)

    @contextmanager
    def _attempt(self, job: str, stage: str) -> Iterator[None]:
        """Count attempts on disk, or a job that kills the runner would do so for ever."""
        counter = self._parent.settings.folder("jobs", job) / f"{stage}.attempts"
        earlier = counter.stat().st_size if counter.exists() else 0
        if earlier >= MAX_ATTEMPTS:
            raise Unavailable(
                f"The runner died {earlier} times while {stage} this job, most likely out of "
                "memory. Use fewer rows or columns, or a larger machine."
            )
        # One at a time, so that other jobs are not blamed when this one kills the runner again.
        with self._retrying if earlier else nullcontext():
            counter.touch()
            os.truncate(counter, earlier + 1)  # a sparse file needs no free space
            try:
                yield
            finally:
                counter.unlink()

    def _on_error(self, job: str, error: Exception) -> None:
        """Fail the job, unless the fault is not its own."""
        if isinstance(error, RayError | ConnectionError) and not isinstance(error, RAY_IS_FULL):
            # The job goes on once the runner has started afresh.
            self._parent.exit(error)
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
        self._loaded.discard(job)

    def _end(self, job: str, state: Any, **values: Any) -> None:
        try:
            shutil.rmtree(self._parent.settings.job_folder(job) / "checkpoints", ignore_errors=True)
            for counter in self._parent.settings.job_folder(job).glob("*.attempts"):
                counter.unlink()
            record = partial(self._store.set_job_state, job, ("queued", "running"), state, **values)
            self._outages.reserve.run(record) if state == "cancelled" else record()
        except Exception as error:
            self._interrupt(job, error)
            return
        logger.info("Job %s %s", job, state)
        self._loaded.discard(job)
        self._parent.wake()
        if not self._loaded:
            trim_heap()
