"""A study: a sampler, early stopping and a log of trials. It knows nothing of what is trained."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Generic, Literal, Protocol, TypeVar

from .distributions import Config
from .early_stopping import EarlyStopper
from .samplers.base import Sampler

TrialState = Literal["running", "completed", "stopped", "failed"]
# A search whose trials all fail would otherwise go on failing for its whole time.
MAX_FAILURES_WITHOUT_SUCCESS = 200


class Trial(Protocol):
    id: int
    state: TrialState
    config: Config
    rungs: list[float]  # its loss at each rung that it has reached


T = TypeVar("T", bound=Trial)


class TrialLog(Protocol[T]):
    """Where a study's trials are kept. Each change must be durable when its call returns."""

    @property
    def trials(self) -> Mapping[int, T]: ...

    def add(self, config: Config) -> T:
        """Record a new running trial."""

    def finish(self, trial: T, state: TrialState) -> None:
        """Record the end of a running trial, with the scores that the caller has put on it."""

    def losses(self, trial: T) -> Sequence[float] | None:
        """One value to minimise for each objective, or None if the trial has no score."""


class Study(Generic[T]):
    """Not thread-safe. A trial goes from running to completed, stopped or failed, once.

    It starts by replaying its log, so resuming and extending need nothing more. Trials that the
    log has as running were interrupted, and are the first that `ask` returns.
    """

    def __init__(
        self, sampler: Sampler, stopper: EarlyStopper, log: TrialLog[T], max_trials: int | None
    ) -> None:
        self._sampler, self._stopper, self._log = sampler, stopper, log
        self.max_trials, self._is_exhausted = max_trials, False
        self._rungs_seen: dict[int, int] = {}  # of every trial that the sampler knows
        self._told: set[int] = set()
        self.interrupted = deque(t for t in log.trials.values() if t.state == "running")
        for trial in log.trials.values():
            self.replay(trial)

    def replay(self, trial: T) -> None:
        """Catch up with a trial that an earlier run, or another process, has logged."""
        if trial.id not in self._rungs_seen:
            self._sampler.claim(trial.config)
        for loss in trial.rungs[self._rungs_seen.get(trial.id, 0) :]:
            self._stopper.should_continue(trial.id, loss)
        self._rungs_seen[trial.id] = len(trial.rungs)
        losses = self._log.losses(trial)
        if (losses or trial.state == "failed") and trial.id not in self._told:
            self._told.add(trial.id)
            self._sampler.tell(trial.config, losses, trial.state == "stopped")

    @property
    def has_new_trials(self) -> bool:
        """False once the number of trials is reached, or the space is found to be used up."""
        is_full = self.max_trials is not None and len(self._log.trials) >= self.max_trials
        return not (is_full or self._is_exhausted)

    def ask(self) -> T | None:
        if self.interrupted:
            return self.interrupted.popleft()
        if self.has_new_trials and (config := self._sampler.ask()) is not None:
            trial = self._log.add(config)
            self._rungs_seen[trial.id] = 0
            return trial
        self._is_exhausted |= self.has_new_trials
        return None

    def report(self, trial: T, rungs_reached: int, loss: float) -> bool:
        """Record `loss` for the rungs that are new to the trial. Returns whether it may go on."""
        should_continue = True
        while len(trial.rungs) < rungs_reached:
            trial.rungs.append(loss)
            should_continue = self._stopper.should_continue(trial.id, loss)
        self._rungs_seen[trial.id] = len(trial.rungs)
        return should_continue

    def tell(self, trial: T, state: TrialState) -> None:
        self._log.finish(trial, state)
        self.replay(trial)
