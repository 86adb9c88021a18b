"""Encoded rows for the members, kept whole when that is affordable and made on demand if not."""

import numpy as np
import torch
from torch import Tensor

from .data import Inputs, Rows
from .encoding import Encoder, fit_encoder
from .heads import fit_head
from .problem import Problem

MOST_CACHED_BYTES = 256 * 2**20
VALUES_A_CHUNK = 2**19


class Feed:
    def __init__(self, inputs: Inputs, encoder: Encoder, dtype: torch.dtype) -> None:
        self.encoder, self._inputs, self._dtype = encoder, inputs, dtype
        self._cache: Tensor | None = None
        members, rows = len(encoder.state["width"]), len(inputs)
        size = members * rows * encoder.width * dtype.itemsize
        self.cached_bytes = size if size <= MOST_CACHED_BYTES else 0
        if self.cached_bytes:
            chunk = max(1, VALUES_A_CHUNK // (members * encoder.width))
            parts = np.split(np.arange(rows)[None], range(chunk, rows, chunk), axis=1)
            whole = torch.cat([self.take(part, np.arange(members)) for part in parts], dim=1)
            self._cache = whole.flatten(0, 1)

    def take(self, rows: Rows, members: Rows) -> Tensor:
        """(members, rows) to (members, rows, width)."""
        if self._cache is None:
            return self.encoder.encode(self._inputs, rows, members).to(self._dtype)
        index = torch.from_numpy(rows + members[:, None] * len(self._inputs)).to(self._cache.device)
        return self._cache.index_select(0, index.flatten()).unflatten(0, index.shape)


class Workbench:
    """A problem on a device, with whatever its trials can share."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        self.problem, self.device = problem, device
        training_rows = [rotation.train for rotation in problem.splits.rotations]
        self.head = fit_head(problem.targets, training_rows)
        self.encoder = fit_encoder(problem.inputs, training_rows, device)
        self._feeds: dict[torch.dtype, Feed] = {}

    def feed(self, dtype: torch.dtype) -> Feed:
        if dtype not in self._feeds:
            feed = Feed(self.problem.inputs, self.encoder, dtype)
            if sum(f.cached_bytes for f in [feed, *self._feeds.values()]) > MOST_CACHED_BYTES:
                self._feeds.clear()
            self._feeds[dtype] = feed
        return self._feeds[dtype]
