"""What the rest of Foldwise knows about a family of models.

Ensembles, estimates and exports see only a learner's predictions and its artifacts: named arrays
that nothing but the learner reads.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from ..data.npz import Arrays
from ..data.schema import Schema
from ..data.types import Floats, Inputs
from ..evaluation.problem import Problem
from ..evaluation.splits import Splits
from ..evaluation.trial_result import TrialResult
from ..hyperparameter import Config, Hyperparameter


class TrialError(Exception):
    """A failure of one trial, whose message says all that its user needs."""


@dataclass(frozen=True)
class Epoch:
    """Means over the folds. A fold model that has stopped early counts with its last values."""

    number: int
    train_loss: float
    validation_loss: float
    validation: float  # in the job's metric
    best_validation: float


class Fit(Protocol):
    """One configuration being trained on all folds."""

    timed_out: bool

    @property
    def is_over(self) -> bool: ...

    @property
    def seconds_to_score(self) -> float:
        """How long `result` would take now."""

    def run(self) -> Iterator[Epoch | None]:
        """Train, yielding each epoch, and None often enough for a trial to be stopped quickly."""

    def result(self) -> TrialResult: ...

    def checkpoint(self) -> bytes: ...


# Takes a configuration, a deadline, a trial's artifacts if this is its refit, and any checkpoint.
StartFit = Callable[[Config, float, Arrays | None, bytes | None], Fit]


class Predictor(Protocol):
    def predict(self, inputs: Inputs) -> Floats:
        """(rows, classes) probabilities, or (rows, targets) numbers."""


class Learner(Hashable, Protocol):
    models: tuple[str, ...]  # the values of `space.model` that it trains
    hyperparameters: Mapping[str, tuple[Hyperparameter, ...]]  # by their heading in the manual
    requirements: tuple[str, ...]  # the packages that `load` needs, beside NumPy and Polars

    def rung_epochs(self, config: Config) -> list[int]:
        """The epochs after which a scheduler may stop the trial, in ascending order."""

    def prepare(self, problem: Problem, threads: int) -> StartFit:
        """Called once for a job in each worker, so that its trials can share encoded data."""

    def finalize(self, splits: Splits, config: Config, artifacts: Arrays) -> tuple[Config, Arrays]:
        """What a saved model keeps of a chosen trial."""

    def load(
        self, schema: Schema, config: Config, artifacts: Arrays, code: Mapping[str, bytes]
    ) -> Predictor:
        """From what `finalize` returned. `code` holds custom models' archives, by name."""
