"""Rows as arrays, before anything has been fitted to them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Task = Literal["binary", "multiclass", "regression"]
Floats = NDArray[np.floating]
Rows = NDArray[np.integer]


class DataError(ValueError):
    """The user's rows cannot be used. The message names the cause and the fix."""


@dataclass(frozen=True)
class Inputs:
    numbers: NDArray[np.float32]  # (rows, number features); NaN is missing
    categories: NDArray[np.int32]  # (rows, category features); -1 is missing or unseen
    ordered: tuple[bool, ...]  # for each category feature, whether its codes are ranks

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Rows | slice) -> "Inputs":
        return Inputs(self.numbers[rows], self.categories[rows], self.ordered)


@dataclass(frozen=True)
class Targets:
    task: Task
    values: NDArray[np.int64] | NDArray[np.float64]  # (rows,) class positions or (rows, targets)
    classes: int  # 0 for regression

    @property
    def outputs(self) -> int:
        """How many output units a network needs."""
        if self.task == "regression":
            return self.values.shape[1]
        return 1 if self.task == "binary" else self.classes
