"""A trial's scores, predictions and artifacts, as plain arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.npz import Arrays, section
from ..data.types import Floats, Rows
from .magnitudes import safe_std
from .problem import Problem


@dataclass(frozen=True)
class FoldScores:
    mean: float
    std: float
    folds: list[float | None]  # None where the metric is undefined on a fold

    @classmethod
    def over(cls, values: Sequence[float], mean: float | None = None) -> "FoldScores":
        defined = [value for value in values if not math.isnan(value)]
        return cls(
            mean=float(np.mean(defined)) if mean is None else mean,
            std=float(safe_std(np.array(defined))) if defined else 0.0,
            folds=[None if math.isnan(value) else float(value) for value in values],
        )


@dataclass(frozen=True)
class Predictions:
    validation: list[Floats]  # for each fold, by that fold's model
    test: list[Floats]
    holdout: Floats  # the mean over the fold models


@dataclass(frozen=True)
class TrialResult:
    train: FoldScores
    validation: FoldScores
    test: FoldScores
    predictions: Predictions
    artifacts: Arrays  # what the learner needs to predict later; opaque to everything else
    weights: int  # of one network, biases included
    remaining_weights: int  # after pruning or growth, in the largest fold model

    def to_arrays(self) -> Arrays:
        """Return the predictions and artifacts as one flat dictionary, for `numpy.savez`."""
        predictions = self.predictions
        return {
            "holdout": predictions.holdout,
            **{f"validation/{i}": part for i, part in enumerate(predictions.validation)},
            **{f"test/{i}": part for i, part in enumerate(predictions.test)},
            # Stored files have this prefix, whatever the learner.
            **{f"networks/{name}": array for name, array in self.artifacts.items()},
        }


def predictions_from(arrays: Arrays) -> Predictions:
    validation, test = (list(section(arrays, part).values()) for part in ("validation", "test"))
    return Predictions(validation, test, arrays["holdout"])


@dataclass(frozen=True)
class PooledPredictions:
    """Predictions for rows of any folds, each with its threshold if the metric has one."""

    rows: Rows
    predicted: Floats
    thresholds: Floats | None = None

    def at_threshold(self, threshold: float | None) -> "PooledPredictions":
        thresholds = None if threshold is None else np.full(len(self.rows), threshold)
        return PooledPredictions(self.rows, self.predicted, thresholds)


def pool_test_predictions(problem: Problem, predictions: Predictions) -> PooledPredictions:
    rows, by_fold = [fold.test for fold in problem.splits.folds], _thresholds(problem, predictions)
    thresholds = None if by_fold[0] is None else np.repeat(np.array(by_fold), list(map(len, rows)))
    return PooledPredictions(np.concatenate(rows), np.concatenate(predictions.test), thresholds)


def score_folds(problem: Problem, predictions: Predictions) -> tuple[FoldScores, FoldScores]:
    """Return validation and test scores. Any threshold is fitted on the validation rows."""
    truth, metric, splits = problem.targets.values, problem.metric, problem.splits
    validation, test = [], []
    for i, threshold in enumerate(_thresholds(problem, predictions)):
        fold, predicted = splits.folds[i], predictions.validation[i]
        validation.append(metric.score(truth[fold.validation], predicted, threshold))
        test.append(metric.score(truth[fold.test], predictions.test[i], threshold))
    test_mean = None
    if splits.kind == "leave_one_out":
        # One row defines no AUROC or R2, and the mean of its RMSEs would be the MAE.
        pooled = pool_test_predictions(problem, predictions)
        test_mean = metric.score(truth[pooled.rows], pooled.predicted, pooled.thresholds)
    return FoldScores.over(validation), FoldScores.over(test, test_mean)


def _thresholds(problem: Problem, predictions: Predictions) -> list[float | None]:
    return [
        problem.metric.threshold(problem.targets.values[fold.validation], predicted)
        for fold, predicted in zip(problem.splits.folds, predictions.validation, strict=True)
    ]
