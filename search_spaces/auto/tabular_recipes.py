"""Configurations that did well together on many tables, apart from their size."""

from dataclasses import dataclass, replace

from ..distributions import Config
from .cost_model import DatasetProfile, Sizer

# Past these, a wide table's inputs cost more time than they are worth.
MAX_RAMPS, MIN_BINS = 1024, 4
SECONDS_TO_CUT_A_COLUMN, SHARE_FOR_CUTTING = 5e-4, 0.5


@dataclass(frozen=True)
class Recipe:
    scaling: str
    bins: int
    cuts: int
    layers: int
    activation: str
    learning_rate: float
    total_decay: float  # the weight decay of all the steps together
    dropout: float
    input_gain_rate: float

    def inputs(self, profile: DatasetProfile) -> int:
        """A guess: few columns have values for every bin, or a use for every cut."""
        return round(profile.numbers * (1 + 0.8 * self.bins + 0.3 * self.cuts)) + profile.levels

    def narrowed(self, sizer: Sizer, seconds: float) -> "Recipe":
        numbers = max(1, sizer.profile.numbers)
        bins = min(self.bins, MAX_RAMPS // numbers)
        can_cut = numbers * sizer.folds * SECONDS_TO_CUT_A_COLUMN <= SHARE_FOR_CUTTING * seconds
        return replace(self, bins=bins * (bins >= MIN_BINS), cuts=self.cuts * can_cut)

    def sized(self, sizer: Sizer, seconds: float) -> Config:
        recipe = self.narrowed(sizer, seconds)
        units, epochs = sizer.fit(recipe.inputs(sizer.profile), self.layers, seconds)
        return {
            "number_encoding": "piecewise_linear" if recipe.bins else self.scaling,
            "bins": recipe.bins,
            "cuts": recipe.cuts,
            "layers": self.layers,
            "units": units,
            "activation": self.activation,
            "learning_rate": self.learning_rate,
            "weight_decay": sizer.decay_a_step(self.total_decay, epochs),
            "dropout": self.dropout,
            "input_gain_rate": self.input_gain_rate,
            "epochs": epochs,
        }


# Each does well where those before it do not, so that any first few make a good ensemble.
RECIPES = (
    Recipe("robust", 10, 16, 3, "silu", 0.02, 2, 0.0, 3.0),  # seldom far from the best
    Recipe("robust", 0, 16, 3, "silu", 0.03, 2, 0.0, 0.0),  # smooth, with many interactions
    Recipe("robust", 32, 32, 3, "relu", 0.01, 2, 0.05, 0.0),  # fine detail
    Recipe("robust", 8, 16, 3, "silu", 0.02, 24, 0.1, 3.0),  # few columns matter
    Recipe("standard", 0, 0, 2, "silu", 0.02, 2, 0.0, 0.0),  # clean measurements
    Recipe("robust", 8, 16, 1, "relu", 0.02, 12, 0.3, 6.0),  # noisy, and nearly additive
    Recipe("robust", 32, 32, 2, "silu", 0.02, 10, 0.0, 3.0),  # detail in few columns
    Recipe("robust", 12, 0, 3, "gelu", 0.02, 8, 0.05, 1.0),  # smooth, and in need of restraint
)
