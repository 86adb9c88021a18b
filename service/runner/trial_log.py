"""The trials, progress and clock of a job on a dataset. Every change is written to the store."""

import time
from dataclasses import asdict

from foldwise.search_spaces.distributions import Config
from foldwise.search_spaces.study import TrialLog, TrialState
from foldwise.trainers.evaluation.selection import Costs
from foldwise.trainers.evaluation.trial_result import TrialResult

from ..schemas.responses import Progress, Scores
from ..store.rows import StoredJob, StoredTrial
from ..store.store import Store


class DatasetTrialLog(TrialLog[StoredTrial]):
    def __init__(self, store: Store, job: StoredJob, sign: int, started_at: float) -> None:
        self._store, self._job, self._sign = store, job.id, sign
        # The start, and when the clock was paused. One value, since two threads use it.
        self._clock: tuple[float, float | None] = started_at - job.progress.seconds, None
        self._objectives = tuple(job.spec.get("objectives") or ())
        if not job.progress.delivering:
            store.reopen_unscored_trials(job.id)
        self._trials = {trial.id: trial for trial in store.trials_without_curves(job.id)}
        interrupted = [trial.id for trial in self._trials.values() if trial.state == "running"]
        self._trials |= {trial.id: trial for trial in store.trials(job.id, interrupted)}
        self._progress = Progress(trials=job.progress.trials, delivering=job.progress.delivering)
        for trial in self._trials.values():
            self._count(trial)

    @property
    def trials(self) -> dict[int, StoredTrial]:
        return self._trials

    @property
    def started_at(self) -> float:
        """When the job would have started, had its clock never been paused."""
        started_at, paused_at = self._clock
        return started_at + (time.time() - paused_at if paused_at else 0)

    def set_paused(self, is_paused: bool) -> None:
        self._clock = self.started_at, time.time() if is_paused else None

    @property
    def progress(self) -> Progress:
        self._progress.seconds = round(time.time() - self.started_at, 3)
        return self._progress

    def losses(self, trial: StoredTrial) -> list[float] | None:
        return (
            [self._sign * trial.validation.mean, *self.costs(trial)] if trial.validation else None
        )

    def costs(self, trial: StoredTrial) -> Costs:
        return tuple(trial.values[name] for name in self._objectives[1:]) if trial.values else ()

    def add(self, config: Config) -> StoredTrial:
        trial = StoredTrial(
            id=len(self.trials) + 1, state="running", config=config, started_at=time.time()
        )
        self.trials[trial.id] = trial
        self._count(trial)
        self._store.save_trial(self._job, trial, self.progress, is_new=True)
        return trial

    def add_epochs(
        self, trial: StoredTrial, epochs: list[dict[str, float]], seconds: float
    ) -> None:
        trial.seconds += seconds
        trial.extend_curve(epochs)

    def save(self, trial: StoredTrial, with_curve: bool = True) -> None:
        self._store.save_trial(self._job, trial, self.progress, with_curve=with_curve)

    def save_progress(self) -> None:
        self._store.update_job(self._job, progress=self.progress)

    def set_scores(self, trial: StoredTrial, result: TrialResult, costs: Costs) -> None:
        if self._objectives:
            values = (result.validation.mean, *costs)
            trial.values = dict(zip(self._objectives, values, strict=True))
        trial.weights, trial.remaining_weights = result.weights, result.remaining_weights
        trial.train, trial.validation, trial.test = (
            Scores(**asdict(scores)) for scores in (result.train, result.validation, result.test)
        )

    def finish(self, trial: StoredTrial, state: TrialState) -> None:
        trial.state = state
        self._progress.running -= 1
        self._count(trial)
        self.save(trial)
        trial.curve = []

    def _count(self, trial: StoredTrial) -> None:
        progress = self._progress
        setattr(progress, trial.state, getattr(progress, trial.state) + 1)
        if trial.validation is None:
            return
        # The cheaper trial wins a tie, and then the earlier one, whichever finished first.
        best = self._trials[progress.best_trial or trial.id]
        if (self.losses(trial), trial.id) <= (self.losses(best), best.id):
            progress.best, progress.best_trial = trial.validation.mean, trial.id
