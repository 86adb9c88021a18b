"""Dropout masks, read from a bank at random offsets, since drawing them is slow on a CPU."""

import numpy as np
import torch
from torch import Tensor

MIN_SPARE_VALUES = 2**15


class Masks:
    def __init__(
        self, rate: float, most_values: int, seed: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._random = np.random.default_rng(seed)
        self._offsets = max(MIN_SPARE_VALUES, most_values)
        is_kept = self._random.random(most_values + self._offsets, dtype=np.float32) >= rate
        self._bank = (torch.from_numpy(is_kept).to(device) / (1 - rate)).to(dtype)

    def draw(self, rows: int, units: int) -> Tensor:
        """(rows, units). Members share it, so that none depends on which others still train."""
        offset = int(self._random.random() * self._offsets)
        return self._bank.as_strided((rows, units), (units, 1), offset)
