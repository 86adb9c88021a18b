"""The network inputs that one column gives, fitted on the values seen in training.

Every kind of input is the formula of `Input` with other constants, so all are computed together.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data.types import Floats, Rows

# Keeps an outlier from overflowing the network.
MAX_INPUT = 1e4
# A robust input approaches this limit smoothly (Holzmüller et al., 2024).
SOFT_LIMIT = 3.0
# The standard deviation of a normal distribution over its mean absolute deviation.
STD_PER_MEAN_DEVIATION = 1.25


class Input(NamedTuple):
    source: int = 0  # the column: numbers come first, then categories
    shift: float = 0.0
    scale: float = 1.0
    is_match: bool = False  # if so, x = shift <= value < until; else x = (value - shift) / scale
    low: float = 0.0  # x is then clamped from `low` to `high`
    high: float = 0.0
    softness: float = 0.0  # and becomes x / sqrt(1 + softness * x^2)
    missing: float = 0.0  # x where the value is missing
    until: float = 0.0


def standard(source: int, values: Floats) -> Input:
    mean, std = values.mean(dtype=np.float64), values.std(dtype=np.float64)
    return Input(source, float(mean), float(std), low=-MAX_INPUT, high=MAX_INPUT)


def robust(source: int, ordered: Floats) -> Input:
    """Distance from the median in mean deviations, with the largest 5% of them capped.

    The interquartile range would be zero, or far too small, in a sparse column.
    """
    median = float(ordered[len(ordered) // 2])
    deviations = np.abs(ordered[ordered != median].astype(np.float64) - median)
    last_kept = (len(deviations) - 1) * 19 // 20
    cap = np.partition(deviations, last_kept)[last_kept]
    spread = STD_PER_MEAN_DEVIATION * float(deviations.clip(max=cap).sum()) / len(ordered)
    return Input(source, median, spread, low=-MAX_INPUT, high=MAX_INPUT, softness=SOFT_LIMIT**-2)


def quantile_positions(counts: Rows, bins: int) -> Rows:
    """Return which of the distinct values, with these counts, are the edges of quantile bins."""
    return np.unique(np.append(0, quantile_ends(counts, bins)))


def quantile_ends(counts: Rows, bins: int) -> Rows:
    """Return which of the distinct values are the last of their bin."""
    # Uncapped, the zeros of a sparse column would take nearly every edge.
    total = np.minimum(counts, max(1, counts.sum() // (4 * bins))).cumsum()
    return np.unique(total.searchsorted(np.arange(1, bins + 1) * total[-1] // bins))


def ramps(source: int, ordered: Floats, starts: Floats, ends: Floats, height: float) -> list[Input]:
    """Piecewise linear encoding (Gorishniy et al., 2022), centred on the training values.

    Each input is a ramp: flat, then rising by `height` from its start to its end, then flat.
    """
    starts, ends = starts.astype(np.float64), ends.astype(np.float64)
    above = 1 - ordered.searchsorted(((starts + ends) / 2).astype(ordered.dtype)) / len(ordered)
    return [
        Input(source, start + p * width, width / height, low=-p * height, high=(1 - p) * height)
        for start, width, p in zip(starts, ends - starts, above, strict=True)
    ]


def bins(source: int, edges: Floats, is_thermometer: bool) -> Iterator[Input]:
    """One-hot bins, or a thermometer code: a 1 for each edge that the value has reached."""
    for start, end in itertools.pairwise([-math.inf, *edges.tolist(), math.inf]):
        if not is_thermometer:
            yield Input(source, start, is_match=True, high=1.0, until=end)
        elif start > -math.inf:
            yield Input(source, start, is_match=True, high=1.0, until=math.inf)


def levels(source: int, values: Floats, is_ordered: bool, limit: int) -> Iterator[Input]:
    """One-hot for the most frequent categories, or a thermometer code if they have an order."""
    counts = np.bincount(values.astype(np.int64))
    commonest = np.argsort(-counts, kind="stable")[:limit]
    for code in np.sort(commonest[counts[commonest] > 0]).tolist():
        yield Input(source, code - is_ordered, is_match=not is_ordered, high=1.0, until=code + 1)
