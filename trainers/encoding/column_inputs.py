"""The network inputs that one column gives, fitted on the values seen in training.

Every kind of input is one formula with different constants, so that all are computed together:
read a source feature, shift and scale it or test it for lying in [shift, until), clamp it,
optionally soften its tails, and put a fixed value where the source is missing.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data.types import Floats, Rows

# Keeps a wild value from overflowing the network.
FARTHEST = 1e4
# A robust input approaches this many spreads and never passes it (Holzmüller et al., 2024).
SOFT_LIMIT = 3.0
# The standard deviation of a normal distribution over its mean absolute deviation.
NORMAL_SPREAD = 1.25


class Input(NamedTuple):
    source: int = 0
    shift: float = 0.0
    scale: float = 1.0
    is_match: bool = False
    low: float = 0.0
    high: float = 0.0
    softness: float = 0.0  # x becomes x / sqrt(1 + softness * x^2)
    missing: float = 0.0
    until: float = 0.0


def standard(source: int, seen: Floats) -> Input:
    mean, std = seen.mean(dtype=np.float64), seen.std(dtype=np.float64)
    return Input(source, float(mean), float(std), low=-FARTHEST, high=FARTHEST)


def robust(source: int, ranked: Floats) -> Input:
    """Distance from the median in mean deviations, the largest twentieth of them capped.

    The interquartile range would be zero, or far too small, in a sparse column.
    """
    median = float(ranked[len(ranked) // 2])
    deviations = np.abs(ranked[ranked != median].astype(np.float64) - median)
    last_kept = (len(deviations) - 1) * 19 // 20
    cap = np.partition(deviations, last_kept)[last_kept]
    spread = NORMAL_SPREAD * float(deviations.clip(max=cap).sum()) / len(ranked)
    return Input(source, median, spread, low=-FARTHEST, high=FARTHEST, softness=SOFT_LIMIT**-2)


def quantile_positions(counts: Rows, bins: int) -> Rows:
    """Which of the distinct values, with these counts, are the edges of the bins."""
    return np.unique(np.append(0, quantile_ends(counts, bins)))


def quantile_ends(counts: Rows, bins: int) -> Rows:
    """Which of them are the last of a bin."""
    # Uncapped, the zeros of a sparse column would take nearly every edge.
    total = np.minimum(counts, max(1, counts.sum() // (4 * bins))).cumsum()
    return np.unique(total.searchsorted(np.arange(1, bins + 1) * total[-1] // bins))


def ramps(source: int, ranked: Floats, starts: Floats, ends: Floats, height: float) -> list[Input]:
    """Inputs that rise by `height` from each start to its end, centred on the seen values."""
    starts, ends = starts.astype(np.float64), ends.astype(np.float64)
    above = 1 - ranked.searchsorted(((starts + ends) / 2).astype(ranked.dtype)) / len(ranked)
    widths = ends - starts
    return [
        Input(
            source,
            start + share * width,
            width / height,
            False,
            -share * height,
            (1 - share) * height,
        )
        for start, width, share in zip(
            starts.tolist(), widths.tolist(), above.tolist(), strict=True
        )
    ]


def bins(source: int, edges: Floats, is_thermometer: bool) -> Iterator[Input]:
    """One-hot for the ranges that the edges part, or a bit for each edge that has been reached."""
    for start, end in itertools.pairwise([-math.inf, *edges.tolist(), math.inf]):
        if not is_thermometer:
            yield Input(source, start, is_match=True, high=1.0, until=end)
        elif start > -math.inf:
            yield Input(source, start, is_match=True, high=1.0, until=math.inf)


def levels(source: int, seen: Floats, is_ordered: bool, most: int) -> Iterator[Input]:
    """One-hot for the commonest levels, or a thermometer code if they have an order."""
    counts = np.bincount(seen.astype(np.int64))
    commonest = np.argsort(-counts, kind="stable")[:most]
    for code in np.sort(commonest[counts[commonest] > 0]).tolist():
        yield Input(source, code - is_ordered, is_match=not is_ordered, high=1.0, until=code + 1)
