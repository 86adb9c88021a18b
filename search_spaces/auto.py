"""The `auto` preset: the best use that we know of a table and a time."""

from dataclasses import dataclass
from typing import Any

from .distributions import Choice, Config, Distribution, Value
from .recipes import MOST_DECAY_A_STEP, RECIPES
from .sizing import Situation, Sizer
from .space import Space

__all__ = ["LastFit", "Situation", "auto_entries", "auto_first", "auto_folds", "auto_last_fit"]

# What a job with a number of trials, and no time, is sized for.
USUAL_CORE_SECONDS = 120
# Baselines, the runner and the last fit take the rest.
SEARCH_SHARE = 0.55
# Tables smaller than this have no holdout, and so no last fit.
SMALL_ROWS, MEDIUM_ROWS = 2_000, 10_000
REFERENCE_UNITS = 64
# Each round is some of the first recipes, and the share of the search's time for each.
ROUNDS = ((len(RECIPES), 1 / 18), (4, 1 / 7))


@dataclass(frozen=True)
class LastFit:
    share: float  # of the job's time
    turns: int  # how many trials each slot refits, one after another


def auto_folds(situation: Situation) -> int:
    """More folds give each member more rows, and fewer give it more steps."""
    if situation.rows < MEDIUM_ROWS:
        wanted = 3 if situation.rows < SMALL_ROWS else 20
        return 10 if _affordable_trials(situation, 10) >= wanted else 5
    return 5 if _affordable_trials(situation, 5) >= 8 else 3


def auto_last_fit(situation: Situation) -> LastFit:
    """With few folds or little time, the last fit is the better part of the training."""
    is_short = _affordable_trials(situation, _sizer(situation).folds) < 12
    return LastFit(0.4, 1) if is_short else LastFit(0.35, 3)


def auto_entries(situation: Situation) -> dict[str, Any]:
    configs: list[dict[str, Any]] = _first_configs(situation)
    units, epochs = ([config[name] for config in configs] for name in ("units", "epochs"))
    bins = max(config["bins"] for config in configs)
    return {
        "number_encoding": ["standard", "robust", *["piecewise_linear"] * (bins > 0)],
        **({"bins": {"log_int": [4, bins * 3 // 2]}} if bins else {}),
        "cuts": sorted({config["cuts"] for config in configs}),
        "input_gain_rate": [0, 1, 3, 6],
        "layers": [1, 2, 3, 4],
        "units": {"log_int": [min(units) * 3 // 4, max(units)]},
        "activation": ["relu", "silu", "gelu"],
        "dropout": [0, 0.05, 0.1, 0.2, 0.3],
        "learning_rate": {"log_uniform": [0.003, 0.05]},
        "weight_decay": {
            "log_uniform": [min(c["weight_decay"] for c in configs) / 4, MOST_DECAY_A_STEP]
        },
        "beta2": 0.95,
        "schedule": "cosine",
        "batch_size": _sizer(situation).batch_size,
        "epochs": {"log_int": [max(1, min(epochs) * 3 // 4), max(epochs)]},
        "patience": max(5, sorted(epochs)[len(epochs) // 2] // 4),
    }


def auto_first(situation: Situation, space: Space) -> list[Config]:
    """Configurations worth trying before any search, cheapest first, as near as `space` allows."""
    configs = (_nearest_config(wanted, space) for wanted in _first_configs(situation))
    return list({frozenset(config.items()): config for config in configs}.values())


def _first_configs(situation: Situation) -> list[Config]:
    sizer, seconds = _sizer(situation), _search_seconds(situation)
    # Two useful trials are worth more than many that are not.
    least = min(_reference_seconds(situation, sizer.folds), seconds / 2)
    return [
        recipe.sized(sizer, max(least, share * seconds))
        for count, share in ROUNDS
        for recipe in RECIPES[:count]
    ]


def _nearest_config(wanted: Config, space: Space) -> Config:
    return space.build(lambda name, distribution: _nearest(wanted.get(name), distribution))


def _nearest(wanted: Value, distribution: Distribution) -> Value:
    if wanted is not None and distribution.position(wanted) is not None:
        return wanted
    if isinstance(wanted, int | float):
        if not isinstance(distribution, Choice):
            return distribution.low if wanted < distribution.low else distribution.high
        if numbers := [each for each in distribution.options if isinstance(each, int | float)]:
            return min(numbers, key=lambda number: abs(number - wanted))
    return distribution.at(0.5)


def _sizer(situation: Situation) -> Sizer:
    return Sizer(situation, situation.folds or auto_folds(situation))


def _search_seconds(situation: Situation) -> float:
    return SEARCH_SHARE * (situation.core_seconds or USUAL_CORE_SECONDS)


def _reference_seconds(situation: Situation, folds: int) -> float:
    """The least that a useful trial takes."""
    sizer = Sizer(situation, folds)
    recipe = RECIPES[0].narrowed(sizer, _search_seconds(situation))
    return sizer.least_seconds(recipe.inputs(situation), recipe.layers, REFERENCE_UNITS)


def _affordable_trials(situation: Situation, folds: int) -> float:
    return _search_seconds(situation) / _reference_seconds(situation, folds)
