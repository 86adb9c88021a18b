"""Fitting an ensemble's weights and calibration to out-of-fold predictions."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from ..data.types import Floats, Targets
from ..inference.ensemble import Ensemble
from .magnitudes import root_mean_square, safe_std
from .metrics import Metric

MAX_ENSEMBLE_SIZE, GREEDY_STEPS = 6, 12
MIN_PROBABILITY = 1e-7
# Sharpness is the inverse temperature. Its prior, centred on 1, matters only when rows are few.
SHARPNESS_PRIOR_STD = 0.2
MIN_SHARPNESS, MAX_SHARPNESS, NEWTON_STEPS = 0.25, 2.0, 4


def fit_ensemble(predicted: Mapping[int, Floats], truth: Targets, metric: Metric) -> Ensemble:
    """Pick trials one at a time, with replacement (Caruana et al., 2004), then calibrate."""
    trials = list(predicted)
    terms, loss = _objective(list(predicted.values()), truth, metric)
    picks: Counter[int] = Counter()
    total = np.zeros_like(terms[0])
    for count in range(1, GREEDY_STEPS + 1):
        allowed = list(picks if len(picks) == MAX_ENSEMBLE_SIZE else range(len(trials)))
        pick = allowed[int(loss((total + terms[allowed]) / count).argmin())]
        picks[pick] += 1
        total += terms[pick]
    ensemble = Ensemble({trials[pick]: count / GREEDY_STEPS for pick, count in picks.most_common()})
    if truth.task == "regression":
        return ensemble
    return Ensemble(ensemble.shares, _fit_sharpness(ensemble.combine(predicted), truth))


def _objective(
    predicted: list[Floats], truth: Targets, metric: Metric
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Return the terms to average, (trials, ...), and a function that scores such averages.

    Classes are always weighted on log loss: metrics such as accuracy move in steps, and weights
    fitted to those overfit.
    """
    if truth.task != "regression":
        at_truth = np.stack([_at_true_class(each, truth) for each in predicted])
        return at_truth.clip(MIN_PROBABILITY), lambda means: -np.log(means).mean(axis=1)
    errors = np.stack([(each - truth.values).T for each in predicted])  # (trials, targets, rows)
    if metric.name == "mae":
        return errors, lambda means: np.abs(means).mean(axis=(1, 2))
    if metric.name == "rmse":
        return errors, lambda means: root_mean_square(means.T).mean(axis=0)
    std = safe_std(truth.values)[:, None]
    errors /= np.where(std > 0, std, 1)
    return errors, lambda means: np.square(means).mean(axis=(1, 2))


def _fit_sharpness(probabilities: Floats, truth: Targets) -> float:
    """Temperature scaling (Guo et al., 2017), by Newton's method on the convex log loss."""
    logs = np.log(probabilities.clip(MIN_PROBABILITY))  # (rows, classes)
    at_truth = _at_true_class(logs, truth)
    sharpness, prior = 1.0, SHARPNESS_PRIOR_STD**-2
    for _ in range(NEWTON_STEPS):
        powers = np.exp(sharpness * logs)
        powers /= powers.sum(axis=1, keepdims=True)
        mean = (powers * logs).sum(axis=1)
        gradient = (mean - at_truth).sum() + prior * (sharpness - 1)
        curvature = (powers * np.square(logs - mean[:, None])).sum() + prior
        step = float(np.clip(gradient / curvature, -sharpness / 2, sharpness / 2))
        sharpness = min(max(sharpness - step, MIN_SHARPNESS), MAX_SHARPNESS)
    return sharpness


def _at_true_class(by_class: Floats, truth: Targets) -> Floats:
    return by_class[np.arange(len(by_class)), truth.values.astype(np.intp)]
