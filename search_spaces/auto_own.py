"""`auto` for a user's own model, of whose cost nothing is known: short trials, then longer ones."""

from typing import Any

from .auto_images import AUGMENTATIONS, GENTLE, helpful_flip
from .distributions import Config
from .sizing import Sizer
from .strategy import Strategy, spanning

# As for a modest module. Where that is too hopeful, a trial's schedule follows the clock.
SECONDS_A_CALL, SECONDS_A_ROW, SECONDS_A_PIXEL = 6e-4, 5e-6, 1.5e-7
USEFUL_STEPS, MOST_EPOCHS = 1_600, 150
SHORT_SHARE, LONG_SHARE = 1 / 24, 1 / 7


class OwnStrategy(Strategy):
    def entries(self) -> dict[str, Any]:
        models = self.situation.own_models.values()
        declared = {s.name: s.search for m in models for s in m.settings if s.search is not None}
        return {
            **(AUGMENTATIONS if self.situation.image else {}),
            **({"number_encoding": ["standard", "robust"]} if self.situation.numbers else {}),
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
            for name, model in self.situation.own_models.items():
                epochs = share * self.seconds / self._epoch_seconds(self.sizer)
                config: Config = {
                    **GENTLE,
                    **{each.name: each.default for each in model.settings},
                    "model": name,
                    "number_encoding": "robust",
                    "learning_rate": 0.003,
                    "weight_decay": 0.001,
                    "epochs": max(1, round(min(MOST_EPOCHS, epochs))),
                }
                configs += [config, config | {"learning_rate": 0.01}]
                if self.situation.image and share == SHORT_SHARE:
                    configs.insert(-1, config | {"flip": 0.5})
        return configs

    def informed(self, config: Config, ranked: list[Config]) -> Config:
        return {"flip": helpful_flip(ranked)} | config

    def reference_seconds(self, folds: int) -> float:
        sizer = Sizer(self.situation, folds)
        return USEFUL_STEPS / sizer.steps_an_epoch * self._epoch_seconds(sizer)

    def _epoch_seconds(self, sizer: Sizer) -> float:
        a_row = SECONDS_A_ROW + self.situation.pixels * SECONDS_A_PIXEL
        return (
            (sizer.steps_an_epoch + 1) * sizer.folds * (SECONDS_A_CALL + sizer.batch_size * a_row)
        )
