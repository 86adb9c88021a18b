"""How large a network, and how long a training, some seconds buy on a table.

The speeds here are a guess. Where it is too hopeful, a trial's schedule follows the clock.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..custom_models import CustomModel

# One core of a recent server.
SECONDS_PER_STEP, SECONDS_PER_ROW, SECONDS_PER_ROW_AND_WEIGHT = 2.5e-4, 6e-7, 4.5e-11
# A table too large to keep encoded is encoded afresh in every epoch.
MAX_KEPT_INPUTS, SECONDS_TO_ENCODE_AN_INPUT = 2**27, 4e-9
WIDTHS = (32, 48, 64, 96, 128, 192, 256, 384)
# A wider network needs more steps before it is the better one.
STEPS_PER_UNIT = 8
MAX_DECAY_PER_STEP = 0.03
# Whatever the width, a training takes the shorter of these.
MIN_EPOCHS, MIN_STEPS = 10, 2_000
MAX_STEPS_PER_UNIT, ENOUGH_EPOCHS, MAX_EPOCHS = 16, 30, 250


@dataclass(frozen=True)
class DatasetProfile:
    rows: int
    numbers: int  # number features
    levels: int  # one-hot inputs of the category features
    outputs: int
    is_regression: bool
    core_seconds: float | None  # the job's time, multiplied by the slots
    folds: int | None = None  # if the user chose them
    image: tuple[int, int, int] | None = None  # height, width, channels
    texts: int = 0  # columns of free text
    characters: float = 0  # in a row, on average
    embedded: int = 0  # inputs from sentence embeddings
    models: tuple[str, ...] = ()  # if the user chose them
    custom_models: Mapping[str, CustomModel] = field(default_factory=dict)  # among those

    @property
    def pixels(self) -> int:
        return math.prod(self.image) if self.image else 0

    @property
    def inputs(self) -> int:
        """Roughly, with a text counted by its characters."""
        return self.numbers + self.levels + self.pixels + self.embedded + int(self.characters)


class CnnSize(NamedTuple):
    weights: int
    multiplications: int  # for one image
    activations: int
    features: int  # that the dense layers get


def cnn_size(image: tuple[int, int, int], depth: int, channels: int) -> CnnSize:
    """Of the convolutions, roughly: as if the image were square, and halved by the first few."""
    side, before = (image[0] * image[1]) ** 0.5, 3 * image[2]
    halvings = min(depth, max(1, math.ceil(math.log2(side / 4))))
    weights = multiplications = activations = 0.0
    for stage in range(halvings):
        side, after = math.ceil(side / 2), channels * 2 ** min(stage, 3)
        count = (depth + stage) // halvings
        own = 9 * after * (before + (count - 1) * after)
        weights, multiplications = weights + own, multiplications + own * side**2
        activations, before = activations + 2 * count * after * side**2, after
    features = before * min(side, 4) ** 2
    return CnnSize(int(weights), int(multiplications), int(activations), int(features))


@dataclass(frozen=True)
class Sizer:
    profile: DatasetProfile
    folds: int
    fixed_batch_size: int | None = None

    @property
    def batch_size(self) -> int:
        rows = self.profile.rows
        if self.fixed_batch_size:
            return self.fixed_batch_size
        return 64 if rows < 2_000 else 128 if rows < 10_000 else 256 if rows < 200_000 else 512

    @property
    def steps_an_epoch(self) -> int:
        return math.ceil(self.profile.rows * max(1, self.folds - 2) / self.folds / self.batch_size)

    def decay_a_step(self, total: float, epochs: int) -> float:
        return float(f"{min(MAX_DECAY_PER_STEP, total / (epochs * self.steps_an_epoch)):.2g}")

    def epoch_seconds(self, inputs: int, layers: int, units: int) -> float:
        weights = units * (inputs + (layers - 1) * units + self.profile.outputs)
        is_kept = self.profile.rows * self.folds * inputs <= MAX_KEPT_INPUTS
        return self.epoch_seconds_of(weights, 0 if is_kept else inputs * SECONDS_TO_ENCODE_AN_INPUT)

    def epoch_seconds_of(self, weights: float, seconds_to_encode_a_row: float) -> float:
        a_row = SECONDS_PER_ROW + weights * SECONDS_PER_ROW_AND_WEIGHT + seconds_to_encode_a_row
        a_step = SECONDS_PER_STEP + self.folds * self.batch_size * a_row
        # Validation costs about a step more.
        return (self.steps_an_epoch + 1) * a_step

    def least_seconds(self, inputs: int, layers: int, units: int) -> float:
        """Of a training long enough to justify that width."""
        steps = max(STEPS_PER_UNIT * units, min(MIN_EPOCHS * self.steps_an_epoch, MIN_STEPS))
        return min(steps / self.steps_an_epoch, MAX_EPOCHS) * self.epoch_seconds(
            inputs, layers, units
        )

    def fit(self, inputs: int, layers: int, seconds: float) -> tuple[int, int]:
        """Units and epochs."""
        widest = max(64, 4 * self.profile.rows**0.5)
        widths = [units for units in WIDTHS if units <= widest]
        affordable = (u for u in widths if self.least_seconds(inputs, layers, u) <= seconds)
        # Fewer units than this cannot tell many classes apart, however long they train.
        units = max(*affordable, widths[0], min(128, 32 * (self.profile.outputs // 8)))
        enough = max(ENOUGH_EPOCHS, MAX_STEPS_PER_UNIT * units / self.steps_an_epoch)
        epochs = min(seconds / self.epoch_seconds(inputs, layers, units), enough, MAX_EPOCHS)
        return units, max(1, round(epochs))
