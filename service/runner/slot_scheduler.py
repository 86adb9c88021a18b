"""Sharing the cluster's slots among the running jobs.

Tune's thread asks for work and brings reports; other threads add and cancel jobs. One lock covers
all of it, and the searches too.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from foldwise.trainers.config import Precision

from ..resources.cluster import Cluster
from .job_run import JobRun
from .ray.messages import BaselineTask, IdleTask, JobTask, Task, TaskUpdate
from .watchdog import Silence

# Tune keeps every trial that it ever ran, and workers keep kernels, libraries and GPU memory. So
# the Tuner is replaced with its workers: between jobs, and if possible when nobody is waiting.
MAX_TRIALS_PER_TUNER, QUIET_SECONDS = 20_000, 300
# Seconds. A worker that has not started by now has probably found no room.
MAX_START_SECONDS = 15

logger = logging.getLogger(__name__)
Conclude = Callable[[JobRun, Exception | None], None]


class SlotScheduler:
    def __init__(self, coordinator: Any, cluster: Cluster, conclude: Conclude) -> None:
        self._coordinator, self.cluster, self._conclude = coordinator, cluster, conclude
        self._lock = threading.RLock()
        self._searches: dict[str, JobRun] = {}  # the least recently served first
        self._works: dict[str, Task] = {}  # by Tune's trial id
        self._owners: dict[str, JobRun] = {}
        self._silences: dict[str, Silence] = {}
        self._warm: set[str] = set()
        self._precisions: set[Precision] = set()
        self._rings = self._issued = 0
        self._first_warm_at = self._served_at = math.inf
        self._all_warm, self._has_job = threading.Event(), threading.Event()

    def wait_for_workers(self, seconds: float) -> bool:
        """Whether the workers have started. On a shared cluster, some may never get room."""
        if time.monotonic() > self._first_warm_at + MAX_START_SECONDS:
            self._all_warm.set()
        return self._all_warm.wait(seconds)

    def rest(self, seconds: float) -> None:
        """Wait while there is no job, and all the workers are warm."""
        with self._lock:
            if self._searches or not self._all_warm.is_set():
                return
            self._has_job.clear()
        self._has_job.wait(seconds)

    def wake_waiting(self) -> None:
        with self._lock:
            self._ring()

    @property
    def precision(self) -> Precision:
        """The fastest that suits every worker seen."""
        return "mixed" if self._precisions == {"mixed"} else "float32"

    def add(self, search: JobRun) -> None:
        with self._lock:
            self._searches = {search.context.job.id: search} | self._searches
            self._has_job.set()
            self._review(search)
            self._set_clocks()

    def cancel(self, job: str) -> None:
        with self._lock:
            if (search := self._searches.get(job)) and not search.is_cancelled:
                search.is_cancelled = True
                self._review(search)

    def resize(self, cluster: Cluster) -> None:
        with self._lock:
            if cluster != self.cluster:
                self.cluster = cluster
                self._ring()
            for search in list(self._searches.values()):
                # A deadline can pass while a job's worker is starting.
                self._review(search, may_ring=False)
            self._set_clocks()

    def kill_stuck_workers(self) -> None:
        with self._lock:
            for key, search in self._owners.items():
                work, silence = self._works[key], self._silences[key]
                assert isinstance(work, JobTask)
                is_unwanted = search.is_cancelled or self._searches.get(work.job) is not search
                is_slot_wanted = any(self._rivals(search))
                silence.reason = silence.verdict(
                    time.time(), work.deadline, is_unwanted, is_slot_wanted
                )
                if silence.reason:
                    self._coordinator.kill.remote(key, silence.limit(silence.reason))

    def should_recycle(self) -> bool:
        """Whether the Tuner should end now, to be replaced."""
        with self._lock:
            if self._searches or (
                time.monotonic() < self._served_at + QUIET_SECONDS
                and self._issued < MAX_TRIALS_PER_TUNER
            ):
                return False
            # Jobs stay queued, with their clocks still, until the new workers are warm.
            self._issued, self._first_warm_at, self._served_at = 0, math.inf, math.inf
            self._all_warm.clear()
            self._warm.clear()
            self._ring()
            return True

    def next_work(self, key: str) -> Task | None:
        with self._lock:
            work = self._job_work(key) or self._wait()
            if work:
                self._works[key] = work
                self._issued += 1
                self._set_clocks()
            return work

    def on_report(self, key: str, report: TaskUpdate) -> bool:
        """Whether the work should go on."""
        with self._lock:
            work = self._works[key]
            if isinstance(work, JobTask):
                search = self._owners[key]
                self._silences[key].end(time.time(), report.seconds)
                is_wanted = self._must_yield(search, work, report)
                goes_on = self._guarded(search, lambda s: s.on_report(work, report, is_wanted))
            else:
                goes_on = not report.is_over
                self._on_warm(key, report)
            if not goes_on:
                self._release(key)
            return bool(goes_on)

    def on_loss(self, key: str, cause: str) -> None:
        with self._lock:
            work = self._works.get(key)
            if isinstance(work, JobTask):
                logger.warning("Lost the worker of %s: %s", work.title, cause)
                reason = self._silences[key].reason
                self._guarded(self._owners[key], lambda search: search.on_loss(work, cause, reason))
            if work:
                self._release(key)
                self._ring()

    def _job_work(self, key: str) -> JobTask | None:
        """From the job that holds the least, which keeps its turn until there is room for it."""
        wanting = [search for search in self._searches.values() if search.has_work]
        for search in sorted(wanting, key=_held):
            if not self.cluster.slots(search.context.shape):
                continue
            if not self._has_room(Task(shape=search.context.shape)):
                return None
            work = self._guarded(search, JobRun.next_work)
            if work:
                self._searches[work.job] = self._searches.pop(work.job)
                self._owners[key] = search
                self._silences[key] = Silence(time.time(), search.silence_allowed(work))
                self._coordinator.show.options(name=f"job {work.job}").remote(key)
                return work
            self._review(search, may_ring=False)
        return None

    def _must_yield(self, search: JobRun, work: JobTask, report: TaskUpdate) -> bool:
        """Training yields at a checkpoint. Baselines would start over, so only to a new job."""
        if not (report.checkpoint or isinstance(work, BaselineTask)):
            return False
        return any(report.checkpoint or not other.has_begun for other in self._rivals(search))

    def _rivals(self, search: JobRun) -> Iterator[JobRun]:
        """The jobs that hold less than this one, and are waiting for a slot."""
        return (
            other
            for other in self._searches.values()
            if _held(other) < _held(search)
            and other.has_work
            and self.cluster.slots(other.context.shape)
            and not self._has_room(Task(shape=other.context.shape), without_waits=True)
        )

    def _set_clocks(self) -> None:
        """A job's time stands still while it has no slot, unless one is free for it."""
        for search in self._searches.values():
            work = Task(shape=search.context.shape)
            search.trial_log.set_paused(
                not (search.busy or self._has_room(work, without_waits=True))
            )

    def _wait(self) -> IdleTask | None:
        wait = IdleTask(shape=self.cluster.trial_resources(), rings=self._rings)
        # A waiting worker could take the room that a trial of another shape needs.
        is_in_the_way = any(
            search.context.shape != wait.shape and self.cluster.slots(search.context.shape)
            for search in self._searches.values()
        )
        return wait if self._has_room(wait) and not is_in_the_way else None

    def _has_room(self, work: Task, without_waits: bool = False) -> bool:
        if not self.cluster.slots(work.shape):
            return False
        shapes = [
            w.shape
            for w in (work, *self._works.values())
            if not (without_waits and isinstance(w, IdleTask))
        ]
        slots = {shape: max(1, self.cluster.slots(shape)) for shape in set(shapes)}
        return sum(1 / slots[shape] for shape in shapes) <= 1 + 1e-9

    def _on_warm(self, key: str, report: TaskUpdate) -> None:
        if report.precision and not self._all_warm.is_set():
            self._first_warm_at = min(self._first_warm_at, time.monotonic())
            self._warm.add(key)
            if len(self._warm) >= self.cluster.slots(self.cluster.trial_resources()):
                self._all_warm.set()
        if report.precision:
            self._precisions.add(report.precision)

    def _release(self, key: str) -> None:
        del self._works[key]
        if search := self._owners.pop(key, None):
            del self._silences[key]
            self._served_at = time.monotonic()
            self._coordinator.end.remote(key)
            # The freed slot takes one piece, and the last fits may have become due for all.
            self._review(
                search, may_ring=any(isinstance(w, IdleTask) for w in self._works.values())
            )

    def _review(self, search: JobRun, may_ring: bool = True) -> None:
        job = search.context.job.id
        if self._searches.get(job) is not search:
            return
        if search.is_settled:
            del self._searches[job]
            search.trial_log.set_paused(False)
            self._conclude(search, None)
        elif may_ring and search.has_work:
            self._ring()

    def _guarded(self, search: JobRun, action: Callable[[JobRun], Any]) -> Any:
        """One job's fault, such as a full disk, must not end the Tuner that all jobs share."""
        job = search.context.job.id
        if self._searches.get(job) is not search:
            return None
        try:
            return action(search)
        except Exception as error:
            del self._searches[job]
            self._conclude(search, error)
            return None

    def _ring(self) -> None:
        self._rings += 1
        self._coordinator.ring.remote(self._rings)


def _held(search: JobRun) -> float:
    return search.busy * search.context.shape.cpus
