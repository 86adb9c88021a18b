"""Dropout masks, cut from one long mask at random offsets, since drawing them is slow on a CPU."""

import numpy as np
import torch
from torch import Tensor

from .stateful import Stateful

MIN_OFFSETS = 2**15


class Masks(Stateful):
    checkpointed = ("_rng", "_pool")

    def __init__(
        self, rate: float, max_values: int, seed: int, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._rng = np.random.default_rng(seed)
        self._offsets = max(MIN_OFFSETS, max_values)
        is_kept = self._rng.random(max_values + self._offsets, dtype=np.float32) >= rate
        self._pool = (torch.from_numpy(is_kept).to(device) / (1 - rate)).to(dtype)

    def draw(self, rows: int, units: int) -> Tensor:
        """Return (rows, units). Models share it, so none depends on which others still train."""
        offset = int(self._rng.random() * self._offsets)
        return self._pool.as_strided((rows, units), (units, 1), offset)
