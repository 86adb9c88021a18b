"""A study: a sampler, early stopping and a log of trials. It knows nothing of what is trained."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Generic, Literal, Protocol, TypeVar

from .distributions import Config
from .early_stopping import EarlyStopper
from .samplers.base import Sampler

TrialState = Literal["running", "completed", "stopped", "failed"]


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
        self._max_trials, self._is_exhausted = max_trials, False
        self.interrupted = deque(t for t in log.trials.values() if t.state == "running")
        for trial in log.trials.values():
            sampler.claim(trial.config)
            for loss in trial.rungs:
                stopper.should_continue(trial.id, loss)
            if log.losses(trial) or trial.state == "failed":
                self._tell_sampler(trial)

    @property
    def has_new_trials(self) -> bool:
        """False once the number of trials is reached, or the space is found to be used up."""
        is_full = self._max_trials is not None and len(self._log.trials) >= self._max_trials
        return not (is_full or self._is_exhausted)

    def ask(self) -> T | None:
        if self.interrupted:
            return self.interrupted.popleft()
        if self.has_new_trials and (config := self._sampler.ask()) is not None:
            return self._log.add(config)
        self._is_exhausted = True
        return None

    def report(self, trial: T, rungs_reached: int, loss: float) -> bool:
        """Record `loss` for the rungs that are new to the trial. Returns whether it may go on."""
        should_continue = True
        while len(trial.rungs) < rungs_reached:
            trial.rungs.append(loss)
            should_continue = self._stopper.should_continue(trial.id, loss)
        return should_continue

    def tell(self, trial: T, state: TrialState) -> None:
        self._log.finish(trial, state)
        self._tell_sampler(trial)

    def _tell_sampler(self, trial: T) -> None:
        self._sampler.tell(trial.config, self._log.losses(trial), trial.state == "stopped")
