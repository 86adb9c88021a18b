"""One running job on a dataset: its phases, and what becomes of a task that loses its slot."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..resources.disk import atomic_write
from ..store.store import Store
from .job_context import JobContext
from .phases.base import JobPhase
from .phases.baselines import BaselinePhase
from .phases.refit import RefitPhase
from .phases.search import SearchPhase
from .slot_scheduler import Job, JobStatus
from .tasks import JobTask, TaskUpdate, TrainTask
from .time_budget import JobTimeBudget
from .trial_log import DatasetTrialLog
from .watchdog import KillReason

# A worker that dies this often without reaching a checkpoint is being killed by its task.
MAX_LOST_WORKERS = 4
# A generous time for one pass over the table, for each value in it and each fold.
SECONDS_PER_VALUE, GRACE_SECONDS_PER_LOST_WORKER = 3e-7, 60
STUCK = "A custom model may be stuck in `forward`, or a step may be too large for this machine."


class JobRun(Job):
    def __init__(self, context: JobContext, store: Store, started_at: float) -> None:
        self.context, self.id, self.resources = context, context.job.id, context.resources
        self.is_cancelled = context.job.is_cancelled
        self.log = DatasetTrialLog(store, context.job, context.problem.metric.sign, started_at)
        self._budget = JobTimeBudget(context, self.log)
        self.search = SearchPhase(context, self.log, self._budget)
        self.baselines = BaselinePhase(context, store, self._budget)
        self._refits = RefitPhase(context, self.log, self._budget, self.search)
        self._lock = threading.RLock()
        self._running: dict[str, JobPhase[Any]] = {}  # by the task's title
        self._lost_workers: Counter[str] = Counter()
        self.status = JobStatus(0, wants_slot=True, has_started=False)

    def refresh(self, cancel: bool = False) -> None:
        with self._updating_status():
            self.is_cancelled |= cancel

    def set_paused(self, is_paused: bool) -> None:
        self.log.set_paused(is_paused)

    def next_task(self) -> JobTask | None:
        with self._updating_status():
            while phase := self._next_phase():
                if task := phase.next_task():
                    phase.running_tasks += 1
                    self._running[task.title] = phase
                    return self._with_checkpoint(task)
            return None

    def on_update(self, task: JobTask, update: TaskUpdate, is_preempted: bool = False) -> bool:
        with self._updating_status():
            if not self._running[task.title].on_update(task, update) or self.is_cancelled:
                self._checkpoint_file(task).unlink(missing_ok=True)
                self._release(task)
                is_done = not (self._running or self._next_phase() or self.is_cancelled)
                if is_done and self._budget.renew():
                    self.search.reopen()
                    self._refits.reopen()
                return False
            if update.checkpoint:
                self._checkpoint_file(task).parent.mkdir(exist_ok=True)
                with atomic_write(self._checkpoint_file(task)) as file:
                    file.write(update.checkpoint)
                del self._lost_workers[task.title]
            if is_preempted:
                self._release(task).requeue(task)
            return not is_preempted

    def grace_seconds(self, task: JobTask) -> float:
        size, folds = self.context.profile, len(self.context.problem.splits.folds)
        values = size.rows * (size.numbers + size.levels + size.pixels + size.characters + 100)
        lost = self._lost_workers[task.title]
        return values * folds * SECONDS_PER_VALUE + lost * GRACE_SECONDS_PER_LOST_WORKER

    def on_worker_lost(self, task: JobTask, cause: str, killed_for: KillReason | None) -> None:
        with self._updating_status():
            self._lost_workers[task.title] += 1
            times = self._lost_workers[task.title]
            if killed_for == "deadline":
                error = f"It did not stop at its deadline, and was killed. {STUCK}"
            elif self.is_cancelled or times < MAX_LOST_WORKERS:
                self._release(task).requeue(task)
                return
            elif killed_for:
                error = f"It kept other jobs from its slot {times} times, and was killed. {STUCK}"
            else:
                error = (
                    f"The worker died {times} times, most likely out of memory. "
                    f"Lower units or batch_size. The last cause: {cause}"
                )
            self.on_update(task, TaskUpdate(is_over=True, error=error))

    @contextmanager
    def _updating_status(self) -> Iterator[None]:
        with self._lock:
            yield
            has_started = self.status.has_started or bool(self._running)
            self.status = JobStatus(len(self._running), bool(self._next_phase()), has_started)

    def _next_phase(self) -> JobPhase[Any] | None:
        if self.is_cancelled or self.status.is_finished:
            return None
        # A trial goes first, so that there is soon something to see.
        early = [self.baselines] if self.status.has_started or self.context.slots == 1 else []
        phases: list[JobPhase[Any]] = [*early, self.search, self.baselines, self._refits]
        return next((phase for phase in phases if phase.has_task), None)

    def _release(self, task: JobTask) -> JobPhase[Any]:
        phase = self._running.pop(task.title)
        phase.running_tasks -= 1
        if isinstance(task, TrainTask) and task.checkpoint:
            self.context.objects.delete(task.checkpoint)
        return phase

    def _with_checkpoint(self, task: JobTask) -> JobTask:
        file = self._checkpoint_file(task)
        if not (isinstance(task, TrainTask) and file.exists()):
            return task
        return replace(task, checkpoint=self.context.objects.put(task.title, file.read_bytes()))

    def _checkpoint_file(self, task: JobTask) -> Path:
        return self.context.folder / "checkpoints" / task.title.replace(" ", "-")
