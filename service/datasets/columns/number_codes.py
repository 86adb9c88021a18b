"""Whole numbers that are codes, though nothing in their column's name or type says so."""

import numpy as np

from foldwise.trainers.data.columns import Values
from foldwise.trainers.data.types import Rows, Targets

MIN_CODES, MAX_CODES = 8, 256
MIN_ROWS_PER_CODE = 10
MAX_FREQUENCY_RATIO = 4  # of the commonest code to the rarest
MIN_F_STATISTIC = 8
# Von Neumann's ratio is about 2 for means in random order, and near 0 for a smooth curve.
MIN_VON_NEUMANN_RATIO = 1.3
MAX_ROWS = 50_000


def are_balanced(counts: Rows) -> bool:
    return bool(counts.min() * MAX_FREQUENCY_RATIO >= counts.max())


def acts_as_code(values: Values, targets: Targets) -> bool:
    """Whether the target depends on the value, but is no more alike for neighbouring values.

    The values must be about equally frequent, as stores' numbers are and amounts seldom are.
    """
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) > MAX_ROWS:
        rows = np.random.default_rng(0).choice(rows, MAX_ROWS, replace=False)
    levels, counts = np.unique(values[rows], return_counts=True)
    if not MIN_CODES <= len(levels) <= MAX_CODES or counts.min() < MIN_ROWS_PER_CODE:
        return False
    if (levels % 1).any() or not are_balanced(counts):
        return False
    codes = levels.searchsorted(values[rows])
    means, variance = _means(codes, counts, targets.values[rows], targets)  # (levels, outputs)
    between = np.square(means - means.mean(axis=0)).sum()
    steps = np.square(np.diff(means, axis=0)).sum()
    explained = between / (len(levels) - 1)
    noise = max(variance - between / len(levels), 0) * (1 / counts).mean()
    return bool(explained > MIN_F_STATISTIC * noise and steps > MIN_VON_NEUMANN_RATIO * between)


def _means(codes: Rows, counts: Rows, truth: np.ndarray, targets: Targets) -> tuple[Values, float]:
    """Each level's mean rank of the first target or share of each class, and their variance."""
    if targets.classes:
        pairs = codes * targets.classes + truth.astype(np.intp)
        table = np.bincount(pairs, minlength=len(counts) * targets.classes).reshape(len(counts), -1)
        return table / counts[:, None], float(1 - np.square(table.sum(axis=0) / len(codes)).sum())
    ranks = np.sort(truth[:, 0]).searchsorted(truth[:, 0])
    return (np.bincount(codes, ranks) / counts)[:, None], float(ranks.var())
