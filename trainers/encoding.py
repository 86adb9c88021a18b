"""From raw features to network inputs, fitted for each member on its own training rows.

Every kind of input is one formula with different constants, so that all are computed together:
read a source feature, shift and scale it, optionally test it for lying in [0, 1), clamp it, and
put a fixed value where the source is missing.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .data import Floats, Inputs, Rows
from .outcome import Arrays

MOST_LEVELS_A_COLUMN = 256
MOST_LEVELS_A_TABLE = 4096
# Keeps a wild value from overflowing the network.
FARTHEST = 1e4
# Means and levels are settled long before this many rows.
MOST_FITTED_ROWS = 100_000


class Input(NamedTuple):
    source: int = 0
    shift: float = 0.0
    scale: float = 1.0
    is_match: bool = False
    low: float = 0.0
    high: float = 0.0
    missing: float = 0.0


class Encoder:
    """`state` holds a (members, 1, width) array for each field of `Input`, and each `width`."""

    def __init__(self, state: Arrays, device: torch.device) -> None:
        self.state, self._device = state, device
        self.width: int = state["source"].shape[2]
        self._fields = [torch.tensor(state[name], device=device) for name in Input._fields]
        self._has_matches = bool(state["is_match"].any())

    def encode(self, inputs: Inputs, rows: Rows, members: Rows) -> Tensor:
        """Encode `rows`, (members or 1, rows), as (members, rows, width)."""
        index = torch.as_tensor(members, device=self._device)
        source, shift, scale, is_match, low, high, missing = (f[index] for f in self._fields)
        raw = torch.from_numpy(_features(inputs, rows)).to(self._device)
        shape = (len(members), rows.shape[1], -1)
        x = raw.expand(shape).gather(2, source.expand(shape)).sub_(shift).div_(scale)
        is_missing = x.isnan()
        if self._has_matches:
            x = torch.where(is_match, x.floor() == 0, x)
        return torch.where(is_missing, missing, x.clamp_(low, high))


def fit_encoder(inputs: Inputs, training_rows: Sequence[Rows], device: torch.device) -> Encoder:
    members = [list(_fit_member(inputs, rows)) for rows in training_rows]
    width = max(1, *map(len, members))
    table = np.array([member + [Input()] * (width - len(member)) for member in members])
    types = {"source": np.int64, "is_match": np.bool_}
    state: Arrays = {
        name: table[:, None, :, i].astype(types.get(name, np.float32))
        for i, name in enumerate(Input._fields)
    }
    return Encoder(state | {"width": np.array([len(member) for member in members])}, device)


def _features(inputs: Inputs, rows: Rows) -> Floats:
    """Numbers, then category codes, with NaN for whatever is missing."""
    numbers = inputs.numbers.take(rows, axis=0)
    if not inputs.ordered:
        return numbers
    codes = inputs.categories.take(rows, axis=0).astype(np.float32)
    codes[codes < 0] = np.nan
    return np.concatenate([numbers, codes], axis=-1)


def _fit_member(inputs: Inputs, rows: Rows) -> Iterator[Input]:
    numbers = inputs.numbers.shape[1]
    most_levels = min(MOST_LEVELS_A_COLUMN, MOST_LEVELS_A_TABLE // max(1, len(inputs.ordered)))
    if len(rows) > MOST_FITTED_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, MOST_FITTED_ROWS, replace=False))
    for source, column in enumerate(np.ascontiguousarray(_features(inputs, rows).T)):
        seen = column[~np.isnan(column)]
        if not len(seen):
            continue
        if source < numbers:
            yield from _standard(source, seen)
            if len(seen) < len(column):
                yield Input(source, missing=1.0)
        else:
            is_ordered = inputs.ordered[source - numbers]
            yield from _levels(source, seen, is_ordered, max(2, most_levels))


def _standard(source: int, seen: Floats) -> Iterator[Input]:
    if seen.min() < seen.max():
        mean, std = seen.mean(dtype=np.float64), seen.std(dtype=np.float64)
        yield Input(source, float(mean), float(std), low=-FARTHEST, high=FARTHEST)


def _levels(source: int, seen: Floats, is_ordered: bool, most: int) -> Iterator[Input]:
    """One-hot for the commonest levels, or a thermometer code if they have an order."""
    counts = np.bincount(seen.astype(np.int64))
    commonest = np.argsort(-counts, kind="stable")[:most]
    for code in np.sort(commonest[counts[commonest] > 0]).tolist():
        yield Input(source, code - is_ordered, is_match=not is_ordered, high=1.0)
