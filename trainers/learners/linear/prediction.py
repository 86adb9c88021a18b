"""Predicting with the linear models of one trial."""

import numpy as np
from scipy import special

from ...data.npz import Arrays, section
from ...data.types import Floats, Inputs, TaskType
from ..iterative.ngram_features import chunks
from .features import LinearFeatures

# A row's sparse inputs, roughly, when sizing a chunk.
ENTRIES_PER_ROW = 100


def as_outputs(task: TaskType, scores: Floats) -> Floats:
    """Probabilities from logits. The scores of a regression are its outputs."""
    if task == "binary":
        return special.expit(np.concatenate([-scores, scores], axis=-1))
    return special.softmax(scores, axis=-1) if task == "multiclass" else scores


class LinearPredictor:
    """Predicts the mean of the trial's fold models."""

    def __init__(self, task: TaskType, artifacts: Arrays) -> None:
        self._task, self._features = task, LinearFeatures(section(artifacts, "features"))
        self._weights = artifacts["parameters"]  # (folds, inputs + 1, outputs)
        self._shift, self._scale = artifacts["shift"][:, None], artifacts["scale"][:, None]

    def predict(self, inputs: Inputs) -> Floats:
        folds, _, outputs = self._weights.shape
        per_row = folds * (self._features.dense_width + ENTRIES_PER_ROW * outputs)
        parts = (as_outputs(self._task, self._scores(chunk)) for chunk in chunks(inputs, per_row))
        return np.concatenate([(self._shift + self._scale * part).mean(axis=0) for part in parts])

    def _scores(self, inputs: Inputs) -> Floats:
        """(folds, rows, outputs)"""
        features, weights, split = self._features, self._weights, self._features.dense_width
        folds = np.arange(len(weights))
        # In float64, so that a row's prediction does not depend on the rows that come with it.
        scores = features.dense(inputs, folds).astype(np.float64) @ weights[:, :split]
        rows, columns, values = features.entries(inputs, folds)
        fold, row = np.divmod(rows, len(inputs))
        np.add.at(scores, (fold, row), values[:, None] * weights[fold, split + columns])
        return scores + weights[:, -1:]
