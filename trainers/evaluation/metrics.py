"""The metrics that a job can optimise. Each equals scikit-learn's.

Predictions are (rows, classes) probabilities or (rows, targets) numbers in the user's units.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.types import Floats, TaskType
from .magnitudes import root_mean_square, safe_std

Truth = NDArray[Any]

TASKS_OF_METRIC: dict[str, tuple[TaskType, ...]] = {
    "log_loss": ("binary", "multiclass"),
    "accuracy": ("binary", "multiclass"),
    "auroc": ("binary", "multiclass"),
    "tpr_at_ppv": ("binary",),
    "rmse": ("regression",),
    "mae": ("regression",),
    "r2": ("regression",),
}
MIN_PROBABILITY = float(np.finfo(np.float64).eps)
# Above every probability, so nothing is predicted positive; unlike infinity it survives JSON.
UNREACHABLE_THRESHOLD = 2.0


@dataclass(frozen=True)
class Metric:
    name: str
    ppv: float | None = None  # the precision that `tpr_at_ppv` requires

    @property
    def sign(self) -> int:
        """Multiply a score by this, and lower is better."""
        return 1 if self.name in ("log_loss", "rmse", "mae") else -1

    @property
    def bounds(self) -> tuple[float, float]:
        if self.sign > 0:
            return 0.0, math.inf
        return (-math.inf if self.name == "r2" else 0.0), 1.0

    def threshold(self, truth: Truth, predicted: Floats) -> float | None:
        """Fit a decision threshold on these rows, if the metric has one."""
        return None if self.ppv is None else threshold_for_ppv(truth, predicted[:, 1], self.ppv)

    def score(
        self, truth: Truth, predicted: Floats, threshold: float | Floats | None = None
    ) -> float:
        """Return NaN where the metric is undefined, as AUROC is on one class.

        Without `threshold`, one is fitted on these rows.
        """
        if self.ppv is None:
            return float(_SCORERS[self.name](truth, predicted))
        if threshold is None:
            threshold = threshold_for_ppv(truth, predicted[:, 1], self.ppv)
        found = predicted_classes(predicted, threshold)[truth == 1]
        return float(found.mean()) if len(found) else math.nan


def predicted_classes(predicted: Floats, threshold: float | Floats | None) -> NDArray[np.intp]:
    """Return the most probable class or, given a threshold, the positive one where it is met."""
    if threshold is None:
        return predicted.argmax(axis=1)
    return (predicted[:, 1] >= threshold).astype(np.intp)


def threshold_for_ppv(truth: Truth, probability: Floats, ppv: float) -> float:
    """Return the highest threshold that maximises recall at a precision of at least `ppv`."""
    order = np.argsort(-probability, kind="stable")
    ranked, hits = probability[order], np.cumsum(truth[order])
    ends_a_tie = np.append(ranked[1:] != ranked[:-1], True)
    allowed = ends_a_tie & (hits / np.arange(1, len(hits) + 1) >= ppv)
    if not allowed.any():
        return UNREACHABLE_THRESHOLD
    return float(ranked[np.argmax(hits * allowed)])


def _log_loss(truth: Truth, predicted: Floats) -> float:
    of_truth = predicted[np.arange(len(truth)), truth].astype(np.float64)
    return -np.log(np.maximum(of_truth, MIN_PROBABILITY)).mean()


def _accuracy(truth: Truth, predicted: Floats) -> float:
    return (predicted.argmax(axis=1) == truth).mean()


def _auroc(truth: Truth, predicted: Floats) -> float:
    """One class against the rest, averaged over the classes that occur."""
    present = np.unique(truth)
    if len(present) < 2:
        return math.nan
    positives = present[1:] if predicted.shape[1] == 2 else present
    return float(np.mean([_binary_auroc(truth == c, predicted[:, c]) for c in positives]))


def _binary_auroc(is_positive: NDArray[np.bool_], score: Floats) -> float:
    negatives, positives = np.sort(score[~is_positive]), score[is_positive]
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return below.mean() / (2 * len(negatives))


def _rmse(truth: Truth, predicted: Floats) -> float:
    return root_mean_square(truth - predicted).mean()


def _mae(truth: Truth, predicted: Floats) -> float:
    return np.abs(truth - predicted).mean()


def _r2(truth: Truth, predicted: Floats) -> float:
    if len(truth) < 2:
        return math.nan
    error, spread = root_mean_square(truth - predicted), safe_std(truth)
    return 1 - np.square(np.divide(error, spread, out=1.0 * (error != 0), where=spread > 0)).mean()


_SCORERS = {
    "log_loss": _log_loss,
    "accuracy": _accuracy,
    "auroc": _auroc,
    "rmse": _rmse,
    "mae": _mae,
    "r2": _r2,
}
