"""Ask, report and tell for one stored job, from any number of threads and processes on its home.

Each call takes the job's lock file, reads what others have written, and commits one transaction.
The sampler's state is only a cache of that, so any process can be killed at any moment.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock

from foldwise.search_spaces.early_stopping import EarlyStopper
from foldwise.search_spaces.entry_parser import shown
from foldwise.search_spaces.samplers import make_sampler
from foldwise.search_spaces.study import MAX_FAILURES_WITHOUT_SUCCESS, Study, TrialState

from ..config import Settings
from ..errors import Conflict, FoldwiseError, LeaseLost, NotFound
from ..jobs.budget import planned_trials
from ..processes.group import is_alive
from ..schemas.requests import Search
from ..schemas.responses import ENDED, Trial
from ..schemas.studies import Ask, LeasedTrial, Report, StudySpec, Tell
from ..store.rows import Lease, StoredTrial, StudyRow
from ..store.store import Store
from .curves import add_point, new_rung_losses, values_at
from .scores import finite, outcome_of, require_values, sign
from .trial_log import StudyTrialLog

# A configuration whose holders keep dying is most likely what kills them.
MAX_ATTEMPTS = 4
# While no trial is held, a longer gap between two calls is not counted as the job's time.
MAX_COUNTED_GAP_SECONDS = 5
LOCK_POLL_SECONDS = 0.002


class StoredStudy:
    def __init__(self, settings: Settings, store: Store, job: str) -> None:
        self._settings, self._store, self._job = settings, store, job
        self._thread_lock = threading.Lock()
        self._file_lock = FileLock(settings.folder("jobs", job) / "lock", thread_local=False)
        self._is_loaded = False

    def ask(self, request: Ask, process_group: str | None = None) -> LeasedTrial | None:
        """A trial given to a `process_group` on this home is held for as long as that lives."""
        with self._transaction():
            if self._row.state in ENDED:
                return None
            running = self._log.running.values()
            trial = next((t for t in running if request.key and _lease(t).key == request.key), None)
            if not trial:
                if not (trial := self._next_trial()):
                    return None
                attempt = _lease(trial).attempt + 1
                trial.started_at, trial.curve, trial.epochs = time.time(), [], 0
                trial.lease = Lease(attempt=attempt, key=request.key, process_group=process_group)
                trial.lease.seconds = request.lease or self._spec.lease
            self._renew(trial)
            return LeasedTrial(id=trial.id, config=trial.config, attempt=_lease(trial).attempt)

    def report(self, trial_id: int, report: Report) -> bool:
        """Whether the trial should stop."""
        with self._transaction():
            trial = self._trial(trial_id)
            lease = _lease(trial)
            if trial.state != "running" or report.attempt not in (None, lease.attempt):
                return True
            if report.values:
                require_values(report.values, [self._first])
                if self._first in (values := finite(report.values)):
                    add_point(trial, report.step, values)
                lease.is_stopping |= self._first not in values or not self._passes_rungs(trial)
            lease.is_stopping |= bool(trial.curve) and self._is_out_of_time
            self._renew(trial)
            return lease.is_stopping

    def tell(self, trial_id: int, told: Tell) -> Trial:
        with self._transaction():
            trial = self._trial(trial_id)
            if told.attempt not in (None, _lease(trial).attempt):
                raise LeaseLost(f"Trial {trial_id} was handed out again after its lease ran out.")
            if trial.state != "running":
                (trial,) = self._store.trials(self._job, [trial_id])  # with its curve
            # A trial that was told to stop, but trained to the end, is complete.
            is_short = not self._row.steps or trial.epochs < self._row.steps[1]
            is_stopped = _lease(trial).is_stopping and bool(trial.curve) and is_short
            values, error = outcome_of(told, list(self._spec.objectives), is_stopped)
            if trial.state == "running" or _is_interrupted(trial):
                trial.values, trial.error = values, error
                self._finish(trial, "failed" if error else "stopped" if is_stopped else "completed")
            elif (trial.values, trial.error) != (values, error):
                earlier = shown(trial.values or trial.error)
                raise Conflict(f"Trial {trial_id} has already ended, with {earlier}.")
            return Trial(**dict(trial))

    def release(self, trial_id: int, attempt: int | None) -> None:
        """End the lease of a trial whose holder has given up or died."""
        with self._transaction():
            trial = self._trial(trial_id)
            if trial.state == "running" and attempt in (None, _lease(trial).attempt):
                _lease(trial).is_released = True
                self._log.mark_changed(trial)

    def cancel(self, error: str | None = None) -> None:
        """Running trials stop without a score, unless their holders still tell one."""
        with self._transaction():
            if self._row.state not in ENDED:
                for trial in list(self._log.running.values()):
                    _lease(trial).is_stopping = True
                    self._log.finish(trial, "stopped")
                self._row.state, self._changes["error"] = "failed" if error else "cancelled", error

    def resume(self, budget: Callable[[Search], Search], process_group: str) -> None:
        """Go on under a new budget, starting with the trials that a cancel interrupted."""
        with self._transaction():
            row, spec = self._row, self._spec
            search = budget(spec.search)
            if search != spec.search:
                spec.search, row.progress.trials = (
                    search,
                    planned_trials(search, spec.parsed_space()),
                )
                self._study.max_trials = row.progress.trials
                self._changes["spec"] = spec
            for trial in filter(_is_interrupted, list(self._log.trials.values())):
                if not self._is_out_of_time:
                    _lease(trial).is_released, _lease(trial).is_stopping = True, False
                    self._log.finish(trial, "running")
            if row.state in ENDED and (self._log.running or self._wants_new_trials):
                row.state, row.touched_at = "running" if self._log.trials else "queued", None
                self._changes["engine"] = process_group

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._thread_lock, self._file_lock.acquire(poll_interval=LOCK_POLL_SECONDS):
            try:
                self._read()
                state, self._changes = self._row.state, dict[str, Any]()
                yield
                self._write(state)
            except BaseException as error:
                # A refusal has changed nothing. After anything else, the cache may be wrong.
                self._is_loaded &= isinstance(error, FoldwiseError)
                raise

    def _read(self) -> None:
        if not (row := self._store.study_row(self._job)):
            raise NotFound(f"Job {self._job} has been deleted.")
        self._row: StudyRow = row
        if not self._is_loaded:
            self._load()
        self._spec.search, self._study.max_trials = row.search, row.progress.trials
        for trial in self._log.read_changes():
            self._study.replay(trial)
        gap, running = time.time() - (row.touched_at or math.inf), self._log.running.values()
        is_counted = gap <= MAX_COUNTED_GAP_SECONDS or not all(map(self._is_abandoned, running))
        if row.state == "running" and is_counted:
            row.progress.seconds += max(0.0, gap)

    def _load(self) -> None:
        job = self._store.job(self._job)
        assert job
        self._spec = spec = StudySpec.model_validate(job.spec)
        self._first, direction = next(iter(spec.objectives.items()))
        self._sign, search = sign(direction), spec.search
        sampler = make_sampler(
            search.algorithm or "auto",
            spec.parsed_space(),
            search.seed,
            n_objectives=len(spec.objectives),
            warm_start=self._store.warm_start(self._job),
            n_trials=job.progress.trials,
        )
        self._log = StudyTrialLog(self._store, self._job, spec)
        self._study = Study(sampler, EarlyStopper(spec.scheduler, search.seed), self._log, None)
        # No holder could renew its lease while the service or its database was down.
        self._is_loaded, self._loaded_at = True, time.time()

    def _write(self, earlier_state: str) -> None:
        row, log = self._row, self._log
        progress = log.progress(row.progress.trials, row.progress.seconds)
        if row.state not in ENDED and log.trials:
            row.state = "running"
            if not (log.running or self._wants_new_trials):
                row.state = "succeeded" if progress.best_trial else "failed"
        if row.state != earlier_state:
            self._changes.setdefault("error", self._error() if row.state == "failed" else None)
        if (trials := log.take_changes()) or self._changes:
            # Storing the state also marks the job as changed, for MLflow.
            is_news = bool(self._changes.keys() - {"steps", "engine"}) or row.state in ENDED
            values = self._changes | {"progress": progress, "touched_at": time.time()}
            self._store.save_study(self._job, trials, row.state if is_news else None, values)

    def _error(self) -> str:
        errors = [trial.error for trial in self._log.trials.values() if trial.error]
        if not errors:
            return "The time ran out before any trial had given every objective."
        return f"All {len(errors)} trial(s) failed. The first: {errors[0]}"

    @property
    def _is_out_of_time(self) -> bool:
        return self._row.progress.seconds >= (self._spec.search.time or math.inf)

    @property
    def _wants_new_trials(self) -> bool:
        progress = self._log.progress(None, 0)
        is_hopeless = not progress.best_trial and progress.failed >= MAX_FAILURES_WITHOUT_SUCCESS
        is_hopeless &= self._spec.search.trials is None
        return self._study.has_new_trials and not (self._is_out_of_time or is_hopeless)

    def _next_trial(self) -> StoredTrial | None:
        for trial in list(filter(self._is_abandoned, self._log.running.values())):
            lease = _lease(trial)
            if lease.is_stopping or self._is_out_of_time:
                trial.values = values_at(trial.curve[-1]) if trial.curve else None
                self._finish(trial, "stopped")
            elif lease.attempt >= MAX_ATTEMPTS:
                trial.error = f"It was handed out {lease.attempt} times, and never finished."
                self._finish(trial, "failed")
            else:
                return trial
        return self._study.ask() if self._wants_new_trials else None

    def _is_abandoned(self, trial: StoredTrial) -> bool:
        lease = _lease(trial)
        if lease.is_released:
            return True
        if lease.process_group:
            return not is_alive(self._settings, lease.process_group)
        return time.time() > max(lease.renewed_at, self._loaded_at) + lease.seconds

    def _renew(self, trial: StoredTrial) -> None:
        _lease(trial).renewed_at = time.time()
        trial.seconds = time.time() - trial.started_at
        self._log.mark_changed(trial)

    def _finish(self, trial: StoredTrial, state: TrialState) -> None:
        trial.seconds = time.time() - trial.started_at
        if state == "completed" and len(trial.curve) > 1 and not self._row.steps:
            steps = int(trial.curve[0]["number"]), int(trial.curve[-1]["number"])
            self._row.steps = self._changes["steps"] = steps
            self._passes_rungs(trial)
        self._study.tell(trial, state)

    def _passes_rungs(self, trial: StoredTrial) -> bool:
        passes = True
        if steps := self._row.steps:
            for loss in new_rung_losses(trial, self._first, self._sign, steps):
                passes = self._study.report(trial, len(trial.rungs) + 1, loss)
        return passes

    def _trial(self, trial_id: int) -> StoredTrial:
        if trial_id not in self._log.trials:
            raise NotFound(f"Job {self._job} has no trial {trial_id}. Ask for one first.")
        return self._log.trials[trial_id]


def _lease(trial: StoredTrial) -> Lease:
    trial.lease = trial.lease or Lease()
    return trial.lease


def _is_interrupted(trial: StoredTrial) -> bool:
    return trial.state == "stopped" and not trial.values
