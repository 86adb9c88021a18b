"""Each fold model's weights at its best validation epoch so far, and its scores."""

import numpy as np

from ..data.types import Floats, Rows
from ..models.parameters import StackedParameters
from ..models.stateful import Stateful


class BestWeights(Stateful):
    """Scores are (models, 2): the metric, signed so that lower is better, then the loss.

    Both are on validation rows, and the loss breaks the metric's ties.
    """

    _ARRAYS = ("last_scores", "scores", "train_loss", "epoch", "progress")
    checkpointed = ("weights", *_ARRAYS)

    def __init__(self, weights: StackedParameters) -> None:
        self.weights = weights
        self.scores = np.full((weights.models, 2), np.inf)  # at the best epoch
        self.epoch = np.zeros(weights.models, dtype=int)
        self.progress = np.zeros(weights.models)  # of the schedule at that epoch, from 0 to 1
        self.last_scores = self.scores.copy()  # at the latest epoch, as is `train_loss`
        self.train_loss = np.zeros(weights.models)

    @property
    def losses(self) -> Floats:
        return self.scores[:, 1]

    def update(
        self, models: Rows, scores: Floats, weights: StackedParameters, epoch: int, progress: float
    ) -> None:
        """Keep the weights of the models that improved. The arguments cover `models` only."""
        self.last_scores[models] = scores
        for position, model in enumerate(models.tolist()):
            if scores[position].tolist() < self.scores[model].tolist():
                self.scores[model] = scores[position]
                self.epoch[model], self.progress[model] = epoch, progress
                self.weights.copy_model(model, weights, position)

    def with_reset(self, models: Rows, weights: StackedParameters) -> "BestWeights":
        """Return a copy in which `models` have these weights, and no best score yet."""
        copy = BestWeights(self.weights.zeros())
        copy.copy_from(self, np.arange(self.weights.models))
        copy.scores[models] = np.inf
        for position, model in enumerate(models.tolist()):
            copy.weights.copy_model(model, weights, position)
        return copy

    def copy_from(self, other: "BestWeights", models: Rows) -> None:
        for name in self._ARRAYS:
            getattr(self, name)[models] = getattr(other, name)[models]
        for model in models.tolist():
            self.weights.copy_model(model, other.weights, model)

    def best_restarts(self, folds: int) -> Rows:
        """Return each fold's model with the best validation score."""
        metric, loss = self.scores.reshape(-1, folds, 2).T  # each (folds, restarts)
        return np.lexsort((loss, metric))[:, 0] * folds + np.arange(folds)
