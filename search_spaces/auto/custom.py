"""`auto` for a custom model, whose cost is unknown: short trials, then longer ones."""

from typing import Any

from ..distributions import Config
from .base import Strategy, int_range
from .image import AUGMENTATIONS, GENTLE

USEFUL_STEPS, MAX_EPOCHS = 1_600, 150
# Of the search's time, for each trial.
SHORT_FRACTION, LONG_FRACTION = 1 / 24, 1 / 7


class CustomModelStrategy(Strategy):
    def entries(self) -> dict[str, Any]:
        models = self.profile.custom_models.values()
        declared = {s.name: s.search for m in models for s in m.settings if s.search is not None}
        return {
            **(AUGMENTATIONS if self.profile.image else {}),
            **({"number_encoding": ["standard", "robust"]} if self.profile.numbers else {}),
            "learning_rate": {"log_uniform": [0.0003, 0.03]},
            "weight_decay": {"log_uniform": [0.00001, 0.01]},
            "beta2": 0.99,
            "schedule": "cosine",
            "batch_size": self.batch_size,
            "epochs": int_range(self.initial_configs(), "epochs"),
            "patience": 20,
            **declared,
        }

    def initial_configs(self) -> list[Config]:
        configs = []
        for fraction in (SHORT_FRACTION, LONG_FRACTION):
            for name, model in self.profile.custom_models.items():
                epochs = fraction * self.seconds / self.cost(self.folds).custom_seconds()
                config: Config = {
                    **GENTLE,
                    **{each.name: each.default for each in model.settings},
                    "model": name,
                    "number_encoding": "robust",
                    "learning_rate": 0.003,
                    "weight_decay": 0.001,
                    "epochs": max(1, round(min(MAX_EPOCHS, epochs))),
                }
                configs += [config, config | {"learning_rate": 0.01}]
                if self.profile.image and fraction == SHORT_FRACTION:
                    configs.insert(-1, config | {"flip": 0.5})
        return configs

    def min_trial_seconds(self, folds: int) -> float:
        cost = self.cost(folds)
        return USEFUL_STEPS / cost.steps_per_epoch * cost.custom_seconds()
