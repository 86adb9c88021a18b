"""Cuts: the thresholds that a decision tree on one column would choose, best first."""

import heapq

import numpy as np

from ..data.types import Floats, Rows, Targets
from ..evaluation.magnitudes import safe_std

MIN_ROWS_PER_SIDE = 8


def find_cuts(bins: Rows, targets: Targets, limit: int) -> Rows:
    """Return up to `limit` bins that a cut precedes. `bins` gives each row's bin, in order."""
    sums, variance = _bin_sums(bins, targets)  # (bins, outputs)
    cumulative = np.vstack([np.zeros_like(sums[:1]), sums.cumsum(axis=0)])
    rows_before = np.append(0, np.bincount(bins).cumsum())
    # About what the best of many cuts gains on noise, which many outputs average down.
    min_gain = variance * (2 + 8 / targets.outputs**0.5)
    heap: list[tuple[float, int, int, int]] = []

    def push_best_cut(start: int, end: int) -> None:
        left = rows_before[start + 1 : end] - rows_before[start]
        right = rows_before[end] - rows_before[start + 1 : end]
        if not len(left):
            return
        inner = cumulative[start + 1 : end]
        gap = (inner - cumulative[start]) / left[:, None]
        gap -= (cumulative[end] - inner) / right[:, None]
        gain = np.square(gap).sum(axis=1) * left * right / (left + right)
        gain[np.minimum(left, right) < MIN_ROWS_PER_SIDE] = 0
        best = int(gain.argmax())
        if gain[best] > min_gain:
            heapq.heappush(heap, (-gain[best], start, start + 1 + best, end))

    push_best_cut(0, len(sums))
    cuts: list[int] = []
    while heap and len(cuts) < limit:
        _, start, cut, end = heapq.heappop(heap)
        cuts.append(cut)
        push_best_cut(start, cut)
        push_best_cut(cut, end)
    return np.array(sorted(cuts), dtype=np.intp)


def _bin_sums(bins: Rows, targets: Targets) -> tuple[Floats, float]:
    """Each bin's sums of standardised targets or one-hot classes, and their total variance."""
    if targets.task == "regression":
        centred, std = targets.values - targets.values.mean(axis=0), safe_std(targets.values)
        columns = (centred / np.where(std > 0, std, 1)).T
        return np.stack([np.bincount(bins, column) for column in columns], axis=1), len(columns)
    size = (bins.max() + 1) * targets.classes
    counts = np.bincount(bins * targets.classes + targets.values.astype(np.intp), minlength=size)
    sums = counts.reshape(-1, targets.classes).astype(np.float64)
    return sums, float(1 - np.square(sums.sum(axis=0) / len(bins)).sum())
