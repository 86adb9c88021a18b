"""`auto` for LightGBM: a few kinds of tree, with as many rounds as the time allows."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from foldwise.trainers.learners.boosting.hyperparameters import DEFAULTS, MODEL

from ..distributions import Config
from .base import Strategy, alternate, int_range
from .cost_model import DatasetProfile

# For one tree, on one core. A leaf searches every bin of every feature, and a row is added to a
# histogram of each feature.
SECONDS_PER_TREE, SECONDS_PER_LEAF_AND_FEATURE = 5e-5, 6e-7
SECONDS_PER_ROW, SECONDS_PER_ROW_AND_FEATURE = 5e-8, 5e-9
# An n-gram has two bins, and few rows have it.
NGRAMS_PER_FEATURE, CHARACTERS_PER_FEATURE = 12, 3
# Above this many features, coarser bins buy more rounds than they lose in detail.
WIDE_FEATURES, WIDE_MAX_BIN = 200, 63

USEFUL_ROUNDS, MIN_ROUNDS, MAX_ROUNDS = 60, 10, 1_000
# Over a trial's fold models, so that an ensemble of such trials predicts a row in under 10 ms.
MAX_TREES = 5_000
MIN_LEARNING_RATE, MAX_LEARNING_RATE = 0.02, 0.2
# Each stage is a number of recipes, and the fraction of the search's time for each.
STAGES = ((6, 1 / 10), (3, 1 / 5))


class TreeRecipe(NamedTuple):
    num_leaves: int
    min_data_in_leaf: int
    feature_fraction: float
    bagging_fraction: float
    lambda_l2: float
    extra_trees: bool
    max_cat_to_onehot: int
    total_rate: float  # the learning rate of all the rounds together


RECIPES = (
    TreeRecipe(31, 10, 0.6, 0.85, 1.0, False, 32, 20),  # close to LightGBM's defaults
    TreeRecipe(63, 3, 0.9, 1.0, 0.3, True, 4, 30),  # smooth, with many interactions
    TreeRecipe(6, 10, 0.5, 0.85, 1.0, False, 32, 50),  # nearly additive
    TreeRecipe(127, 5, 0.5, 0.7, 0.1, False, 4, 15),  # fine detail
    TreeRecipe(12, 5, 0.4, 1.0, 3.0, True, 4, 40),  # noisy
    TreeRecipe(16, 40, 0.25, 0.7, 10.0, False, 4, 25),  # many weak columns
)
# Leaves and rounds, for a job that trades its metric against size or latency.
SMALL_MODELS = ((4, 30), (8, 60), (2, 15))


def round_seconds(profile: DatasetProfile, rows: float, config: Mapping[str, Any]) -> float:
    """Return the time of one boosting round of one fold model, which trains on that many rows."""
    leaves = max(2, min(config["num_leaves"], rows / config["min_data_in_leaf"]))
    share, columns = config["feature_fraction"], profile.columns
    searched = columns * min(rows, config["max_bin"]) / 255
    searched += profile.ngrams(config["ngrams"]) / NGRAMS_PER_FEATURE
    summed = (columns + profile.characters / CHARACTERS_PER_FEATURE) * math.log2(leaves) / 5
    tree = SECONDS_PER_TREE + leaves * share * searched * SECONDS_PER_LEAF_AND_FEATURE
    tree += rows * (SECONDS_PER_ROW + share * summed * SECONDS_PER_ROW_AND_FEATURE)
    return profile.outputs * tree


class BoostingStrategy(Strategy):
    def entries(self) -> dict[str, Any]:
        configs = self.initial_configs()
        entries = {
            "num_iterations": int_range(configs, "num_iterations"),
            "early_stopping_round": 40,
            "learning_rate": {"log_uniform": [MIN_LEARNING_RATE, 1.5 * MAX_LEARNING_RATE]},
            "num_leaves": {"log_int": [2 if self.profile.wants_small_models else 4, 255]},
            "min_data_in_leaf": {"log_int": [2, max(3, min(200, self.profile.rows // 20))]},
            "feature_fraction": {"uniform": [0.2, 1]},
            "bagging_fraction": [0.5, 0.7, 0.85, 1],
            "lambda_l2": {"log_uniform": [0.01, 30]},
            "extra_trees": [False, True],
            "max_bin": self._max_bin,
        }
        if self.profile.categories:
            entries |= {
                "max_cat_to_onehot": [4, 32],
                "min_data_per_group": self._min_data_per_group,
                "cat_smooth": [3, 10, 50],
            }
        if self.profile.texts:
            entries["ngrams"] = [256, DEFAULTS["ngrams"], 8192]
        return {f"{MODEL}.{name}": entry for name, entry in entries.items()}

    def initial_configs(self) -> list[Config]:
        # Two useful trials are worth more than many that are too short.
        shortest = min(self.min_trial_seconds(self.folds), self.seconds / 2)
        configs = [
            self._sized(recipe, max(shortest, fraction * self.seconds))
            for count, fraction in STAGES
            for recipe in RECIPES[:count]
        ]
        if not self.profile.wants_small_models:
            return configs
        small = [
            configs[0] | {"num_leaves": leaves, "num_iterations": rounds, "learning_rate": 0.3}
            for leaves, rounds in SMALL_MODELS
        ]
        return alternate(configs, small)

    def min_trial_seconds(self, folds: int) -> float:
        return USEFUL_ROUNDS * self._round_seconds(self._shape(RECIPES[0]), folds)

    @property
    def _max_bin(self) -> Any:
        return WIDE_MAX_BIN if self.profile.columns > WIDE_FEATURES else DEFAULTS["max_bin"]

    @property
    def _min_data_per_group(self) -> int:
        """LightGBM's 100 rows would rule out most splits of a small table."""
        return max(2, min(100, self.profile.rows // 100))

    def _shape(self, recipe: TreeRecipe) -> Config:
        config: Config = DEFAULTS | recipe._asdict()
        del config["total_rate"]
        # A leaf of 40 rows is too coarse for a table of 200, or for a rare word.
        most = 5 if self.profile.texts else max(2, self.profile.rows // 50)
        return config | {
            "model": MODEL,
            "min_data_in_leaf": min(recipe.min_data_in_leaf, most),
            "max_bin": self._max_bin,
        }

    def _sized(self, recipe: TreeRecipe, seconds: float) -> Config:
        config = self._shape(recipe)
        most = min(MAX_ROUNDS, max(USEFUL_ROUNDS, MAX_TREES // (self.folds * self.profile.outputs)))
        rounds = max(
            MIN_ROUNDS, min(most, round(seconds / self._round_seconds(config, self.folds)))
        )
        rate = min(MAX_LEARNING_RATE, max(MIN_LEARNING_RATE, recipe.total_rate / rounds))
        return config | {"num_iterations": rounds, "learning_rate": float(f"{rate:.2g}")}

    def _round_seconds(self, config: Config, folds: int) -> float:
        return folds * round_seconds(self.profile, self.cost(folds).train_rows, config)
