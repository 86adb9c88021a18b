"""Scores on unseen rows, with 95% intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from foldwise.trainers.data.npz import load_arrays
from foldwise.trainers.data.types import Floats, Rows
from foldwise.trainers.evaluation.magnitudes import safe_std
from foldwise.trainers.evaluation.metrics import Metric, Truth
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.trial_result import PooledPredictions

from ..schemas.responses import Estimate

EVIDENCE_FILE = "evidence.npz"
BLOCKS, BLOCKS_IN_TIME = 50, 10
# One fold's test rows train the others, so their errors are not independent. With a stable
# learner that can double the variance.
NESTED_WIDENING = 1.3
MIN_SHARE_OF_BEST_PERIOD = 0.5
Z_95 = 1.96

RowSelection = np.ndarray | slice


@dataclass(frozen=True)
class HeldOutPredictions:
    """Predictions for rows that the model never saw, with what is needed to score them."""

    rows: Rows
    truth: Truth
    predicted: Floats
    thresholds: Floats | None
    blocks: Rows  # each row's block of whole groups; the jackknife leaves out one at a time
    method: str

    @classmethod
    def of(cls, problem: Problem, unseen: PooledPredictions) -> "HeldOutPredictions":
        splits, rows = problem.splits, unseen.rows
        without_holdout = "fixed_test" if splits.kind == "fixed" else "nested"
        method = "holdout" if len(splits.holdout) else without_holdout
        truth = problem.targets.values[rows]
        return cls(rows, truth, unseen.predicted, unseen.thresholds, _blocks(problem, rows), method)

    def save(self, file: Path) -> None:
        arrays = {name: value for name, value in vars(self).items() if value is not None}
        np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, file: Path) -> "HeldOutPredictions":
        saved: dict[str, Any] = {"thresholds": None, **load_arrays(file)}
        return cls(method=str(saved.pop("method")), **saved)

    def score(self, metric: Metric, kept: RowSelection = slice(None)) -> float:
        thresholds = None if self.thresholds is None else self.thresholds[kept]
        return metric.score(self.truth[kept], self.predicted[kept], thresholds)

    def margin(
        self, statistic: Callable[[RowSelection], float], of_one_block: bool = False
    ) -> float:
        """Half the width of a statistic's 95% interval, by a jackknife, which suits any metric.

        With `of_one_block`, a prediction interval for its value on one further block.
        """
        blocks = np.unique(self.blocks)
        left_out = [statistic(self.blocks != block) for block in blocks] if len(blocks) > 1 else []
        left_out = [each for each in left_out if not math.isnan(each)]
        if (count := len(left_out)) < 2:
            # Nothing is known of the spread; say so with an interval as wide as the value.
            return max(1.0, abs(statistic(slice(None))))
        margin = t_95(count - 1) * math.sqrt(count - 1) * float(safe_std(np.array(left_out)))
        if of_one_block:
            return margin * math.sqrt(1 + count)
        return margin * (NESTED_WIDENING if self.method == "nested" else 1)


def estimate(problem: Problem, held_out: HeldOutPredictions) -> Estimate:
    metric = problem.metric
    value = held_out.score(metric)
    # By time, the interval is for the next period, which varies however long the history is.
    margin = held_out.margin(lambda kept: held_out.score(metric, kept), problem.splits.by_time)
    if problem.splits.by_group:
        # Groups differ, so this is for the score on as many new groups, which varies as much again.
        margin *= math.sqrt(2)
    low, high = value - margin, value + margin
    if metric.name in ("accuracy", "auroc", "tpr_at_ppv"):
        # A perfect score has no spread but is still uncertain, so it gets Wilson's interval.
        counted, truth = held_out.rows, held_out.truth
        if metric.name != "accuracy":
            counted = counted[truth != np.bincount(truth).argmax()]
        share = Z_95**2 / (len(np.unique(problem.splits.groups[counted])) + Z_95**2)
        low, high = min(low, 1 - share), max(high, share)
    if problem.splits.by_time and metric.sign > 0:
        # One bad period, such as a holiday, widens both ends, but cannot mean a loss near zero.
        periods = [held_out.score(metric, held_out.blocks == b) for b in np.unique(held_out.blocks)]
        low = max(low, MIN_SHARE_OF_BEST_PERIOD * min(periods))
    low, high = np.clip([low, high], *metric.bounds)
    return Estimate(value=value, low=low, high=high, method=held_out.method)


def t_95(degrees: int) -> float:
    """The multiple of a standard error that gives a 95% interval, by Student's t."""
    from scipy.special import stdtrit  # slow to import, and the API seldom needs it

    return float(stdtrit(degrees, 0.975))


def _blocks(problem: Problem, rows: Rows) -> Rows:
    groups = np.unique(problem.splits.groups[rows], return_inverse=True)[1]
    count = int(groups.max()) + 1
    if problem.splits.by_time:
        # Errors that are close in time are correlated, so blocks are consecutive.
        return groups * BLOCKS_IN_TIME // count
    return np.random.default_rng(problem.seed).permutation(count)[groups] % BLOCKS
