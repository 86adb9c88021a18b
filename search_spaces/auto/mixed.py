"""`auto` for several model families: each has its own ranges, and they take turns at the start."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from foldwise.trainers.learners.registry import is_network

from ..distributions import Config
from .base import Strategy, alternate
from .cost_model import DatasetProfile


class MixedStrategy(Strategy):
    def __init__(
        self, profile: DatasetProfile, strategy_of: Callable[[DatasetProfile], Strategy]
    ) -> None:
        """`strategy_of` gives the strategy for a profile whose models are all of one family."""
        super().__init__(profile)
        self._strategy_of = strategy_of

    def entries(self) -> dict[str, Any]:
        each = [strategy.entries() for strategy in self._strategies(self.folds)]
        return {name: entry for entries in each for name, entry in entries.items()}

    def initial_configs(self) -> list[Config]:
        by_family: list[list[Config]] = []
        for strategy in self._strategies(self.folds):
            named: Config = {"model": strategy.profile.models[0]}
            by_family.append([named | config for config in strategy.initial_configs()])
        return alternate(*by_family)

    def min_trial_seconds(self, folds: int) -> float:
        return max(each.min_trial_seconds(folds) for each in self._strategies(folds))

    def _strategies(self, folds: int) -> list[Strategy]:
        models = dict.fromkeys(self.profile.models)
        networks = tuple(filter(is_network, models))
        others = [(model,) for model in models if model not in networks]
        families = [networks, *others] if networks else others
        profile = replace(self.profile, folds=folds)
        return [self._strategy_of(replace(profile, models=each)) for each in families]
