"""A model's answer, and the labels or numbers that every route gives for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.schema import Schema
from ..data.types import Floats


@dataclass(frozen=True)
class Prediction:
    schema: Schema
    predictions: NDArray[Any]  # (rows,) class positions or (rows, targets) numbers
    probabilities: Floats | None  # (rows, classes)

    @property
    def values(self) -> NDArray[Any]:
        """In the user's terms: (rows,) labels or numbers, or (rows, targets) for several."""
        if self.schema.task == "regression":
            return self.predictions[:, 0] if len(self.schema.targets) == 1 else self.predictions
        labels = np.array(self.schema.labels)
        # NumPy would make 1.0 of a 1 beside 2.5, and pad text to one width.
        if labels.dtype.kind == "U" or repr(labels.tolist()) != repr(list(self.schema.labels)):
            labels = np.array(self.schema.labels, object)
        return labels[self.predictions]
