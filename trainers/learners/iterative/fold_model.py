"""What a learner supplies for one fold, and what it is given."""

from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from ...data.npz import Arrays
from ...data.types import Floats
from ...hyperparameter import Config
from .fold_data import FoldData

# One fold model, as an array that `numpy.stack` can join with those of the other folds.
Parameters = NDArray[Any]


@dataclass(frozen=True)
class Schedule:
    steps: int
    patience: int | None  # steps with no better validation score, after which a fold model stops
    rungs: tuple[int, ...] = ()


class FoldModel(Protocol):
    """Outputs are class probabilities or standardised targets, for the fold's `scored` rows."""

    has_converged: bool

    def step(self, deadline: float) -> None:
        """Train a little. A step that is long should end early at the deadline."""

    def outputs(self) -> Floats:
        """Only after a step."""

    def outputs_of(self, parameters: Parameters) -> Floats:
        """Those of an earlier model of this fold, with the same features."""

    def mark_best(self) -> None: ...

    def state_dict(self) -> Arrays:
        """All that it needs to go on training, and to return `best_parameters`."""

    def best_parameters(self) -> Parameters:
        """As they were at the last `mark_best`."""

    @property
    def seconds_to_save(self) -> float:
        """About how long `best_parameters` takes."""


class FoldModelFactory(Protocol):
    """Makes the fold models of one job's trials, and caches what they can share."""

    def fit_features(self, config: Config, folds: tuple[FoldData, ...]) -> Arrays:
        """Fit on each fold's `fitted` rows. The first axis of each array is the fold."""

    def fold_models(
        self, config: Config, features: Arrays, folds: tuple[FoldData, ...], states: list[Arrays]
    ) -> list[FoldModel]:
        """Each state is a `state_dict`, or is empty for a new model."""

    def count_parameters(self, parameters: Parameters) -> tuple[int, int]:
        """All of them, and those that are not zero."""
