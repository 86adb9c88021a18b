"""`auto` for numbers and categories."""

from typing import Any

from ..distributions import Config
from .base import Strategy, decays, spanning
from .cost_model import Sizer
from .tabular_recipes import RECIPES

REFERENCE_UNITS = 64
# Each round is some of the first recipes, and the share of the search's time for each.
ROUNDS = ((len(RECIPES), 1 / 18), (4, 1 / 7))


class TableStrategy(Strategy):
    def entries(self) -> dict[str, Any]:
        configs: list[dict[str, Any]] = self.first()
        epochs = sorted(config["epochs"] for config in configs)
        bins = max(config["bins"] for config in configs)
        return {
            "number_encoding": ["standard", "robust", *["piecewise_linear"] * (bins > 0)],
            **({"bins": {"log_int": [4, bins * 3 // 2]}} if bins else {}),
            "cuts": sorted({config["cuts"] for config in configs}),
            "input_gain_rate": [0, 1, 3, 6],
            "layers": [1, 2, 3, 4],
            "units": spanning(configs, "units"),
            "activation": ["relu", "silu", "gelu"],
            "dropout": [0, 0.05, 0.1, 0.2, 0.3],
            "learning_rate": {"log_uniform": [0.003, 0.05]},
            "weight_decay": decays(configs),
            "beta2": 0.95,
            "schedule": "cosine",
            "batch_size": self.sizer.batch_size,
            "epochs": spanning(configs, "epochs"),
            "patience": max(5, epochs[len(epochs) // 2] // 4),
        }

    def first(self) -> list[Config]:
        # Two useful trials are worth more than many that are not.
        least = min(self.reference_seconds(self.folds), self.seconds / 2)
        return [
            recipe.sized(self.sizer, max(least, share * self.seconds))
            for count, share in ROUNDS
            for recipe in RECIPES[:count]
        ]

    def reference_seconds(self, folds: int) -> float:
        sizer = Sizer(self.profile, folds)
        recipe = RECIPES[0].narrowed(sizer, self.seconds)
        return sizer.least_seconds(recipe.inputs(self.profile), recipe.layers, REFERENCE_UNITS)
