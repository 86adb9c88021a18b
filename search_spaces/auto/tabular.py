"""`auto` for numbers and categories."""

from dataclasses import dataclass, replace
from typing import Any

from ..distributions import Config
from .base import Strategy, alternate, decay_range, int_range
from .cost_model import (
    MAX_CACHED_INPUTS,
    SECONDS_PER_CUT_COLUMN,
    SECONDS_PER_ENCODED_INPUT,
    CostModel,
)

# Past these, a wide table's inputs cost more time than they are worth.
MAX_RAMPS, MIN_BINS = 1024, 4
MAX_CUTTING_FRACTION = 0.5  # of a trial's time
WIDTHS, REFERENCE_UNITS = (32, 48, 64, 96, 128, 192, 256, 384), 64
# A wider network needs more steps before it is the better one.
MIN_STEPS_PER_UNIT, MAX_STEPS_PER_UNIT = 8, 16
# Whatever the width, a training takes at least the shorter of these.
MIN_EPOCHS, MIN_STEPS = 10, 2_000
ENOUGH_EPOCHS, MAX_EPOCHS = 30, 250


@dataclass(frozen=True)
class Recipe:
    """Hyperparameters that did well on many tables, apart from the width and the epochs."""

    scaling: str
    bins: int
    cuts: int
    layers: int
    activation: str
    learning_rate: float
    total_decay: float  # the weight decay of all the steps together
    dropout: float
    input_gain_rate: float

    def affordable(self, cost: CostModel, seconds: float) -> "Recipe":
        """Return it without the bins and cuts that would take too long."""
        numbers = max(1, cost.profile.numbers)
        bins = min(self.bins, MAX_RAMPS // numbers)
        can_cut = numbers * cost.models * SECONDS_PER_CUT_COLUMN <= MAX_CUTTING_FRACTION * seconds
        return replace(self, bins=bins * (bins >= MIN_BINS), cuts=self.cuts * can_cut)

    def epoch_seconds(self, cost: CostModel, units: int) -> float:
        profile = cost.profile
        # A guess: few columns have values for every bin, or a use for every cut.
        inputs = round(profile.numbers * (1 + 0.8 * self.bins + 0.3 * self.cuts)) + profile.levels
        weights = units * (inputs + (self.layers - 1) * units + profile.outputs)
        is_cached = profile.rows * cost.models * inputs <= MAX_CACHED_INPUTS
        return cost.mlp_seconds(weights, 0 if is_cached else inputs * SECONDS_PER_ENCODED_INPUT)

    def min_seconds(self, cost: CostModel, units: int) -> float:
        """Return the time of the shortest training that justifies that width."""
        steps = max(MIN_STEPS_PER_UNIT * units, min(MIN_EPOCHS * cost.steps_per_epoch, MIN_STEPS))
        return min(steps / cost.steps_per_epoch, MAX_EPOCHS) * self.epoch_seconds(cost, units)

    def widest(self, cost: CostModel, seconds: float) -> int:
        """Return the most units that train well in that time."""
        max_units = max(64, 4 * cost.profile.rows**0.5)
        widths = [u for u in WIDTHS if u <= max_units and self.min_seconds(cost, u) <= seconds]
        # Fewer units than this cannot tell many classes apart, however long they train.
        return max(*widths, WIDTHS[0], min(128, 32 * (cost.profile.outputs // 8)))

    def sized(self, cost: CostModel, seconds: float, units: int | None = None) -> Config:
        """Return a configuration for that time: by default, the widest."""
        units = units or self.widest(cost, seconds)
        steps = MAX_STEPS_PER_UNIT * max(units, WIDTHS[0])
        enough = max(ENOUGH_EPOCHS, steps / cost.steps_per_epoch)
        epochs = max(1, round(min(seconds / self.epoch_seconds(cost, units), enough, MAX_EPOCHS)))
        return {
            "number_encoding": "piecewise_linear" if self.bins else self.scaling,
            "bins": self.bins,
            "cuts": self.cuts,
            "layers": self.layers,
            "units": units,
            "activation": self.activation,
            "learning_rate": self.learning_rate,
            "weight_decay": cost.decay_per_step(self.total_decay, epochs),
            "dropout": self.dropout,
            "input_gain_rate": self.input_gain_rate,
            "epochs": epochs,
        }


# Each does well where those before it do not, so that any first few make a good ensemble.
RECIPES = (
    # scaling, bins, cuts, layers, activation, learning_rate, total_decay, dropout, input_gain_rate
    Recipe("robust", 10, 16, 3, "silu", 0.02, 2, 0.0, 3.0),  # seldom far from the best
    Recipe("robust", 0, 16, 3, "silu", 0.03, 2, 0.0, 0.0),  # smooth, with many interactions
    Recipe("robust", 32, 32, 3, "relu", 0.01, 2, 0.05, 0.0),  # fine detail
    Recipe("robust", 8, 16, 3, "silu", 0.02, 24, 0.1, 3.0),  # few columns matter
    Recipe("standard", 0, 0, 2, "silu", 0.02, 2, 0.0, 0.0),  # clean measurements
    Recipe("robust", 8, 16, 1, "relu", 0.02, 12, 0.3, 6.0),  # noisy, and nearly additive
    Recipe("robust", 32, 32, 2, "silu", 0.02, 10, 0.0, 3.0),  # detail in few columns
    Recipe("robust", 12, 0, 3, "gelu", 0.02, 8, 0.05, 1.0),  # smooth, and needs regularising
)
# With their units, for a job that trades its metric against size or latency. Bins and cuts multiply
# the first layer's weights, so most of these do without.
SMALL_RECIPES = (
    (Recipe("robust", 0, 0, 1, "silu", 0.04, 1, 0.0, 0.0), 8),
    (Recipe("robust", 0, 0, 0, "silu", 0.04, 1, 0.0, 0.0), 2),  # linear
    (Recipe("robust", 0, 0, 2, "silu", 0.04, 1, 0.0, 0.0), 16),
    (Recipe("robust", 8, 16, 0, "silu", 0.02, 2, 0.0, 1.0), 2),  # additive
    (Recipe("robust", 0, 0, 1, "silu", 0.04, 1, 0.0, 0.0), 2),
    (Recipe("robust", 8, 16, 2, "silu", 0.02, 2, 0.0, 3.0), 8),
)
# Each round is a number of recipes, and the fraction of the search's time for each.
ROUNDS = ((len(RECIPES), 1 / 18), (4, 1 / 7))


class TableStrategy(Strategy):
    def entries(self) -> dict[str, Any]:
        configs: list[dict[str, Any]] = self.initial_configs()
        epochs = sorted(config["epochs"] for config in configs)
        bins = max(config["bins"] for config in configs)
        return {
            "number_encoding": ["standard", "robust", *["piecewise_linear"] * (bins > 0)],
            **({"bins": {"log_int": [4, bins * 3 // 2]}} if bins else {}),
            "cuts": sorted({config["cuts"] for config in configs}),
            "input_gain_rate": [0, 1, 3, 6],
            "layers": [*[0] * self.profile.wants_small_models, 1, 2, 3, 4],
            "units": int_range(configs, "units"),
            "activation": ["relu", "silu", "gelu"],
            "dropout": [0, 0.05, 0.1, 0.2, 0.3],
            "learning_rate": {"log_uniform": [0.003, 0.05]},
            "weight_decay": decay_range(configs),
            "beta2": 0.95,
            "schedule": "cosine",
            "batch_size": self.batch_size,
            "epochs": int_range(configs, "epochs"),
            "patience": max(5, epochs[len(epochs) // 2] // 4),
        }

    def initial_configs(self) -> list[Config]:
        # Two useful trials are worth more than many that are too short.
        shortest = min(self.min_trial_seconds(self.folds), self.seconds / 2)
        cost, configs = self.cost(self.folds), []
        for count, fraction in ROUNDS:
            seconds = max(shortest, fraction * self.seconds)
            configs += [r.affordable(cost, seconds).sized(cost, seconds) for r in RECIPES[:count]]
        if not self.profile.wants_small_models:
            return configs
        seconds = max(shortest, ROUNDS[0][1] * self.seconds)
        small = [r.affordable(cost, seconds).sized(cost, seconds, u) for r, u in SMALL_RECIPES]
        return alternate(configs, small)

    def min_trial_seconds(self, folds: int) -> float:
        cost = self.cost(folds)
        return RECIPES[0].affordable(cost, self.seconds).min_seconds(cost, REFERENCE_UNITS)
