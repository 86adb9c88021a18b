"""How long training takes. `auto` sizes its trials with this, and planning estimates a job's time.

The speeds are rough, for one core of a recent server. If they are too optimistic, a trial's
schedule is shortened to fit its deadline.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from foldwise.trainers.config import MAX_CACHED_BYTES

from ..custom_models import CustomModel

# The MLP takes one step for all its fold models.
SECONDS_PER_STEP, SECONDS_PER_ROW, SECONDS_PER_ROW_AND_WEIGHT = 2.5e-4, 6e-7, 4.5e-11
# Other networks take a step for each. Nothing is known of a custom model, so it counts as modest.
CNN_SECONDS_PER_STEP, CNN_SECONDS_PER_PIXEL, CNN_SECONDS_PER_MULTIPLICATION = 7e-4, 4e-8, 3e-11
CUSTOM_SECONDS_PER_STEP, CUSTOM_SECONDS_PER_ROW, CUSTOM_SECONDS_PER_PIXEL = 6e-4, 5e-6, 1.5e-7
# Encoding is paid for in every epoch, unless the inputs fit in the cache as bfloat16.
MAX_CACHED_INPUTS = MAX_CACHED_BYTES // 2
SECONDS_PER_ENCODED_INPUT, SECONDS_PER_CHARACTER, SECONDS_PER_NGRAM = 4e-9, 5e-8, 6e-10
SECONDS_PER_TRIAL, SECONDS_PER_CUT_COLUMN, SECONDS_PER_ABLATED_VALUE = 0.02, 5e-4, 2e-9
MAX_DECAY_PER_STEP = 0.03
# A small corpus has about one repeated n-gram for this many characters.
CHARACTERS_PER_NGRAM = 12


@dataclass(frozen=True)
class DatasetProfile:
    """What planning knows of a job before it chooses a space."""

    rows: int
    numbers: int  # numeric features
    levels: int  # one-hot inputs of the categorical features
    outputs: int
    is_regression: bool
    core_seconds: float | None  # the job's time, multiplied by the slots
    folds: int | None = None  # if the user chose them
    image: tuple[int, int, int] | None = None  # height, width, channels
    texts: int = 0  # columns of free text
    characters: float = 0  # in a row, on average
    embedded: int = 0  # inputs from sentence embeddings
    image_embedding: int = 0  # inputs from the images' embedding, which an MLP reads for the pixels
    models: tuple[str, ...] = ()  # if the user chose them
    custom_models: Mapping[str, CustomModel] = field(default_factory=dict)  # among those
    wants_small_models: bool = False  # size or latency is an objective
    categories: int = 0  # categorical features

    @property
    def columns(self) -> int:
        """Features before any coding, apart from images and n-grams."""
        return self.numbers + self.categories + self.embedded + self.image_embedding

    def ngrams(self, limit: int) -> int:
        """About how many n-grams a vocabulary with that limit will have."""
        return min(limit, int(self.rows * self.characters / CHARACTERS_PER_NGRAM))

    @property
    def pixels(self) -> int:
        return math.prod(self.image) if self.image else 0

    @property
    def inputs(self) -> int:
        """Roughly, with a text counted by its characters."""
        return self.numbers + self.levels + self.pixels + self.embedded + int(self.characters)


class CnnSize(NamedTuple):
    weights: int
    multiplications: int  # for one image, as are the next two
    activations: int
    features: int  # that the dense layers receive


def cnn_size(image: tuple[int, int, int], depth: int, channels: int) -> CnnSize:
    """Estimate the size of the convolutional layers, as if the image were square."""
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
class CostModel:
    """Each `..._seconds` method returns the time of an epoch of all fold models."""

    profile: DatasetProfile
    models: int
    train_rows: float  # of each model
    batch_size: int
    validation_steps: float = 1  # what validating an epoch costs, in training steps
    gradients_per_step: int = 1  # more for a second-order optimizer

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.train_rows / self.batch_size)

    def decay_per_step(self, total: float, epochs: int) -> float:
        return float(f"{min(MAX_DECAY_PER_STEP, total / (epochs * self.steps_per_epoch)):.2g}")

    def mlp_seconds(self, weights: float, encoding_per_row: float = 0) -> float:
        # Rows are gathered and encoded once, however many gradients a step takes.
        per_row = (SECONDS_PER_ROW + encoding_per_row) / self.gradients_per_step
        per_row += weights * SECONDS_PER_ROW_AND_WEIGHT
        return self._passes * (SECONDS_PER_STEP + self.models * self.batch_size * per_row)

    def cnn_seconds(self, multiplications: int) -> float:
        per_row = self.profile.pixels * CNN_SECONDS_PER_PIXEL
        per_row += multiplications * CNN_SECONDS_PER_MULTIPLICATION
        return self._passes * self.models * (CNN_SECONDS_PER_STEP + self.batch_size * per_row)

    def custom_seconds(self) -> float:
        per_row = CUSTOM_SECONDS_PER_ROW + self.profile.pixels * CUSTOM_SECONDS_PER_PIXEL
        return self._passes * self.models * (CUSTOM_SECONDS_PER_STEP + self.batch_size * per_row)

    @property
    def _passes(self) -> float:
        return self.steps_per_epoch * self.gradients_per_step + self.validation_steps
