"""The `auto` preset: the best use that we know of some data and a time."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from .auto_images import ImageStrategy
from .auto_own import OwnStrategy
from .auto_tables import TableStrategy
from .auto_text import TextStrategy
from .distributions import Choice, Config, Distribution, Value
from .searchers import Opening
from .sizing import Situation
from .space import Space
from .strategy import Strategy

__all__ = ["LastFit", "Situation", "auto_entries", "auto_first", "auto_folds", "auto_last_fit"]

# The first trials differ on purpose and are all wanted for the blend, so no scheduler stops them.
UNJUDGED_OPENINGS = 8


@dataclass(frozen=True)
class LastFit:
    share: float  # of the job's time
    turns: int  # how many trials each slot refits, one after another


def auto_folds(situation: Situation) -> int:
    return _strategy(situation).folds


def auto_last_fit(situation: Situation) -> LastFit:
    """With few folds or little time, the last fit is the better part of the training."""
    strategy = _strategy(situation)
    is_short = strategy.affordable_trials(strategy.folds) < 12
    return LastFit(0.4, 1) if is_short else LastFit(0.35, 3)


def auto_entries(situation: Situation) -> dict[str, Any]:
    return _strategy(situation).entries()


def auto_first(situation: Situation, space: Space) -> list[Opening]:
    """Configurations worth trying before any search, cheapest first, as near as `space` allows."""
    strategy = _strategy(situation)

    def opening(wanted: Config, ranked: list[Config]) -> Config:
        wanted = strategy.informed(wanted, ranked)
        return space.build(lambda name, distribution: _nearest(wanted.get(name), distribution))

    return [partial(opening, wanted) for wanted in strategy.first()]


def _strategy(situation: Situation) -> Strategy:
    if situation.own_models:
        return OwnStrategy(situation)
    if situation.image:
        return ImageStrategy(situation)
    return TextStrategy(situation) if situation.texts else TableStrategy(situation)


def _nearest(wanted: Value, distribution: Distribution) -> Value:
    if wanted is not None and distribution.position(wanted) is not None:
        return wanted
    if isinstance(wanted, int | float):
        if not isinstance(distribution, Choice):
            return distribution.low if wanted < distribution.low else distribution.high
        if numbers := [each for each in distribution.options if isinstance(each, int | float)]:
            return min(numbers, key=lambda number: abs(number - wanted))
    return distribution.at(0.5)
