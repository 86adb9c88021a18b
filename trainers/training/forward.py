"""Forward passes of one configuration's network on a problem's rows."""

import time
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..config import TrainConfig
from ..data.types import Floats, Rows
from ..encoding.category_embedding import embedding_masks
from ..encoding.encoder import Augmentation
from ..models.factory import make_network
from ..models.mlp import Mlp
from ..models.module_adapter import ModuleNetwork
from ..models.parameters import StackedParameters
from ..models.stateful import Stateful
from .data_cache import EncodedDataset, ProblemCache
from .device import compute_dtype

# Rows are processed in chunks, which bound both memory and the time between checks of the deadline.
VALUES_PER_CHUNK = 2**20
MULTIPLICATIONS_PER_CHUNK = 2**30


class ForwardRunner(Stateful):
    """Builds the network, and supplies its inputs, targets and predictions for row indices."""

    checkpointed = ("dtype", "_rows_timed", "_seconds_timed")

    def __init__(self, cache: ProblemCache, config: TrainConfig, batch_rows: int) -> None:
        problem = cache.problem
        self.problem, self.config, self.device = problem, config, cache.device
        self._cache, self._folds = cache, len(problem.splits.folds)
        self.encoder, self.head = cache.encoder(config.encoding), cache.head(config.loss_config)
        self.embedding_masks = []
        if config.category_encoding == "embedding":
            numbers = problem.inputs.numbers.shape[1]
            self.embedding_masks = embedding_masks(self.encoder, numbers, config.embedding_size)
        embedded = max((mask.shape[1] for mask in self.embedding_masks), default=0)
        outputs = self.head.output_width(problem.targets.outputs)
        self.network = make_network(config, self.encoder, outputs, embedded, problem.code)
        self.weight_count = self._count_weights()
        self._rows_timed, self._seconds_timed = 0, 0.0
        # Curvature would be lost in bfloat16's rounding.
        precision = "float32" if config.is_second_order else problem.precision
        if precision == "mixed" and config.model in problem.code:
            precision = "float32"  # a custom model may not be stable in bfloat16
        self.dtype = compute_dtype(precision, batch_rows * self.network.multiplications)

    @property
    def mlp(self) -> Mlp:
        """The network, for techniques that only the MLP supports."""
        assert isinstance(self.network, Mlp)
        return self.network

    @property
    def seconds_per_row(self) -> float:
        """The mean over the calls to `outputs` so far."""
        return self._seconds_timed / max(1, self._rows_timed)

    def inputs(self, rows: Rows, models: Rows) -> Tensor:
        return self._dataset().take(rows, models % self._folds)

    def batches(
        self, rows: Rows, models: Rows, size: int, augmentation: Augmentation | None
    ) -> Iterable[Tensor]:
        return self._dataset().batches(rows, models % self._folds, size, augmentation)

    def targets(self, rows: Rows, models: Rows) -> Tensor:
        values = self.problem.targets.values[rows]
        return self.head.encode(values, models % self._folds).to(self.device)

    def outputs(self, params: StackedParameters, rows: Rows, models: Rows) -> Tensor:
        """Return the raw outputs, (models, rows, outputs), in float32."""
        dataset = self._dataset()  # may fill the cache, which must not be timed
        folds, began = models % self._folds, time.time()
        views = params.to(self.network.parameter_dtype(self.dtype)).views
        chunk = self.chunk_rows(len(models))
        # Preallocated: small results kept between large temporaries would fragment the heap.
        outputs = torch.empty(*rows.shape, self.network.outputs, device=self.device)
        for start in range(0, rows.shape[1], chunk):
            x = dataset.take(rows[:, start : start + chunk], folds)
            outputs[:, start : start + chunk] = self.network.forward(views, x)
        outputs[:, :1].cpu()  # waits for a GPU to finish
        self._rows_timed += rows.size
        self._seconds_timed += time.time() - began
        return outputs

    def predict(self, params: StackedParameters, parts: Sequence[Rows]) -> list[Floats]:
        """Return each fold model's predictions for its own rows. Both are given by fold."""
        folds = np.arange(len(parts))
        predicted = self.head.predict(self.outputs(params, padded(parts), folds), folds)
        return [predicted[fold, : len(part)] for fold, part in enumerate(parts)]

    def chunk_rows(self, models: int) -> int:
        """Return how many rows a chunk holds for each of that many models."""
        values = models * self.network.max_width
        if isinstance(self.network, ModuleNetwork):
            # Its models run one at a time, so only their inputs are in memory together.
            values = max(self.network.max_width, models * self.encoder.width // 4)
        by_time = MULTIPLICATIONS_PER_CHUNK // (models * self.network.multiplications)
        return max(1, min(VALUES_PER_CHUNK // values, by_time))

    def _dataset(self) -> EncodedDataset:
        return self._cache.dataset(self.config.encoding, self.dtype)

    def _count_weights(self) -> int:
        if isinstance(self.network, ModuleNetwork):
            return self.network.parameter_count
        shapes = self.network.layout.weights
        dense = sum((a + 1) * b for name, (a, b) in shapes.items() if name != "embedding")
        return dense + max((int(mask.sum()) for mask in self.embedding_masks), default=0)


def padded(parts: Sequence[Rows], length: int | None = None) -> Rows:
    """Stack row indices of unequal length as (models, length), repeating the shorter ones."""
    length = max(map(len, parts)) if length is None else length
    return np.array([part if len(part) == length else np.resize(part, length) for part in parts])


def padding_weights(parts: Sequence[Rows], length: int, device: torch.device) -> Tensor:
    """Return row weights, (models, length), with which a mean ignores what `padded` added."""
    counts = np.array([[len(part)] for part in parts])
    weights = (np.arange(length) < counts) * (length / counts)
    return torch.from_numpy(weights.astype(np.float32)).to(device)
