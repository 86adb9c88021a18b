"""Ask, report and tell for one stored job, from any number of threads and processes on its home.

Each call takes the job's lock file, reads what others have written, and commits one transaction.
What a process keeps between calls is only a cache, so any process can be killed at any moment.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock

from foldwise.search_spaces.entry_parser import shown
from foldwise.search_spaces.study import TrialState

from ..config import Settings
from ..errors import Conflict, FoldwiseError, LeaseLost, NotFound
from ..processes.group import is_alive
from ..schemas.responses import ENDED, Trial
from ..schemas.studies import Ask, LeasedTrial, Report, StudySpec, Tell
from ..store.rows import StoredTrial
from ..store.store import Store
from .curves import add_point, longer_steps, new_rung_losses, values_at
from .leases import MAX_ATTEMPTS, hand_out, held_until, is_holder, lease_of
from .outages import Uptime
from .scores import finite, outcome_of, require_an_objective
from .study_cache import StudyCache

LOCK_POLL_SECONDS = 0.002


class StoredStudy:
    def __init__(self, settings: Settings, store: Store, uptime: Uptime, job: str) -> None:
        self._settings, self._store, self._uptime, self._job = settings, store, uptime, job
        self._cache = StudyCache(settings, store, job)
        self._thread_lock = threading.Lock()
        # Jobs share 256 lock files. One for each job could not safely be deleted with it.
        self._file_lock = FileLock(settings.folder("locks") / f"study-{job[:2]}")

    def ask(self, request: Ask, process_group: str | None = None) -> LeasedTrial | None:
        """A trial given to a `process_group` on this home is held for as long as that lives."""
        with self._transaction() as cache:
            if cache.row.state in ENDED:
                return None
            held = (t for t in cache.log.running.values() if lease_of(t).key == request.key)
            if not (request.key and (trial := next(held, None))):
                if not (trial := self._next_trial()):
                    return None
                hand_out(trial, request, cache.spec.lease, process_group)
            self._renew(trial)
            return LeasedTrial(id=trial.id, config=trial.config, attempt=lease_of(trial).attempt)

    def report(self, trial_id: int, report: Report) -> bool:
        """Whether the trial should stop."""
        with self._transaction() as cache:
            trial = self._trial(trial_id)
            if trial.state != "running" or not is_holder(trial, report.attempt):
                return True
            if report.values:
                require_an_objective(report.values, cache.spec.objectives)
            lease = lease_of(trial)
            if cache.spec.first_objective in report.values:
                lease.is_stopping |= not self._record(trial, report)
            # One that has reported nothing would have nothing to tell.
            lease.is_stopping |= cache.is_out_of_time and bool(trial.curve)
            self._renew(trial)
            return lease.is_stopping

    def tell(self, trial_id: int, told: Tell) -> Trial:
        with self._transaction() as cache:
            trial = self._trial(trial_id)
            if not is_holder(trial, told.attempt):
                raise LeaseLost(f"The lease on trial {trial_id} has run out, and passed on.")
            if trial.state != "running":
                trial = self._with_curve(trial)
            is_stopped = self._was_cut_short(trial, told)
            values, error = outcome_of(told, list(cache.spec.objectives), is_stopped)
            if trial.state == "running" or _is_interrupted(trial):
                trial.values, trial.error = values, error
                self._finish(trial, "failed" if error else "stopped" if is_stopped else "completed")
            elif (trial.values, trial.error) != (values, error):
                earlier = shown(trial.values or trial.error)
                raise Conflict(f"Trial {trial_id} has already ended, with {earlier}.")
            return Trial(**dict(trial))

    def release(self, trial_id: int, attempt: int | None) -> None:
        """End the lease of a trial whose holder has given up or died."""
        with self._transaction() as cache:
            trial = self._trial(trial_id)
            if trial.state == "running" and is_holder(trial, attempt):
                lease_of(trial).is_released = True
                cache.log.mark_changed(trial)

    def cancel(self, error: str | None = None) -> None:
        """Running trials stop without a score, unless their holders still tell one."""
        with self._transaction() as cache:
            if cache.row.state not in ENDED:
                for trial in list(cache.log.running.values()):
                    lease_of(trial).is_stopping = True
                    cache.log.finish(trial, "stopped")
                cache.set_state("failed" if error else "cancelled", error)

    def resume(self, change: Callable[[StudySpec], StudySpec], process_group: str) -> None:
        """Go on with a changed spec, starting with the trials that a cancel interrupted."""
        with self._transaction() as cache:
            cache.set_spec(change(cache.spec))
            if not cache.is_out_of_time:
                for trial in list(filter(_is_interrupted, cache.log.trials.values())):
                    lease = lease_of(trial)
                    lease.is_released, lease.is_stopping = True, False
                    lease.cancels += 1
                    cache.log.finish(trial, "running")
            if cache.row.state in ENDED and (cache.log.running or cache.wants_new_trials):
                cache.set_state("queued")
            if cache.row.state not in ENDED and not is_alive(self._settings, cache.row.engine):
                cache.set_process_group(process_group)

    @contextmanager
    def _transaction(self) -> Iterator[StudyCache]:
        with self._thread_lock, self._file_lock.acquire(poll_interval=LOCK_POLL_SECONDS):
            try:
                self._cache.read()
                yield self._cache
                self._cache.write()
            except FoldwiseError:
                raise  # a refusal, which comes before any change
            except BaseException:
                self._cache = StudyCache(self._settings, self._store, self._job)
                raise

    def _next_trial(self) -> StoredTrial | None:
        """One whose holder is gone, or else a new one."""
        cache = self._cache
        for trial in list(cache.log.running.values()):
            if time.time() <= held_until(trial, self._settings, self._uptime):
                continue
            lease = lease_of(trial)
            if lease.is_stopping or cache.is_out_of_time:
                trial.values = values_at(trial.curve[-1]) if trial.curve else None
            elif lease.attempt - lease.cancels >= MAX_ATTEMPTS:
                trial.error = f"It was handed out {lease.attempt} times, and never finished."
            else:
                return trial
            if trial.values or trial.error:
                lease.attempt += 1  # so that a holder that comes back finds its lease lost
            self._finish(trial, "failed" if trial.error else "stopped")
        return cache.study.ask() if cache.wants_new_trials else None

    def _record(self, trial: StoredTrial, report: Report) -> bool:
        """Add a report of the first objective to the curve. Returns whether the trial may go on."""
        spec, values = self._cache.spec, finite(report.values)
        if spec.first_objective in values:
            add_point(trial, report.step, values)
            self._cache.log.mark_changed(trial)
            return self._passes_rungs(trial)
        # Training has diverged, unless this is only a start such as `best_loss = inf`.
        is_start = not trial.curve and (report.step or 0) <= 1
        return is_start or spec.scheduler == "none"

    def _passes_rungs(self, trial: StoredTrial) -> bool:
        cache, passes = self._cache, True
        for loss in new_rung_losses(trial, cache.spec, cache.row.steps):
            passes = cache.study.report(trial, len(trial.rungs) + 1, loss)
        return passes

    def _was_cut_short(self, trial: StoredTrial, told: Tell) -> bool:
        """A trial that was told to stop, but went on to its end, is complete."""
        steps, objectives = self._cache.row.steps, self._cache.spec.objectives
        is_whole = (
            steps and trial.epochs >= steps[1] and objectives.keys() <= {*(told.values or ())}
        )
        return lease_of(trial).is_stopping and bool(trial.curve) and not is_whole

    def _finish(self, trial: StoredTrial, state: TrialState) -> None:
        trial.seconds = time.time() - trial.started_at
        if state == "completed":
            if steps := longer_steps(trial, self._cache.row.steps):
                self._cache.set_steps(steps)
                trial.rungs = []
            self._passes_rungs(trial)  # which records those that were set since its last report
        self._cache.study.tell(trial, state)

    def _renew(self, trial: StoredTrial) -> None:
        lease_of(trial).renewed_at = time.time()
        trial.seconds = time.time() - trial.started_at
        self._cache.log.mark_changed(trial)

    def _trial(self, trial_id: int) -> StoredTrial:
        if trial_id not in self._cache.log.trials:
            raise NotFound(f"Job {self._job} has no trial {trial_id}. Ask for one first.")
        return self._cache.log.trials[trial_id]

    def _with_curve(self, ended: StoredTrial) -> StoredTrial:
        """The cache keeps only the curves of running trials."""
        if not (found := self._store.trials(self._job, [ended.id])):
            raise NotFound(f"Job {self._job} has been deleted.")
        return found[0]


def _is_interrupted(trial: StoredTrial) -> bool:
    return trial.state == "stopped" and not trial.values
