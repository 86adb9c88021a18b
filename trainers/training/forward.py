"""One configuration's network on a workbench: its inputs, its targets and its predictions."""

import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..config import TrainConfig
from ..data.types import Floats, Rows
from ..encoding.category_embedding import EmbeddingLayout, wire
from ..encoding.encoder import Augmentation, Encoder
from ..models.factory import make_network
from ..models.heads import Head
from ..models.mlp import Mlp
from ..models.module_adapter import ModuleNetwork
from ..models.parameters import StackedParameters
from .checkpoint import forget
from .data_cache import EncodedDataset, ProblemCache
from .device import compute_type

# A chunk is the work between two looks at the clock.
VALUES_PER_CHUNK = 2**20
MULTIPLICATIONS_PER_CHUNK = 2**30


class Batch(NamedTuple):
    x: Tensor  # (members, rows, inputs)
    target: Tensor  # (members, rows, 1 or targets)
    row_weights: Tensor | None = None  # (members, rows), 0 for padding; None if all are 1

    @property
    def shares(self) -> Tensor:
        """(members, rows): each row's part in its member's mean."""
        weights = (
            self.x.new_ones(self.x.shape[:2]) if self.row_weights is None else self.row_weights
        )
        return weights / self.x.shape[1]


class ForwardRunner:
    """Rows are (members, rows) throughout, and `members` says which those are.

    Member m belongs to rotation m % rotations, so that restarts come after the first members.
    """

    def __init__(self, cache: ProblemCache, config: TrainConfig, batch_rows: int) -> None:
        self._cache, self._config, self.device = cache, config, cache.device
        problem = cache.problem
        self._rotations = len(problem.splits.folds)
        embedded = max((wiring.shape[1] for wiring in self.wirings), default=0)
        outputs = self.head.output_width(problem.targets.outputs)
        self.network = make_network(config, self.encoder, outputs, embedded, problem.code)
        self.weights = self._count_weights()
        self._rows_timed, self._seconds_timed = 0, 0.0
        # Curvature would drown in bfloat16's rounding.
        precision = "float32" if config.is_second_order else problem.precision
        if precision == "mixed" and config.model in problem.code:
            precision = "float32"  # nothing says that a user's module can do with less
        self.compute_in(compute_type(precision, batch_rows * self.network.work))

    @property
    def mlp(self) -> Mlp:
        """For the techniques that no other network has."""
        assert isinstance(self.network, Mlp)
        return self.network

    @cached_property
    def encoder(self) -> Encoder:
        return self._cache.encoder(self._config.coding)

    @cached_property
    def head(self) -> Head:
        return self._cache.head(self._config.goal)

    @cached_property
    def wirings(self) -> list[EmbeddingLayout]:
        if self._config.category_encoding != "embedding":
            return []
        numbers = self._cache.problem.inputs.numbers.shape[1]
        return wire(self.encoder, numbers, self._config.embedding_size)

    @cached_property
    def _feed(self) -> EncodedDataset:
        return self._cache.feed(self._config.coding, self.dtype)

    @property
    def seconds_a_row(self) -> float:
        """As measured in `outputs` so far."""
        return self._seconds_timed / max(1, self._rows_timed)

    def compute_in(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        forget(self, "_feed")

    def inputs(self, rows: Rows, models: Rows) -> Tensor:
        return self._feed.take(rows, models % self._rotations)

    def batches(
        self, rows: Rows, models: Rows, size: int, change: Augmentation | None
    ) -> Iterable[Tensor]:
        return self._feed.batches(rows, models % self._rotations, size, change)

    def targets(self, rows: Rows, models: Rows) -> Tensor:
        values = self._cache.problem.targets.values[rows]
        return self.head.encode(values, models % self._rotations).to(self.device)

    def outputs(self, stack: StackedParameters, rows: Rows, models: Rows) -> Tensor:
        """(members, rows, outputs), in float32."""
        # Filling the feed is no part of the time that is measured.
        feed, folds, began = self._feed, models % self._rotations, time.time()
        views = stack.to(self.network.parameter_type(self.dtype)).views
        chunk = self.chunk_rows(len(models))
        # Made beforehand: small results kept between large temporaries fragment the heap.
        outputs = torch.empty(*rows.shape, self.network.outputs, device=self.device)
        for start in range(0, rows.shape[1], chunk):
            x = feed.take(rows[:, start : start + chunk], folds)
            outputs[:, start : start + chunk] = self.network.forward(views, x)
        outputs[:, :1].cpu()  # waits for a GPU to finish
        self._rows_timed += rows.size
        self._seconds_timed += time.time() - began
        return outputs

    def decode(self, outputs: Tensor, models: Rows) -> Floats:
        return self.head.predict(outputs, models % self._rotations)

    def predict(self, stack: StackedParameters, parts: Sequence[Rows]) -> list[Floats]:
        """Every member's predictions for its own part."""
        models = np.arange(len(parts))
        predicted = self.decode(self.outputs(stack, padded(parts), models), models)
        return [predicted[model, : len(part)] for model, part in enumerate(parts)]

    def chunk_rows(self, models: int) -> int:
        by_memory = VALUES_PER_CHUNK // (models * self.network.max_width)
        if isinstance(self.network, ModuleNetwork):
            # Its members run in turn, so only their inputs are held together.
            by_memory = VALUES_PER_CHUNK // max(
                self.network.max_width, models * self.encoder.width // 4
            )
        return max(1, min(by_memory, MULTIPLICATIONS_PER_CHUNK // (models * self.network.work)))

    def _count_weights(self) -> int:
        if isinstance(self.network, ModuleNetwork):
            return self.network.parameter_count
        shapes = self.network.layout.weights
        dense = sum((a + 1) * b for name, (a, b) in shapes.items() if name != "embedding")
        return dense + max((int(wiring.sum()) for wiring in self.wirings), default=0)


def padded(parts: Sequence[Rows], length: int | None = None) -> Rows:
    """(members, length), each part repeated as far as it takes."""
    length = max(map(len, parts)) if length is None else length
    return np.array([part if len(part) == length else np.resize(part, length) for part in parts])


def padding_weights(parts: Sequence[Rows], length: int, device: torch.device) -> Tensor:
    """(members, length), which make a mean over padded rows the mean over each part's own."""
    counts = np.array([[len(part)] for part in parts])
    weights = (np.arange(length) < counts) * (length / counts)
    return torch.from_numpy(weights.astype(np.float32)).to(device)
