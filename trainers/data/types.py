"""Rows as arrays, before anything has been fitted to them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .text import Texts

TaskType = Literal["binary", "multiclass", "regression"]
Floats = NDArray[np.floating]
Rows = NDArray[np.integer]


def sample_rows(rows: Rows, limit: int, seed: int) -> Rows:
    """Return a random `limit` of these rows, or all of them if there are no more."""
    return rows if len(rows) <= limit else np.random.default_rng(seed).choice(rows, limit, False)


class DataError(ValueError):
    """The user's rows cannot be used. The message names the cause and the fix."""


@dataclass(frozen=True)
class Inputs:
    numbers: NDArray[np.float32]  # (rows, number features); NaN is missing
    categories: NDArray[np.int32]  # (rows, category features); -1 is missing or unseen
    ordered: tuple[bool, ...]  # for each category feature, whether its codes are ranks
    images: NDArray[Any] | None = None  # (rows, height, width, channels)
    texts: tuple[Texts, ...] = ()
    image_vectors: NDArray[np.float32] | None = None  # (rows, width): the images' embeddings

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Rows | slice) -> "Inputs":
        images = None if self.images is None else self.images[rows]
        texts = tuple(each.take(rows) for each in self.texts)
        vectors = None if self.image_vectors is None else self.image_vectors[rows]
        numbers, categories = self.numbers[rows], self.categories[rows]
        return Inputs(numbers, categories, self.ordered, images, texts, vectors)


@dataclass(frozen=True)
class Targets:
    task: TaskType
    values: NDArray[np.int64] | NDArray[np.float64]  # (rows,) class positions or (rows, targets)
    classes: int  # 0 for regression

    @property
    def outputs(self) -> int:
        return count_outputs(self.task, self.classes, self.values.shape[-1])


def count_outputs(task: TaskType, classes: int, targets: int) -> int:
    """How many values a model gives for each row. A binary task needs only one."""
    return {"regression": targets, "binary": 1, "multiclass": classes}[task]
