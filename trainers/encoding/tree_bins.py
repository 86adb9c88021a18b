"""The thresholds at which the target changes along one column, as a tree on it would find them."""

import heapq

import numpy as np

from ..data.types import Floats, Rows, Targets
from ..evaluation.magnitudes import safe_std

MIN_ROWS_PER_SIDE = 8


def find_cuts(groups: Rows, targets: Targets, most: int) -> Rows:
    """Up to `most` groups that begin a new stretch. `groups` numbers each row's range of values."""
    sums, variance = _group_sums(groups, targets)  # (groups, outputs)
    before = np.vstack([np.zeros_like(sums[:1]), sums.cumsum(axis=0)])
    rows_before = np.append(0, np.bincount(groups).cumsum())
    # About what the best of many cuts gains on noise, which many outputs average down.
    least_gain = variance * (2 + 8 / targets.outputs**0.5)
    waiting: list[tuple[float, int, int, int]] = []

    def consider(start: int, end: int) -> None:
        left = rows_before[start + 1 : end] - rows_before[start]
        right = rows_before[end] - rows_before[start + 1 : end]
        if not len(left):
            return
        inner = before[start + 1 : end]
        gap = (inner - before[start]) / left[:, None] - (before[end] - inner) / right[:, None]
        gain = np.square(gap).sum(axis=1) * left * right / (left + right)
        gain[np.minimum(left, right) < MIN_ROWS_PER_SIDE] = 0
        best = int(gain.argmax())
        if gain[best] > least_gain:
            heapq.heappush(waiting, (-gain[best], start, start + 1 + best, end))

    consider(0, len(sums))
    cuts: list[int] = []
    while waiting and len(cuts) < most:
        _, start, cut, end = heapq.heappop(waiting)
        cuts.append(cut)
        consider(start, cut)
        consider(cut, end)
    return np.array(sorted(cuts), dtype=np.intp)


def _group_sums(groups: Rows, targets: Targets) -> tuple[Floats, float]:
    """Each group's sums of standardised targets or one-hot classes, and their total variance."""
    if targets.task == "regression":
        centred, std = targets.values - targets.values.mean(axis=0), safe_std(targets.values)
        columns = (centred / np.where(std > 0, std, 1)).T
        return np.stack([np.bincount(groups, column) for column in columns], axis=1), len(columns)
    size = (groups.max() + 1) * targets.classes
    counts = np.bincount(groups * targets.classes + targets.values.astype(np.intp), minlength=size)
    sums = counts.reshape(-1, targets.classes).astype(np.float64)
    return sums, float(1 - np.square(sums.sum(axis=0) / len(groups)).sum())
