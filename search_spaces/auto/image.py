"""`auto` for images: three short trials, which also show what a flip does, then long ones."""

from functools import cached_property
from typing import Any

from ..distributions import Config
from .base import Strategy, decays, spanning
from .cost_model import Sizer, cnn_size

# Depth and channels, from the cheapest.
SHAPES = ((3, 16), (4, 16), (4, 24), (5, 24), (5, 32), (6, 48), (8, 64))
UNITS, BATCH_SIZE = 128, 64
SECONDS_PER_CALL, SECONDS_PER_PIXEL, SECONDS_PER_MULTIPLICATION = 7e-4, 4e-8, 3e-11
# A larger network is the better one only if it gets this many epochs, or steps.
ENOUGH_EPOCHS, ENOUGH_STEPS, MAX_EPOCHS = 12, 700, 150
SHORT_SHARE, LONG_SHARE = 0.05, 0.36
TOTAL_DECAY = 1.5
AUGMENTATIONS = {
    "flip": [0, 0.5],
    "rotate": [0, 10, 15, 30],
    "crop": [0, 0.1, 0.15, 0.25],
    "brightness": [0, 0.1, 0.2, 0.4],
    "recolor": [0, 0.2, 0.4],
}
GENTLE: Config = {"rotate": 10, "crop": 0.1, "brightness": 0.1, "recolor": 0}
STRONG: Config = {"rotate": 15, "crop": 0.15, "brightness": 0.2, "recolor": 0.2}
NONE: Config = dict.fromkeys(GENTLE, 0)


class ImageStrategy(Strategy):
    def entries(self) -> dict[str, Any]:
        configs: list[dict[str, Any]] = self.first()
        is_plain = self.profile.models == ("mlp",)
        return AUGMENTATIONS | {
            "model": "cnn",
            "depth": {"int": [2, max(config["depth"] for config in configs) + 1]},
            "channels": spanning(configs, "channels"),
            "layers": [1, 2, 3] if is_plain else 1,
            "units": {"log_int": [UNITS, 4 * UNITS]} if is_plain else UNITS,
            "activation": "relu",
            "dropout": [0, 0.1, 0.3],
            "learning_rate": {"log_uniform": [0.001, 0.02]},
            "weight_decay": decays(configs),
            "beta2": 0.99,
            "schedule": "cosine",
            "batch_size": BATCH_SIZE,
            "epochs": spanning(configs, "epochs"),
            "patience": None,
        }

    def first(self) -> list[Config]:
        short, long = self._sized(SHORT_SHARE, SHAPES[:1]), self._sized(LONG_SHARE, SHAPES)
        return [
            short | GENTLE | {"flip": 0},
            short | GENTLE | {"flip": 0.5},
            short | NONE | {"flip": 0},
            long | GENTLE,
            long | STRONG,
        ]

    def informed(self, config: Config, ranked: list[Config]) -> Config:
        return {"flip": helpful_flip(ranked)} | config

    def reference_seconds(self, folds: int) -> float:
        sizer = self._sizer(folds)
        return self._enough_epochs(sizer) * self._epoch_seconds(sizer, *SHAPES[0])

    @cached_property
    def folds(self) -> int:
        if self.profile.folds:
            return self.profile.folds
        return (
            10 if self.affordable_trials(10) >= 20 else 5 if self.affordable_trials(5) >= 3 else 3
        )

    def _sized(self, share: float, shapes: tuple[tuple[int, int], ...]) -> Config:
        sizer, seconds = self._sizer(self.folds), share * self.seconds
        epochs = {shape: seconds / self._epoch_seconds(sizer, *shape) for shape in shapes}
        enough = [shape for shape in shapes if epochs[shape] >= self._enough_epochs(sizer)]
        shape = enough[-1] if enough else shapes[0]
        count = max(1, round(min(MAX_EPOCHS, epochs[shape])))
        return {
            "model": "cnn",
            "depth": shape[0],
            "channels": shape[1],
            "dropout": 0,
            "learning_rate": 0.002 if self.profile.models == ("mlp",) else 0.006,
            "weight_decay": sizer.decay_a_step(TOTAL_DECAY, count),
            "epochs": count,
        }

    def _sizer(self, folds: int) -> Sizer:
        return Sizer(self.profile, folds, BATCH_SIZE)

    def _enough_epochs(self, sizer: Sizer) -> float:
        return min(MAX_EPOCHS, max(ENOUGH_EPOCHS, ENOUGH_STEPS / sizer.steps_an_epoch))

    def _epoch_seconds(self, sizer: Sizer, depth: int, channels: int) -> float:
        assert self.profile.image
        size = cnn_size(self.profile.image, depth, channels)
        work = size.multiplications + size.features * UNITS
        a_row = self.profile.pixels * SECONDS_PER_PIXEL + work * SECONDS_PER_MULTIPLICATION
        return (sizer.steps_an_epoch + 1) * sizer.folds * (SECONDS_PER_CALL + BATCH_SIZE * a_row)


def helpful_flip(ranked: list[Config]) -> float:
    """None, unless a trial with flips has beaten one that differed in nothing else."""
    for position, config in enumerate(ranked):
        if config.get("flip") and config | {"flip": 0} in ranked[position:]:
            return 0.5
    return 0
