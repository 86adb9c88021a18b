"""`auto` for images: three short trials, which also test flipping, then long ones."""

from functools import cached_property
from typing import Any

from ..distributions import Config
from .base import Strategy, alternate, decay_range, int_range
from .cost_model import CostModel, cnn_size

# Depth and channels, from the cheapest.
CNN_SIZES = ((3, 16), (4, 16), (4, 24), (5, 24), (5, 32), (6, 48), (8, 64))
UNITS = 128
# For a job that trades its metric against size or latency. Most weights are in the dense layer.
SMALL_NETWORKS: tuple[Config, ...] = (
    {"depth": 3, "channels": 8, "layers": 0},
    {"depth": 2, "channels": 4, "layers": 1, "units": 8},
)
# A larger network is the better one only if it gets this many epochs, or steps.
ENOUGH_EPOCHS, ENOUGH_STEPS, MAX_EPOCHS = 12, 700, 150
SHORT_FRACTION, LONG_FRACTION = 0.05, 0.36  # of the search's time, for each trial
TOTAL_DECAY = 1.5  # the weight decay of all the steps together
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
    batch_size = 64

    def entries(self) -> dict[str, Any]:
        configs: list[dict[str, Any]] = self.initial_configs()
        is_mlp = self.profile.models == ("mlp",)
        entries: dict[str, Any] = AUGMENTATIONS | {
            "model": "cnn",
            "depth": {"int": [2, max(config["depth"] for config in configs) + 1]},
            "channels": int_range(configs, "channels"),
            "layers": [1, 2, 3] if is_mlp else 1,
            "units": {"log_int": [UNITS, 4 * UNITS]} if is_mlp else UNITS,
            "activation": "relu",
            "dropout": [0, 0.1, 0.3],
            "learning_rate": {"log_uniform": [0.001, 0.02]},
            **self._training_entries(configs),
        }
        if self.profile.wants_small_models:
            entries["layers"] = [0, 1, 2, 3] if is_mlp else [0, 1]
            entries["units"] = {"log_int": [4, 4 * UNITS if is_mlp else UNITS]}
        return entries

    def _training_entries(self, configs: list[Config]) -> dict[str, Any]:
        return {
            "weight_decay": decay_range(configs),
            "beta2": 0.99,
            "schedule": "cosine",
            "batch_size": self.batch_size,
            "epochs": int_range(configs, "epochs"),
            "patience": None,
        }

    def initial_configs(self) -> list[Config]:
        short = self._sized(SHORT_FRACTION, CNN_SIZES[:1])
        long = self._sized(LONG_FRACTION, CNN_SIZES)
        small = [short | NONE | each for each in SMALL_NETWORKS]
        configs = [
            short | GENTLE | {"flip": 0},
            short | GENTLE | {"flip": 0.5},
            short | NONE | {"flip": 0},
            long | GENTLE,
            long | STRONG,
        ]
        if not self.profile.wants_small_models:
            return configs
        full_size = [config | {"layers": 1, "units": UNITS} for config in configs]
        return alternate(full_size, small)

    def min_trial_seconds(self, folds: int) -> float:
        cost = self.cost(folds)
        return self._enough_epochs(cost) * self._epoch_seconds(cost, *CNN_SIZES[0])

    @cached_property
    def folds(self) -> int:
        if self.profile.folds:
            return self.profile.folds
        if self.affordable_trials(10) >= 20:
            return 10
        return 5 if self.affordable_trials(5) >= 3 else 3

    def _sized(self, fraction: float, sizes: tuple[tuple[int, int], ...]) -> Config:
        cost, seconds = self.cost(self.folds), fraction * self.seconds
        epochs = {size: seconds / self._epoch_seconds(cost, *size) for size in sizes}
        enough = [size for size in sizes if epochs[size] >= self._enough_epochs(cost)]
        size = enough[-1] if enough else sizes[0]
        count = max(1, round(min(MAX_EPOCHS, epochs[size])))
        return {
            "model": "cnn",
            "depth": size[0],
            "channels": size[1],
            "dropout": 0,
            "learning_rate": 0.002 if self.profile.models == ("mlp",) else 0.006,
            "weight_decay": cost.decay_per_step(TOTAL_DECAY, count),
            "epochs": count,
        }

    def _enough_epochs(self, cost: CostModel) -> float:
        return min(MAX_EPOCHS, max(ENOUGH_EPOCHS, ENOUGH_STEPS / cost.steps_per_epoch))

    def _epoch_seconds(self, cost: CostModel, depth: int, channels: int) -> float:
        assert self.profile.image
        size = cnn_size(self.profile.image, depth, channels)
        return cost.cnn_seconds(size.multiplications + size.features * UNITS)
