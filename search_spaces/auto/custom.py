"""`auto` for a user's own model, of whose cost nothing is known: short trials, then longer ones."""

from typing import Any

from ..distributions import Config
from .base import Strategy, spanning
from .cost_model import Sizer
from .image import AUGMENTATIONS, GENTLE, helpful_flip

# As for a modest module. Where that is too hopeful, a trial's schedule follows the clock.
SECONDS_PER_CALL, SECONDS_PER_ROW, SECONDS_PER_PIXEL = 6e-4, 5e-6, 1.5e-7
USEFUL_STEPS, MAX_EPOCHS = 1_600, 150
SHORT_SHARE, LONG_SHARE = 1 / 24, 1 / 7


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
            "batch_size": self.sizer.batch_size,
            "epochs": spanning(self.first(), "epochs"),
            "patience": 20,
            **declared,
        }

    def first(self) -> list[Config]:
        configs = []
        for share in (SHORT_SHARE, LONG_SHARE):
            for name, model in self.profile.custom_models.items():
                epochs = share * self.seconds / self._epoch_seconds(self.sizer)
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
                if self.profile.image and share == SHORT_SHARE:
                    configs.insert(-1, config | {"flip": 0.5})
        return configs

    def informed(self, config: Config, ranked: list[Config]) -> Config:
        return {"flip": helpful_flip(ranked)} | config

    def reference_seconds(self, folds: int) -> float:
        sizer = Sizer(self.profile, folds)
        return USEFUL_STEPS / sizer.steps_an_epoch * self._epoch_seconds(sizer)

    def _epoch_seconds(self, sizer: Sizer) -> float:
        a_row = SECONDS_PER_ROW + self.profile.pixels * SECONDS_PER_PIXEL
        return (
            (sizer.steps_an_epoch + 1) * sizer.folds * (SECONDS_PER_CALL + sizer.batch_size * a_row)
        )
