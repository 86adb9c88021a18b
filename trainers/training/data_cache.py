"""Encoded network inputs: cached whole if they fit in memory, otherwise encoded batch by batch."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..config import MAX_CACHED_BYTES, EncodingConfig
from ..data.types import Inputs, Rows
from ..encoding.encoder import Augmentation, Encoder, fit_encoder
from ..encoding.extrapolation import bound_extrapolation
from ..evaluation.problem import Problem
from ..evaluation.refit import refit_rows
from ..models.heads import fit_head

MAX_CACHED_ENCODERS = 16
VALUES_PER_CHUNK = 2**18


class EncodedDataset:
    """Every row as each fold encodes it. `folds` names the fold of each model in `rows`."""

    def __init__(self, inputs: Inputs, encoder: Encoder, dtype: torch.dtype) -> None:
        self._encoder, self._inputs, self._dtype = encoder, inputs, dtype
        self._shape = (len(encoder.widths), len(inputs), encoder.width)
        size = int(np.prod(self._shape)) * dtype.itemsize
        self.cached_bytes = size if size <= MAX_CACHED_BYTES else 0
        self._cache: Tensor | None = None  # (folds * rows, width)

    def take(self, rows: Rows, folds: Rows) -> Tensor:
        """Return the inputs of `rows`, as (models, rows, width)."""
        if self._cache is None:
            return self._encoder.encode(self._inputs, rows, folds, self._dtype)
        return self._gather(rows + folds[:, None] * len(self._inputs))

    def batches(
        self, rows: Rows, folds: Rows, size: int, augmentation: Augmentation | None
    ) -> Iterable[Tensor]:
        """Like `take`, but in batches of `size` rows."""
        if self._cache is None or augmentation:
            x = self._encoder.encode(self._inputs, rows, folds, self._dtype, augmentation)
            return x.split(size, 1)
        # Each batch is made contiguous, since a bfloat16 matmul would otherwise copy it.
        index, end = rows + folds[:, None] * len(self._inputs), rows.shape[1] // size * size
        full = index[:, :end].reshape(len(folds), -1, size).swapaxes(0, 1)
        partial = [self._gather(index[:, end:])] if end < rows.shape[1] else []
        return [*self._gather(full), *partial]

    def _gather(self, index: Rows) -> Tensor:
        assert self._cache is not None
        flat = torch.from_numpy(index.ravel()).to(self._cache.device)
        return self._cache.index_select(0, flat).view(*index.shape, self._encoder.width)

    def fill_cache(self) -> None:
        if self._cache is not None or not self.cached_bytes:
            return
        folds, rows, width = self._shape
        cache = torch.empty(self._shape, dtype=self._dtype, device=self._encoder.device)
        chunk = max(1, VALUES_PER_CHUNK // (folds * width))
        for start in range(0, rows, chunk):
            part = np.arange(start, min(rows, start + chunk))[None]
            cache[:, start : start + chunk] = self.take(part, np.arange(folds))
        self._cache = cache.flatten(0, 1)


class ProblemCache:
    """A problem on a device, with the fitted encoders and encoded inputs that its trials share."""

    def __init__(
        self, problem: Problem, device: torch.device, train_rows: Sequence[Rows] | None = None
    ) -> None:
        """Encoders are fitted on `train_rows`, by default each fold's training rows."""
        self.problem, self.device = problem, device
        train_rows = train_rows or [fold.train for fold in problem.splits.folds]
        cached = functools.lru_cache(MAX_CACHED_ENCODERS)
        self.head = cached(functools.partial(fit_head, problem.targets, train_rows))
        self.encoder = cached(functools.partial(_fit_encoder, problem, train_rows, device))
        # The least recently used comes first.
        self._datasets: dict[tuple[EncodingConfig, torch.dtype], EncodedDataset] = {}

    def for_refit(self) -> "ProblemCache":
        """Return a new cache, whose encoders are fitted on the rows of a refit."""
        self._datasets.clear()  # so that the two together stay within the limit
        return ProblemCache(self.problem, self.device, refit_rows(self.problem.splits))

    def dataset(self, encoding: EncodingConfig, dtype: torch.dtype) -> EncodedDataset:
        dataset = self._datasets.pop((encoding, dtype), None)
        dataset = dataset or EncodedDataset(self.problem.inputs, self.encoder(encoding), dtype)
        if dataset.cached_bytes:
            self._datasets[encoding, dtype] = dataset
        while sum(each.cached_bytes for each in self._datasets.values()) > MAX_CACHED_BYTES:
            del self._datasets[next(iter(self._datasets))]
        dataset.fill_cache()  # only now that there is room
        return dataset


def _fit_encoder(
    problem: Problem, train_rows: Sequence[Rows], device: torch.device, encoding: EncodingConfig
) -> Encoder:
    encoder = fit_encoder(problem.inputs, problem.targets, train_rows, encoding, device)
    if not problem.splits.by_time:
        return encoder
    return Encoder(bound_extrapolation(encoder.state, problem.inputs, train_rows), device)
