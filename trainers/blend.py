"""How the chosen trials' predictions become one."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .data import Floats


@dataclass(frozen=True)
class Blend:
    shares: dict[int, float]  # by trial id; they sum to 1

    def combine(self, predicted: Mapping[int, Floats]) -> Floats:
        return np.sum([share * predicted[trial] for trial, share in self.shares.items()], axis=0)
