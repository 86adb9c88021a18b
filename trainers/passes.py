"""One configuration's network on a workbench: its inputs, its targets and its predictions."""

import time
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .config import TrainConfig
from .data import Floats, Rows
from .feed import Workbench
from .hardware import compute_type
from .mlp import Mlp
from .stack import Stack

# A chunk is the work between two looks at the clock.
VALUES_A_CHUNK = 2**20
MULTIPLICATIONS_A_CHUNK = 2**30


class Passes:
    """Rows are (members, rows) throughout, and `members` says which those are."""

    def __init__(self, bench: Workbench, config: TrainConfig, batch_rows: int) -> None:
        self._bench, self._coding = bench, config.coding
        self.encoder = bench.encoder(config.coding)
        self.network = Mlp(config, self.encoder.width, bench.problem.targets.outputs)
        self.weights = self.network.count_weights(self.encoder.width)
        self._rows_timed, self._seconds_timed = 0, 0.0
        self.compute_in(compute_type(bench.problem.precision, batch_rows * self.weights))

    @property
    def seconds_a_row(self) -> float:
        """As measured in `outputs` so far."""
        return self._seconds_timed / max(1, self._rows_timed)

    def compute_in(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.feed = self._bench.feed(self._coding, dtype)

    def targets(self, rows: Rows, members: Rows) -> Tensor:
        values = self._bench.problem.targets.values[rows]
        return self._bench.head.encode(values, members).to(self._bench.device)

    def outputs(self, stack: Stack, rows: Rows, members: Rows) -> Tensor:
        """(members, rows, outputs), in float32."""
        began = time.time()
        views, chunk = stack.to(self.dtype).views, self.chunk_rows(len(members))
        # Made beforehand: small results kept between large temporaries fragment the heap.
        outputs = torch.empty(*rows.shape, self.network.widths[-1], device=self._bench.device)
        for start in range(0, rows.shape[1], chunk):
            x = self.feed.take(rows[:, start : start + chunk], members)
            outputs[:, start : start + chunk] = self.network.forward(views, x)
        outputs[:, :1].cpu()  # waits for a GPU to finish
        self._rows_timed += rows.size
        self._seconds_timed += time.time() - began
        return outputs

    def predict(self, stack: Stack, parts: Sequence[Rows]) -> list[Floats]:
        """Every member's predictions for its own part."""
        members = np.arange(len(parts))
        predicted = self._bench.head.predict(self.outputs(stack, padded(parts), members), members)
        return [predicted[member, : len(part)] for member, part in enumerate(parts)]

    def chunk_rows(self, members: int) -> int:
        by_memory = VALUES_A_CHUNK // max(self.network.widths)
        return max(1, min(by_memory, MULTIPLICATIONS_A_CHUNK // self.weights) // members)


def padded(parts: Sequence[Rows], length: int | None = None) -> Rows:
    """(members, length), each part repeated as far as it takes."""
    length = max(map(len, parts)) if length is None else length
    return np.stack([part if len(part) == length else np.resize(part, length) for part in parts])
