"""One process's copy of a stored study: reading what others wrote, and writing what changed."""

import math
import time
from typing import Any

from foldwise.search_spaces.early_stopping import EarlyStopper
from foldwise.search_spaces.samplers import make_sampler
from foldwise.search_spaces.study import MAX_FAILURES_WITHOUT_SUCCESS, Study

from ..config import Settings
from ..errors import NotFound
from ..jobs.budget import planned_trials
from ..schemas.requests import MAX_TRIALS
from ..schemas.responses import ENDED, JobState
from ..schemas.studies import StudySpec
from ..store.rows import StudyRow
from ..store.store import Store
from .leases import held_until
from .trial_log import StudyTrialLog

# While no trial is held, a longer gap between two calls is not counted as the job's time.
MAX_COUNTED_GAP_SECONDS = 5


class StudyCache:
    """Use it only under the job's lock, between `read` and `write`."""

    row: StudyRow
    spec: StudySpec

    def __init__(self, settings: Settings, store: Store, job: str) -> None:
        self._settings, self._store, self._job = settings, store, job
        self._revision: int | None = None
        self._built_for: object = None
        self._columns: dict[str, Any] = {}

    def read(self) -> None:
        if not (row := self._store.study_row(self._job)):
            raise NotFound(f"Job {self._job} has been deleted.")
        self.row, self._stored_state, self._columns = row, row.state, {}
        if row.revision != self._revision:
            if not (job := self._store.job(self._job)):
                raise NotFound(f"Job {self._job} has been deleted.")
            self.spec, self._revision = StudySpec.model_validate(job.spec), row.revision
        # The sampler plans for its budget, and the scheduler's history is of the old rungs.
        if self._built_for != (built_for := (row.progress.trials, row.steps)):
            self._build()
            self._built_for = built_for
        for trial in self.log.read_changes():
            self.study.replay(trial)
        if row.state == "running" and row.touched_at:
            row.progress.seconds += self._seconds_worked_since(row.touched_at)

    def write(self) -> None:
        """One transaction, if anything has changed. The job ends once it has nothing to run."""
        row, log = self.row, self.log
        progress = log.progress(row.progress.trials, row.progress.seconds)
        if row.state not in ENDED and log.trials:
            if log.running or self.wants_new_trials:
                self.set_state("running")
            elif progress.best_trial:
                self.set_state("succeeded")
            else:
                self.set_state("failed", self._cause_of_failure())
        if (trials := log.take_changes()) or self._columns:
            # Storing the state raises the job's revision, which MLflow and other caches watch.
            is_news = row.state in ENDED or row.state != self._stored_state
            state = row.state if is_news or "spec" in self._columns else None
            columns = self._columns | {"progress": progress, "touched_at": time.time()}
            self._store.save_study(self._job, trials, state, columns)

    def set_state(self, state: JobState, error: str | None = None) -> None:
        if state != self.row.state:
            self.row.state, self._columns["error"] = state, error

    def set_spec(self, spec: StudySpec) -> None:
        if spec != self.spec:
            self.spec, self._columns["spec"] = spec, spec.model_dump(mode="json")
            self.row.progress.trials = planned_trials(spec.search, spec.parsed_space())
            self.study.max_trials = self.row.progress.trials or MAX_TRIALS

    def set_steps(self, steps: tuple[int, int]) -> None:
        """This moves the rungs, so the store forgets the losses at the old ones."""
        self.row.steps = self._columns["steps"] = steps

    def set_process_group(self, process_group: str) -> None:
        if process_group != self.row.engine:
            self._columns["engine"] = process_group

    @property
    def is_out_of_time(self) -> bool:
        return self.row.progress.seconds >= (self.spec.search.time or math.inf)

    @property
    def wants_new_trials(self) -> bool:
        progress = self.log.progress(None, 0)
        is_hopeless = (
            self.spec.search.trials is None
            and not progress.best_trial
            and progress.failed >= MAX_FAILURES_WITHOUT_SUCCESS
        )
        return self.study.has_new_trials and not (self.is_out_of_time or is_hopeless)

    def _build(self) -> None:
        spec, planned = self.spec, self.row.progress.trials
        sampler = make_sampler(
            spec.search.algorithm or "auto",
            spec.parsed_space(),
            spec.search.seed,
            n_objectives=len(spec.objectives),
            warm_start=self._store.warm_start(self._job),
            n_trials=planned,
        )
        self.log = StudyTrialLog(self._store, self._job, spec)
        competes = self.log.competes if len(spec.objectives) > 1 else None
        stopper = EarlyStopper(spec.scheduler, spec.search.seed, competes)
        self.study = Study(sampler, stopper, self.log, planned or MAX_TRIALS)

    def _seconds_worked_since(self, then: float) -> float:
        now = time.time()
        if now - then > MAX_COUNTED_GAP_SECONDS:
            ends = (held_until(trial, self._settings) for trial in self.log.running.values())
            now = min(now, max(ends, default=then))
        return max(0.0, now - then)

    def _cause_of_failure(self) -> str:
        errors = [trial.error for trial in self.log.trials.values() if trial.error]
        if not errors:
            return "The search ended before any trial had given every objective."
        return f"All {len(errors)} trial(s) failed. The first: {errors[0]}"
