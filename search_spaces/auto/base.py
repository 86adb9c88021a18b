"""What `auto` decides for each kind of data: the space, the first trials and the folds."""

import itertools
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from foldwise.trainers.evaluation.splits import MIN_ROWS_FOR_HOLDOUT

from ..distributions import Config
from .cost_model import MAX_DECAY_PER_STEP, CostModel, DatasetProfile

# Trials are sized for this if the job has no time limit.
DEFAULT_CORE_SECONDS = 120
# Baselines, the runner and the refit take the rest.
SEARCH_FRACTION = 0.55
MEDIUM_ROWS = 10_000


class Strategy(ABC):
    def __init__(self, profile: DatasetProfile) -> None:
        self.profile = profile
        self.seconds = SEARCH_FRACTION * (profile.core_seconds or DEFAULT_CORE_SECONDS)

    @abstractmethod
    def entries(self) -> dict[str, Any]:
        """Return the search space, as a job would write it."""

    @abstractmethod
    def initial_configs(self) -> list[Config]:
        """Return the configurations to try before any search, cheapest first."""

    @abstractmethod
    def min_trial_seconds(self, folds: int) -> float:
        """Return the time of the shortest useful trial."""

    @cached_property
    def folds(self) -> int:
        """More folds give each model more rows, and fewer give it more steps."""
        if self.profile.folds:
            return self.profile.folds
        if self.profile.rows < MEDIUM_ROWS:
            wanted = 3 if self.profile.rows < MIN_ROWS_FOR_HOLDOUT else 20
            return 10 if self.affordable_trials(10) >= wanted else 5
        return 5 if self.affordable_trials(5) >= 8 else 3

    @property
    def batch_size(self) -> int:
        rows = self.profile.rows
        return 64 if rows < 2_000 else 128 if rows < 10_000 else 256 if rows < 200_000 else 512

    def cost(self, folds: int) -> CostModel:
        train_rows = self.profile.rows * max(1, folds - 2) / folds
        return CostModel(self.profile, folds, train_rows, self.batch_size)

    def affordable_trials(self, folds: int) -> float:
        return self.seconds / self.min_trial_seconds(folds)


def alternate(*lists: list[Config]) -> list[Config]:
    return [config for turn in itertools.zip_longest(*lists) for config in turn if config]


def decay_range(configs: list[Config]) -> dict[str, list[float]]:
    values: list[Any] = [config["weight_decay"] for config in configs]
    return {"log_uniform": [min(values) / 4, MAX_DECAY_PER_STEP]}


def int_range(configs: list[Config], name: str) -> dict[str, list[int]]:
    """Return a range from a little under the lowest of their values to the highest."""
    values: list[Any] = [config[name] for config in configs if name in config]
    return {"log_int": [max(1, min(values) * 3 // 4), max(values)]}
