"""A score on unseen rows, with a 95% interval."""

import math

import numpy as np
from scipy.special import stdtrit

from foldwise.trainers.data import Rows
from foldwise.trainers.outcome import Pooled
from foldwise.trainers.problem import Problem

from ..records import Estimate

BLOCKS, BLOCKS_IN_TIME = 50, 10
# One rotation's test rows train the others, so their errors are not independent. With a stable
# learner that can double the variance (Bates, Hastie and Tibshirani, 2021).
ROTATION_WIDENING = 1.3
Z_95 = 1.96


def estimate(problem: Problem, unseen: Pooled) -> Estimate:
    """The interval is a jackknife over blocks of whole units, which suits any metric."""
    metric, splits = problem.metric, problem.splits
    truth = problem.targets.values[unseen.rows]

    def score(kept: np.ndarray | slice) -> float:
        thresholds = None if unseen.thresholds is None else unseen.thresholds[kept]
        return metric.score(truth[kept], unseen.predicted[kept], thresholds)

    value = score(slice(None))
    blocks = _blocks(problem, unseen.rows)
    left_out = [score(blocks != block) for block in np.unique(blocks)] if blocks.any() else []
    left_out = [each for each in left_out if not math.isnan(each)]
    count = len(left_out)
    # With one unit nothing is known of the spread; say so with an interval as wide as the value.
    margin = max(1.0, abs(value))
    if count > 1:
        margin = float(stdtrit(count - 1, 0.975) * math.sqrt((count - 1) * np.var(left_out)))
    if not len(splits.holdout) and len(splits.rotations) > 1:
        margin *= ROTATION_WIDENING
    low, high = value - margin, value + margin
    if metric.name in ("accuracy", "auroc", "tpr_at_ppv"):
        # A perfect score has no spread, and is still uncertain.
        counted = unseen.rows if metric.name == "accuracy" else _rarer_rows(unseen.rows, truth)
        share = Z_95**2 / (len(np.unique(splits.units[counted])) + Z_95**2)
        low, high = min(low, 1 - share), max(high, share)
    least, most = metric.bounds
    return Estimate(value=value, low=max(low, least), high=min(high, most), method=_method(problem))


def _rarer_rows(rows: Rows, truth: np.ndarray) -> Rows:
    return rows[truth != np.bincount(truth).argmax()]


def _blocks(problem: Problem, rows: Rows) -> Rows:
    units = np.unique(problem.splits.units[rows], return_inverse=True)[1]
    count = int(units.max()) + 1
    if problem.splits.by_time:
        # Neighbours in time err together.
        return units * BLOCKS_IN_TIME // count
    return np.random.default_rng(problem.seed).permutation(count)[units] % BLOCKS


def _method(problem: Problem) -> str:
    splits = problem.splits
    if len(splits.holdout):
        return "holdout"
    return "fixed_test" if splits.kind == "fixed" else "nested"
