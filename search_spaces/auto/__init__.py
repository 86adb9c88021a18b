"""The `auto` preset: a space, first trials and folds that suit the data and the time limit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Any

from foldwise.trainers.learners.registry import is_network

from ..distributions import Choice, Config, Distribution, Value
from ..samplers.base import EarlierTrial, InitialConfig
from ..space import Space
from .base import Strategy
from .boosting import BoostingStrategy
from .cost_model import DatasetProfile as DatasetProfile
from .custom import CustomModelStrategy
from .embedded_image import EmbeddedImageStrategy
from .image import ImageStrategy
from .linear import LinearStrategy
from .mixed import MixedStrategy
from .tabular import TableStrategy
from .text import TextStrategy

# The first trials differ on purpose and are all wanted for the ensemble, so none is stopped early.
PROTECTED_TRIALS = 8
EARLIER_TRIALS = 2
_STRATEGY_OF_MODEL: dict[str, type[Strategy]] = {
    "lightgbm": BoostingStrategy,
    "linear": LinearStrategy,
}


@dataclass(frozen=True)
class RefitBudget:
    share: float  # of the job's time
    per_slot: int  # how many trials each slot refits, one after another


def auto_folds(profile: DatasetProfile) -> int:
    return _strategy(profile).folds


def auto_refit(profile: DatasetProfile) -> RefitBudget:
    """With few folds or little time, the refit does much of the training."""
    strategy = _strategy(profile)
    is_short = strategy.affordable_trials(strategy.folds) < 12
    return RefitBudget(0.4, 1) if is_short else RefitBudget(0.35, 3)


def auto_entries(profile: DatasetProfile) -> dict[str, Any]:
    return _strategy(profile).entries()


def auto_initial_configs(
    profile: DatasetProfile, space: Space, earlier: Sequence[EarlierTrial] = ()
) -> list[InitialConfig]:
    """Return configurations to try before any search, cheapest first, moved into `space`.

    The best of a warm start's trials lead, since a short job may never get past this list.
    """

    def initial_config(wanted: Config, ranked: list[Config]) -> Config:
        wanted = space.by_entry({"flip": _best_flip(ranked)} | wanted)
        return space.build(lambda name, distribution: _nearest(wanted.get(name), distribution))

    scored = [(losses[0], config) for config, losses in earlier if losses and isfinite(losses[0])]
    best = [config for _, config in sorted(scored, key=lambda pair: pair[0])[:EARLIER_TRIALS]]
    configs = [*best, *_strategy(profile).initial_configs()]
    return [partial(initial_config, wanted) for wanted in configs]


def _strategy(profile: DatasetProfile) -> Strategy:
    if not all(map(is_network, profile.models)):
        if len(set(profile.models)) > 1:
            return MixedStrategy(profile, _strategy)
        return _STRATEGY_OF_MODEL[profile.models[0]](profile)
    if profile.custom_models:
        return CustomModelStrategy(profile)
    if profile.image_embedding:
        return EmbeddedImageStrategy(profile)
    if profile.image:
        return ImageStrategy(profile)
    return TextStrategy(profile) if profile.texts else TableStrategy(profile)


def _best_flip(ranked: list[Config]) -> float:
    """Flip images only if a trial with flips has beaten one that differed in nothing else."""
    for position, config in enumerate(ranked):
        if config.get("flip") and config | {"flip": 0} in ranked[position:]:
            return 0.5
    return 0


def _nearest(wanted: Value, distribution: Distribution) -> Value:
    if wanted is not None and distribution.position(wanted) is not None:
        return wanted
    if isinstance(wanted, int | float):
        if not isinstance(distribution, Choice):
            return distribution.low if wanted < distribution.low else distribution.high
        if numbers := [each for each in distribution.options if isinstance(each, int | float)]:
            return min(numbers, key=lambda number: abs(number - wanted))
    return distribution.at(0.5)
