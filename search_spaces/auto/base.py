"""What `auto` has to decide, for one kind of data."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

from ..distributions import Config
from .cost_model import MAX_DECAY_PER_STEP, DatasetProfile, Sizer

# What a job with a number of trials, and no time, is sized for.
DEFAULT_CORE_SECONDS = 120
# Baselines, the runner and the last fit take the rest.
SEARCH_SHARE = 0.55
# Tables smaller than this have no holdout, and so no last fit.
SMALL_ROWS, MEDIUM_ROWS = 2_000, 10_000


class Strategy(ABC):
    def __init__(self, profile: DatasetProfile) -> None:
        self.profile = profile
        self.seconds = SEARCH_SHARE * (profile.core_seconds or DEFAULT_CORE_SECONDS)

    @abstractmethod
    def entries(self) -> dict[str, Any]:
        """The space."""

    @abstractmethod
    def first(self) -> list[Config]:
        """What to try before any search, cheapest first."""

    @abstractmethod
    def reference_seconds(self, folds: int) -> float:
        """The least that a useful trial takes."""

    def informed(self, config: Config, ranked: list[Config]) -> Config:
        """One of `first`, in the light of the trials that have ended, best first."""
        return config

    @cached_property
    def folds(self) -> int:
        """More folds give each member more rows, and fewer give it more steps."""
        if self.profile.folds:
            return self.profile.folds
        if self.profile.rows < MEDIUM_ROWS:
            wanted = 3 if self.profile.rows < SMALL_ROWS else 20
            return 10 if self.affordable_trials(10) >= wanted else 5
        return 5 if self.affordable_trials(5) >= 8 else 3

    @property
    def sizer(self) -> Sizer:
        return Sizer(self.profile, self.folds)

    def affordable_trials(self, folds: int) -> float:
        return self.seconds / self.reference_seconds(folds)


def decays(configs: list[Config]) -> dict[str, list[float]]:
    values: list[Any] = [config["weight_decay"] for config in configs]
    return {"log_uniform": [min(values) / 4, MAX_DECAY_PER_STEP]}


def spanning(configs: list[Config], name: str) -> dict[str, list[int]]:
    """An integer entry from a little under the least of their values to the most."""
    values: list[Any] = [config[name] for config in configs if name in config]
    return {"log_int": [max(1, min(values) * 3 // 4), max(values)]}
