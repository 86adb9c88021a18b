"""`auto` for the linear model: penalties that suit the number of rows, with and without bins."""

from collections.abc import Mapping
from typing import Any

from foldwise.trainers.learners.linear.hyperparameters import DEFAULTS, MODEL
from foldwise.trainers.learners.network_hyperparameters import BINNED_ENCODINGS

from ..distributions import Config
from .base import Strategy
from .cost_model import DatasetProfile
from .tabular import MAX_RAMPS, MIN_BINS

# For one L-BFGS iteration, on one core.
SECONDS_PER_ITERATION, SECONDS_PER_WEIGHT = 1e-4, 8e-8
SECONDS_PER_OUTPUT, SECONDS_PER_INPUT, SECONDS_PER_PRODUCT = 2e-8, 4e-10, 5e-11
DENSE_INPUTS_PER_SPARSE = 5
TYPICAL_ITERATIONS = 100
BINS, CUTS = 12, 16

# The penalty on the summed loss (scikit-learn's 1 / C), l1_ratio, and whether numbers are binned.
RECIPES = ((10, 0, True), (2, 0, False), (1, 0, True), (0.1, 0, False), (30, 0, False))
LASSO_RECIPES = ((3, 1, True), (10, 1, False))
MIN_PENALTY, MAX_PENALTY = 0.01, 1_000


def linear_inputs(profile: DatasetProfile, config: Mapping[str, Any]) -> tuple[int, int]:
    """Return about how many dense inputs there are, and how many sparse ones."""
    bins = config["bins"] * (config["number_encoding"] in BINNED_ENCODINGS)
    dense = profile.numbers * (1 + 0.8 * bins + 0.3 * config["cuts"])
    dense += profile.embedded + profile.image_embedding
    return round(dense), profile.levels + profile.ngrams(config["ngrams"])


def fit_seconds(profile: DatasetProfile, rows: float, config: Mapping[str, Any]) -> float:
    """Return the time of one fold model, which trains on that many rows."""
    (dense, sparse), outputs = linear_inputs(profile, config), profile.outputs
    read = dense + DENSE_INPUTS_PER_SPARSE * (profile.categories + profile.characters)
    per_row = read * SECONDS_PER_INPUT + outputs * (SECONDS_PER_OUTPUT + read * SECONDS_PER_PRODUCT)
    weights = (dense + sparse) * outputs * (3 if config["l1_ratio"] else 1)
    iteration = SECONDS_PER_ITERATION + rows * per_row + weights * SECONDS_PER_WEIGHT
    return min(config["max_iter"], TYPICAL_ITERATIONS) * iteration


class LinearStrategy(Strategy):
    def entries(self) -> dict[str, Any]:
        bins = self._bins
        entries = {
            "alpha": {"log_uniform": [self._alpha(MIN_PENALTY), self._alpha(MAX_PENALTY)]},
            "l1_ratio": [0, 0.5, 1],
            "max_iter": 200,
            "number_encoding": ["standard", "robust", "piecewise_linear"] if bins else "robust",
            "bins": {"log_int": [MIN_BINS, 2 * bins]} if bins else DEFAULTS["bins"],
            "cuts": [0, CUTS] if bins else 0,
        }
        if self.profile.texts:
            entries["ngrams"] = [4096, DEFAULTS["ngrams"]]
        return {f"{MODEL}.{name}": entry for name, entry in entries.items()}

    def initial_configs(self) -> list[Config]:
        is_small = self.profile.wants_small_models
        recipes = (*LASSO_RECIPES[::-1], *RECIPES) if is_small else (*RECIPES, *LASSO_RECIPES)
        return [self._config(*recipe) for recipe in recipes]

    def min_trial_seconds(self, folds: int) -> float:
        rows = self.cost(folds).train_rows
        return folds * fit_seconds(self.profile, rows, self._config(*RECIPES[1]))

    @property
    def _bins(self) -> int:
        bins = self.profile.numbers and min(BINS, MAX_RAMPS // self.profile.numbers)
        return bins * (bins >= MIN_BINS)

    def _alpha(self, penalty: float) -> float:
        return float(f"{penalty / self.profile.rows:.2g}")

    def _config(self, penalty: float, l1_ratio: float, is_binned: bool) -> Config:
        is_binned = is_binned and bool(self._bins)
        return DEFAULTS | {
            "model": MODEL,
            "alpha": self._alpha(penalty),
            "l1_ratio": l1_ratio,
            "number_encoding": "piecewise_linear" if is_binned else "robust",
            "bins": self._bins,
            "cuts": CUTS * is_binned,
        }
