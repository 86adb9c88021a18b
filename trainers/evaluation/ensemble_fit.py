"""Fitting a blend to out-of-fold predictions."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from ..data.types import Floats, Targets
from ..inference.ensemble import Ensemble
from .magnitudes import root_mean_square, safe_std
from .metrics import Metric

MAX_TRIALS, PICKS = 6, 12
MIN_PROBABILITY = 1e-7
# The prior on the sharpness, which matters only when the rows are few.
SHARPNESS_DEVIATION = 0.2
MIN_SHARPNESS, MAX_SHARPNESS, NEWTON_STEPS = 0.25, 2.0, 4


def fit_blend(predicted: Mapping[int, Floats], truth: Targets, metric: Metric) -> Ensemble:
    """Pick trials one at a time, with replacement (Caruana et al., 2004), then calibrate."""
    trials = list(predicted)
    terms, loss = _objective(list(predicted.values()), truth, metric)
    picks: Counter[int] = Counter()
    total = np.zeros_like(terms[0])
    for count in range(1, PICKS + 1):
        allowed = list(picks if len(picks) == MAX_TRIALS else range(len(trials)))
        pick = allowed[int(loss((total + terms[allowed]) / count).argmin())]
        picks[pick] += 1
        total += terms[pick]
    blend = Ensemble({trials[pick]: count / PICKS for pick, count in picks.most_common()})
    if truth.task == "regression":
        return blend
    return Ensemble(blend.shares, _fit_sharpness(blend.combine(predicted), truth))


def _objective(
    predicted: list[Floats], truth: Targets, metric: Metric
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """What blending averages, (trials, ...), and the loss of each of some such averages.

    Classes are always weighted on log loss: metrics that count rows move in steps, and weights
    fitted to those follow the noise.
    """
    if truth.task != "regression":
        of_truth = np.stack([_of_truth(each, truth) for each in predicted])
        return of_truth.clip(MIN_PROBABILITY), lambda means: -np.log(means).mean(axis=1)
    errors = np.stack([(each - truth.values).T for each in predicted])  # (trials, targets, rows)
    if metric.name == "mae":
        return errors, lambda means: np.abs(means).mean(axis=(1, 2))
    if metric.name == "rmse":
        return errors, lambda means: root_mean_square(means.T).mean(axis=0)
    spread = safe_std(truth.values)[:, None]
    errors /= np.where(spread > 0, spread, 1)
    return errors, lambda means: np.square(means).mean(axis=(1, 2))


def _fit_sharpness(probabilities: Floats, truth: Targets) -> float:
    """Newton's method on the log loss, which is convex in it."""
    logs = np.log(probabilities.clip(MIN_PROBABILITY))  # (rows, classes)
    of_truth = _of_truth(logs, truth)
    sharpness, prior = 1.0, SHARPNESS_DEVIATION**-2
    for _ in range(NEWTON_STEPS):
        powers = np.exp(sharpness * logs)
        powers /= powers.sum(axis=1, keepdims=True)
        mean = (powers * logs).sum(axis=1)
        output_grad = (mean - of_truth).sum() + prior * (sharpness - 1)
        curvature = (powers * np.square(logs - mean[:, None])).sum() + prior
        step = float(np.clip(output_grad / curvature, -sharpness / 2, sharpness / 2))
        sharpness = min(max(sharpness - step, MIN_SHARPNESS), MAX_SHARPNESS)
    return sharpness


def _of_truth(by_class: Floats, truth: Targets) -> Floats:
    return by_class[np.arange(len(by_class)), truth.values.astype(np.intp)]
