"""Sharing the cluster's slots among the running jobs.

Tune's thread asks for tasks and brings updates, while other threads add and cancel jobs. The lock
guards only this class's own tables. A job's methods may sample, query and write files, so they are
always called outside it; under it, only a job's `status` is read and its clock set.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from foldwise.trainers.config import Precision

from ..resources.cluster import Cluster, ResourceSpec
from .tasks import BaselineTask, IdleTask, Task, TaskUpdate
from .watchdog import KillReason, Watchdog

# Tune keeps every trial that it ever ran, and workers keep kernels, libraries and GPU memory. So
# the Tuner is replaced with its workers: between jobs, and if possible when nobody is waiting.
MAX_TASKS_PER_TUNER, MAX_IDLE_SECONDS = 20_000, 300
# A worker that has not started after this long has probably found no room in the cluster.
MAX_START_SECONDS = 15

logger = logging.getLogger(__name__)


class JobStatus(NamedTuple):
    running_tasks: int
    wants_slot: bool
    has_started: bool

    @property
    def is_finished(self) -> bool:
        return not self.running_tasks and not self.wants_slot


class Job(Protocol):
    """Its methods are thread-safe and leave `status` up to date. Once finished, it stays so."""

    id: str
    resources: ResourceSpec  # of each of its tasks
    status: JobStatus
    is_cancelled: bool

    def next_task(self) -> Task | None: ...

    def on_update(self, task: Any, update: TaskUpdate, is_preempted: bool) -> bool:
        """Whether the task keeps its slot."""

    def on_worker_lost(self, task: Any, cause: str, killed_for: KillReason | None) -> None: ...

    def refresh(self, cancel: bool = False) -> None:
        """Take note that time has passed, or of a cancel."""

    def set_paused(self, is_paused: bool) -> None:
        """Stop or start its clock. Must not block."""

    def grace_seconds(self, task: Any) -> float:
        """How much longer than usual the task may take to send an update."""


class Workers(Protocol):
    """None of these waits for an answer. A key is the id of a Tune trial."""

    def notify(self, notifications: int) -> None: ...
    def task_started(self, key: str, job: str) -> None: ...
    def task_ended(self, key: str) -> None: ...
    def kill(self, key: str, min_seconds: float) -> None: ...


J = TypeVar("J", bound=Job)


@dataclass(frozen=True)
class _Assignment(Generic[J]):
    task: Task
    job: J
    watchdog: Watchdog


class SlotScheduler(Generic[J]):
    """`on_job_end` is called once for each job, with the exception that ended it, if any."""

    def __init__(
        self,
        workers: Workers,
        cluster: Cluster,
        on_job_end: Callable[[J, Exception | None], None],
        loads_torch: bool = True,
    ) -> None:
        self._workers, self.cluster, self._on_job_end = workers, cluster, on_job_end
        self._loads_torch = loads_torch  # whether idle workers get ready for it
        self._lock = threading.RLock()
        self._jobs: list[J] = []  # the least recently served first
        self._assignments: dict[str, _Assignment[J]] = {}
        self._idle_tasks: dict[str, IdleTask] = {}
        self._ready_workers: set[str] = set()
        self._precisions: set[Precision] = set()
        self._notifications = self._tasks_issued = 0
        self._first_ready_at = self._last_served_at = math.inf
        self._all_ready, self._has_job = threading.Event(), threading.Event()

    @property
    def precision(self) -> Precision:
        """The fastest that suits every worker seen."""
        return "mixed" if self._precisions == {"mixed"} else "float32"

    def wait_for_workers(self, seconds: float) -> bool:
        """Whether the workers have started. On a shared cluster, some may never get room."""
        if time.monotonic() > self._first_ready_at + MAX_START_SECONDS:
            self._all_ready.set()
        return self._all_ready.wait(seconds)

    def wait_for_job(self, seconds: float) -> None:
        """Returns at once if there is a job, or if workers are still starting."""
        with self._lock:
            if self._jobs or not self._all_ready.is_set():
                return
            self._has_job.clear()
        self._has_job.wait(seconds)

    def end_idle_tasks(self) -> None:
        """Each frees its slot, for which Tune then asks for the next task."""
        with self._lock:
            self._notifications += 1
            self._workers.notify(self._notifications)

    def add(self, job: J) -> None:
        with self._lock:
            self._jobs.insert(0, job)
            self._has_job.set()
            self.end_idle_tasks()
        self._call(job, job.refresh)

    def cancel(self, job_id: str) -> None:
        for job in list(self._jobs):
            if job.id == job_id:
                self._call(job, job.refresh, True)

    def refresh(self, cluster: Cluster) -> None:
        """Call regularly: nodes come and go, and a deadline can pass while a job waits."""
        if cluster != self.cluster:
            self.cluster = cluster
            self.end_idle_tasks()
        for job in list(self._jobs):
            self._call(job, job.refresh)

    def kill_stuck_workers(self) -> None:
        with self._lock:
            for key, held in self._assignments.items():
                is_unwanted = held.job.is_cancelled or held.job not in self._jobs
                is_slot_wanted = bool(self._waiting_for(held.job))
                if reason := held.watchdog.check(time.time(), is_unwanted, is_slot_wanted):
                    self._workers.kill(key, held.watchdog.timeout(reason))

    def should_recycle(self) -> bool:
        """Whether the Tuner should end now, to be replaced."""
        with self._lock:
            is_idle = time.monotonic() > self._last_served_at + MAX_IDLE_SECONDS
            if self._jobs or not (is_idle or self._tasks_issued >= MAX_TASKS_PER_TUNER):
                return False
            # Jobs stay queued, with their clocks stopped, until the new workers have started.
            self._tasks_issued, self._first_ready_at, self._last_served_at = 0, math.inf, math.inf
            self._all_ready.clear()
            self._ready_workers.clear()
            self.end_idle_tasks()
            return True

    def next_task(self, key: str) -> Task | None:
        while job := self._next_job():
            if task := self._call(job, job.next_task):
                watchdog = Watchdog(time.time(), task.deadline, job.grace_seconds(task))
                with self._lock:
                    self._assignments[key] = _Assignment(task, job, watchdog)
                    self._jobs.sort(key=lambda other: other is job)
                    self._tasks_issued += 1
                    self._set_clocks()
                self._workers.task_started(key, job.id)
                return task
        return self._next_idle_task(key)

    def on_update(self, key: str, update: TaskUpdate) -> bool:
        """Whether the task should go on."""
        if held := self._assignments.get(key):
            with self._lock:
                held.watchdog.reset(time.time(), update.seconds)
                is_preempted = self._must_yield(held, update)
            goes_on = self._call(held.job, held.job.on_update, held.task, update, is_preempted)
        else:
            goes_on = not update.is_over
            if update.precision:
                self._on_worker_ready(key, update.precision)
        if not goes_on:
            self._release(key)
        return bool(goes_on)

    def on_worker_lost(self, key: str, cause: str) -> None:
        if held := self._assignments.get(key):
            logger.warning("Lost the worker of %s: %s", held.task.title, cause)
            self._call(held.job, held.job.on_worker_lost, held.task, cause, held.watchdog.reason)
        self._release(key)
        self.end_idle_tasks()

    def _call(self, job: J, method: Callable[..., Any], *arguments: Any) -> Any:
        """One job's fault, such as a full disk, must not end the Tuner that all jobs share."""
        if job not in self._jobs:
            return None
        answer = error = None
        try:
            answer = method(*arguments)
        except Exception as raised:
            error = raised
        with self._lock:
            has_ended = job in self._jobs and (error is not None or job.status.is_finished)
            if has_ended:
                self._jobs.remove(job)
                job.set_paused(False)
            self._set_clocks()
        if has_ended:
            self._on_job_end(job, error)
        return answer

    def _next_job(self) -> J | None:
        """The one that holds the fewest cores. It keeps its turn until there is room for it."""
        with self._lock:
            job = min(self._wanting_slots(), key=_cores_held, default=None)
            return job if job and self._has_room(job.resources) else None

    def _next_idle_task(self, key: str) -> IdleTask | None:
        with self._lock:
            resources = self.cluster.trial_resources()
            # An idle worker could take the room that a trial with other resources needs.
            is_in_the_way = any(
                job.resources != resources and self.cluster.slots(job.resources)
                for job in self._jobs
            )
            if is_in_the_way or not self._has_room(resources):
                return None
            # A job that was added just now has sent its notification already.
            notifications = self._notifications - bool(self._wanting_slots())
            self._idle_tasks[key] = IdleTask(
                resources=resources, notifications=notifications, loads_torch=self._loads_torch
            )
            self._tasks_issued += 1
            return self._idle_tasks[key]

    def _must_yield(self, held: _Assignment[J], update: TaskUpdate) -> bool:
        """Training yields at a checkpoint. Baselines would start over, so only to a new job."""
        if update.checkpoint:
            return bool(self._waiting_for(held.job))
        return isinstance(held.task, BaselineTask) and not all(
            job.status.has_started for job in self._waiting_for(held.job)
        )

    def _wanting_slots(self) -> list[J]:
        return [j for j in self._jobs if j.status.wants_slot and self.cluster.slots(j.resources)]

    def _waiting_for(self, job: J) -> list[J]:
        """The jobs that hold fewer cores than this one, and have no room for their next task."""
        return [
            other
            for other in self._wanting_slots()
            if _cores_held(other) < _cores_held(job)
            and not self._has_room(other.resources, count_idle=False)
        ]

    def _set_clocks(self) -> None:
        """A job's time stands still while it has no slot, unless one is free for it."""
        for job in self._jobs:
            can_run = job.status.running_tasks or self._has_room(job.resources, count_idle=False)
            job.set_paused(not can_run)

    def _has_room(self, resources: ResourceSpec, count_idle: bool = True) -> bool:
        taken = [resources, *(held.task.resources for held in self._assignments.values())]
        taken += [task.resources for task in self._idle_tasks.values() if count_idle]
        slots = {each: self.cluster.slots(each) for each in set(taken)}
        return bool(slots[resources]) and sum(1 / max(1, slots[r]) for r in taken) <= 1 + 1e-9

    def _on_worker_ready(self, key: str, precision: Precision) -> None:
        with self._lock:
            self._precisions.add(precision)
            if not self._all_ready.is_set():
                self._first_ready_at = min(self._first_ready_at, time.monotonic())
                self._ready_workers.add(key)
                if len(self._ready_workers) >= self.cluster.slots(self.cluster.trial_resources()):
                    self._all_ready.set()

    def _release(self, key: str) -> None:
        with self._lock:
            self._idle_tasks.pop(key, None)
            if self._assignments.pop(key, None):
                self._last_served_at = time.monotonic()
                self._workers.task_ended(key)
                self._set_clocks()
                # The freed slot takes one task, but a job's refits all become due at once.
                if self._idle_tasks and self._wanting_slots():
                    self.end_idle_tasks()


def _cores_held(job: Job) -> float:
    return job.status.running_tasks * job.resources.cpus
