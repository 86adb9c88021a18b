"""Predicting with the boosters of one trial.

A fold model is one booster, or one for each of several targets. Its parameters are those boosters
in LightGBM's text format, as an array of byte strings.
"""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np

from ...data.npz import Arrays, section
from ...data.types import Floats, Inputs, TaskType
from ..iterative.fold_model import Parameters
from ..iterative.ngram_features import chunks
from .features import TreeFeatures

# For fewer rows, waking other threads takes longer than the work, above all on a busy machine.
MIN_ROWS_FOR_THREADS = 1_000
OPENMP_DEFAULT_THREADS = 0


def load_boosters(parameters: Parameters) -> list[lightgbm.Booster]:
    return [lightgbm.Booster(model_str=text.decode()) for text in parameters.tolist()]


def as_outputs(task: TaskType, by_booster: Sequence[Any]) -> Floats:
    """(rows, classes or targets), from what LightGBM predicts."""
    if task == "multiclass":
        return by_booster[0]
    return np.array([1 - by_booster[0], by_booster[0]] if task == "binary" else by_booster).T


class BoostingPredictor:
    """Predicts the mean of the trial's fold models."""

    def __init__(self, task: TaskType, artifacts: Arrays) -> None:
        self._task, self._features = task, TreeFeatures(section(artifacts, "features"))
        self._boosters = [load_boosters(each) for each in artifacts["parameters"]]
        self._shift, self._scale = artifacts["shift"][:, None], artifacts["scale"][:, None]

    def predict(self, inputs: Inputs) -> Floats:
        if not len(inputs):
            return np.zeros((0, self._shift.shape[2]))
        threads = 1 if len(inputs) < MIN_ROWS_FOR_THREADS else OPENMP_DEFAULT_THREADS
        folds, parts = np.arange(len(self._boosters)), []
        per_row = len(folds) * (self._features.width(inputs) + self._shift.shape[2])
        for chunk in chunks(inputs, per_row):
            outputs = [
                as_outputs(self._task, [each.predict(x, num_threads=threads) for each in boosters])
                for boosters, x in zip(
                    self._boosters, self._features.dense(chunk, folds), strict=True
                )
            ]
            parts.append((self._shift + self._scale * np.array(outputs)).mean(axis=0))
        return np.concatenate(parts)
