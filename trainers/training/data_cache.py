"""Encoded rows for the members, kept whole when that is affordable and made on demand if not."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..config import EncodingConfig
from ..data.types import Inputs, Rows
from ..encoding.encoder import Augmentation, Encoder, fit_encoder
from ..encoding.extrapolation import bound_extrapolation
from ..evaluation.problem import Problem
from ..evaluation.refit import refit_rows
from ..models.heads import fit_head

MAX_CACHED_BYTES = 256 * 2**20
MAX_CACHED_ENCODERS = 16
VALUES_PER_CHUNK = 2**18


class EncodedDataset:
    def __init__(self, inputs: Inputs, encoder: Encoder, dtype: torch.dtype) -> None:
        self._encoder, self._inputs, self._dtype = encoder, inputs, dtype
        self._shape = (len(encoder.widths), len(inputs), encoder.width)
        size = int(np.prod(self._shape)) * dtype.itemsize
        self.cached_bytes = size if size <= MAX_CACHED_BYTES else 0
        self._cache: Tensor | None = None  # (members * rows, width)

    def take(self, rows: Rows, models: Rows) -> Tensor:
        """(members, rows) to (members, rows, width)."""
        if self._cache is None:
            return self._encoder.encode(self._inputs, rows, models, self._dtype)
        return self._gather(rows + models[:, None] * len(self._inputs))

    def batches(
        self, rows: Rows, models: Rows, size: int, change: Augmentation | None
    ) -> Iterable[Tensor]:
        """The same, `size` rows at a time."""
        if self._cache is None or change:
            return self._encoder.encode(self._inputs, rows, models, self._dtype, change).split(
                size, 1
            )
        # Gathered batch by batch, since bfloat16's products copy whatever is not contiguous.
        index, whole = rows + models[:, None] * len(self._inputs), rows.shape[1] // size * size
        steps = index[:, :whole].reshape(len(models), -1, size).swapaxes(0, 1)
        rest = [self._gather(index[:, whole:])] if whole < rows.shape[1] else []
        return [*self._gather(steps), *rest]

    def _gather(self, index: Rows) -> Tensor:
        assert self._cache is not None
        flat = torch.from_numpy(index.ravel()).to(self._cache.device)
        return self._cache.index_select(0, flat).view(*index.shape, self._encoder.width)

    def fill(self) -> None:
        if self._cache is not None or not self.cached_bytes:
            return
        models, rows, width = self._shape
        whole = torch.empty(self._shape, dtype=self._dtype, device=self._encoder.device)
        chunk = max(1, VALUES_PER_CHUNK // (models * width))
        for start in range(0, rows, chunk):
            part = np.arange(start, min(rows, start + chunk))[None]
            encoded = self._encoder.encode(self._inputs, part, np.arange(models), self._dtype)
            whole[:, start : start + chunk] = encoded
        self._cache = whole.flatten(0, 1)


class ProblemCache:
    """A problem on a device, with whatever its trials can share."""

    def __init__(
        self, problem: Problem, device: torch.device, training_rows: Sequence[Rows] | None = None
    ) -> None:
        """Encodings are fitted to `training_rows`, which are the rotations' own unless given."""
        self.problem, self.device = problem, device
        training_rows = training_rows or [fold.train for fold in problem.splits.folds]
        self.head = functools.lru_cache(MAX_CACHED_ENCODERS)(
            functools.partial(fit_head, problem.targets, training_rows)
        )
        self.encoder = functools.lru_cache(MAX_CACHED_ENCODERS)(
            functools.partial(_fit_encoder, problem, training_rows, device)
        )
        self._feeds: dict[
            tuple[EncodingConfig, torch.dtype], EncodedDataset
        ] = {}  # the latest used comes last

    def for_refit(self) -> "ProblemCache":
        """Another, whose encodings are fitted to the rows of a last fit."""
        self._feeds.clear()  # so that the two keep to one limit
        return ProblemCache(self.problem, self.device, refit_rows(self.problem.splits))

    def feed(self, coding: EncodingConfig, dtype: torch.dtype) -> EncodedDataset:
        feed = self._feeds.pop((coding, dtype), None)
        feed = feed or EncodedDataset(self.problem.inputs, self.encoder(coding), dtype)
        if feed.cached_bytes:
            self._feeds[coding, dtype] = feed
        while sum(each.cached_bytes for each in self._feeds.values()) > MAX_CACHED_BYTES:
            del self._feeds[next(iter(self._feeds))]
        feed.fill()  # only now that there is room
        return feed


def _fit_encoder(
    problem: Problem, training_rows: Sequence[Rows], device: torch.device, coding: EncodingConfig
) -> Encoder:
    encoder = fit_encoder(problem.inputs, problem.targets, training_rows, coding, device)
    if not problem.splits.by_time:
        return encoder
    return Encoder(bound_extrapolation(encoder.state, problem.inputs, training_rows), device)
