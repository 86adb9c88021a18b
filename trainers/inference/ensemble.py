"""The weighted mean of the chosen trials' predictions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..data.types import Floats


@dataclass(frozen=True)
class Ensemble:
    shares: dict[int, float]  # by trial id, largest first; they sum to 1
    sharpness: float = 1.0  # an inverse temperature, which calibrates class probabilities

    def combine(self, predicted: Mapping[int, Floats]) -> Floats:
        mean = np.sum([share * predicted[trial] for trial, share in self.shares.items()], axis=0)
        if self.sharpness == 1:
            return mean
        powers = mean.astype(np.float64) ** self.sharpness
        return powers / powers.sum(axis=1, keepdims=True)
