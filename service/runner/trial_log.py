"""A job's trials and progress, kept in step with the store."""

import time
from collections.abc import Iterable
from dataclasses import asdict

from foldwise.search_spaces.distributions import Config
from foldwise.trainers.evaluation.trial_result import TrialResult

from ..schemas.responses import Progress, Scores, TrialState
from ..store.rows import StoredJob, StoredTrial
from ..store.store import Store

MAX_CURVE_POINTS = 1_000


class TrialLog:
    def __init__(self, store: Store, job: StoredJob, sign: int, began: float) -> None:
        self._store, self._job, self._sign = store, job.id, sign
        self._began = began - job.progress.seconds
        self._paused_at: float | None = None
        store.reopen_unscored_trials(job.id)
        self.trials = {trial.id: trial for trial in store.trials_without_curves(job.id)}
        interrupted = [trial.id for trial in self.in_state("running")]
        self.trials |= {trial.id: trial for trial in store.trials(job.id, interrupted)}
        self._progress = Progress(trials=job.progress.trials)
        for trial in self.trials.values():
            self._count(trial)

    @property
    def began(self) -> float:
        """When the job would have started, had its clock never stood still."""
        return self._began + (time.time() - self._paused_at if self._paused_at else 0)

    def set_paused(self, is_paused: bool) -> None:
        self._began, self._paused_at = self.began, time.time() if is_paused else None

    @property
    def progress(self) -> Progress:
        self._progress.seconds = round(time.time() - self.began, 3)
        return self._progress

    def losses(self, trial: StoredTrial) -> list[float] | None:
        return [self._sign * trial.validation.mean] if trial.validation else None

    def in_state(self, *states: TrialState) -> Iterable[StoredTrial]:
        return (trial for trial in self.trials.values() if trial.state in states)

    def open(self, config: Config) -> StoredTrial:
        trial = StoredTrial(
            id=len(self.trials) + 1, state="running", config=config, started_at=time.time()
        )
        self.trials[trial.id] = trial
        self._count(trial)
        self._store.save_trial(self._job, trial, self.progress, is_new=True)
        return trial

    def advance(self, trial: StoredTrial, epochs: list[dict[str, float]], seconds: float) -> None:
        trial.seconds += seconds
        if epochs:
            trial.epochs = int(epochs[-1]["number"])
            # After an interruption, the epochs since the checkpoint come again.
            while trial.curve and trial.curve[-1]["number"] >= epochs[0]["number"]:
                trial.curve.pop()
            trial.curve += epochs
            if len(trial.curve) > MAX_CURVE_POINTS:
                stride = -(-2 * trial.epochs // MAX_CURVE_POINTS)
                by_stretch = {point["number"] // stride: point for point in trial.curve}
                trial.curve = list(by_stretch.values())

    def save(self, trial: StoredTrial, with_curve: bool = True) -> None:
        self._store.save_trial(self._job, trial, self.progress, with_curve=with_curve)

    def save_progress(self) -> None:
        self._store.update_job(self._job, progress=self.progress)

    def close(
        self, trial: StoredTrial, state: TrialState, outcome: TrialResult | None, error: str | None
    ) -> None:
        trial.state, trial.error = state, error
        if outcome:
            trial.weights = outcome.weights
            trial.remaining_weights = outcome.remaining_weights
            trial.train, trial.validation, trial.test = (
                Scores(**asdict(scores))
                for scores in (outcome.train, outcome.validation, outcome.test)
            )
        self._progress.running -= 1
        self._count(trial)
        self.save(trial)
        trial.curve = []

    def _count(self, trial: StoredTrial) -> None:
        progress = self._progress
        setattr(progress, trial.state, getattr(progress, trial.state) + 1)
        if trial.validation is None:
            return
        # The earlier trial wins a tie, whichever finished first.
        rank = (self._sign * trial.validation.mean, trial.id)
        if progress.best is None or rank < (self._sign * progress.best, progress.best_trial):
            progress.best, progress.best_trial = trial.validation.mean, trial.id
