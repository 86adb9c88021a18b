"""Scores on unseen rows, with 95% intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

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
# One rotation's test rows train the others, so their errors are not independent. With a stable
# learner that can double the variance.
NESTED_WIDENING = 1.3
MIN_SHARE_OF_BEST_STRETCH = 0.5
Z_95 = 1.96

Kept = np.ndarray | slice


@dataclass(frozen=True)
class HeldOutPredictions:
    """Predictions for rows that had no part in making them, with all that scoring them needs."""

    rows: Rows
    truth: Truth
    predicted: Floats
    thresholds: Floats | None
    blocks: Rows  # of whole units; the jackknife leaves out one at a time
    method: str

    @classmethod
    def of(cls, problem: Problem, unseen: PooledPredictions) -> "HeldOutPredictions":
        splits, rows = problem.splits, unseen.rows
        method = (
            "holdout"
            if len(splits.holdout)
            else "fixed_test"
            if splits.kind == "fixed"
            else "nested"
        )
        truth = problem.targets.values[rows]
        return cls(rows, truth, unseen.predicted, unseen.thresholds, _blocks(problem, rows), method)

    def save(self, file: Path) -> None:
        arrays = {name: value for name, value in vars(self).items() if value is not None}
        np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, file: Path) -> "HeldOutPredictions":
        saved = load_arrays(file)
        rows, truth, predicted, blocks = (
            saved[n] for n in ("rows", "truth", "predicted", "blocks")
        )
        return cls(rows, truth, predicted, saved.get("thresholds"), blocks, str(saved["method"]))

    def score(self, metric: Metric, kept: Kept = slice(None)) -> float:
        thresholds = None if self.thresholds is None else self.thresholds[kept]
        return metric.score(self.truth[kept], self.predicted[kept], thresholds)

    def margin(self, statistic: Callable[[Kept], float], of_one_block: bool = False) -> float:
        """Half the width of its interval, by a jackknife, which suits any metric.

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


def estimate(problem: Problem, evidence: HeldOutPredictions) -> Estimate:
    metric = problem.metric
    value = evidence.score(metric)
    # However long the past, the next stretch of time has an error of its own.
    margin = evidence.margin(lambda kept: evidence.score(metric, kept), problem.splits.by_time)
    low, high = value - margin, value + margin
    if metric.name in ("accuracy", "auroc", "tpr_at_ppv"):
        # A perfect score has no spread, and is still uncertain: Wilson's bound for it.
        counted, truth = evidence.rows, evidence.truth
        if metric.name != "accuracy":
            counted = counted[truth != np.bincount(truth).argmax()]
        share = Z_95**2 / (len(np.unique(problem.splits.groups[counted])) + Z_95**2)
        low, high = min(low, 1 - share), max(high, share)
    if problem.splits.by_time and metric.sign > 0:
        # One bad stretch, such as a holiday, says that a loss can rise and not that it can vanish.
        stretches = [
            evidence.score(metric, evidence.blocks == b) for b in np.unique(evidence.blocks)
        ]
        low = max(low, MIN_SHARE_OF_BEST_STRETCH * min(stretches))
    least, most = metric.bounds
    return Estimate(value=value, low=max(low, least), high=min(high, most), method=evidence.method)


def t_95(degrees: int) -> float:
    # Imported here, since the API seldom needs it.
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))


def _blocks(problem: Problem, rows: Rows) -> Rows:
    units = np.unique(problem.splits.groups[rows], return_inverse=True)[1]
    count = int(units.max()) + 1
    if problem.splits.by_time:
        # Neighbours in time err together.
        return units * BLOCKS_IN_TIME // count
    return np.random.default_rng(problem.seed).permutation(count)[units] % BLOCKS
