"""Each member's best weights so far, and its scores."""

import numpy as np

from ..data.types import Floats, Rows
from ..models.parameters import StackedParameters


class BestWeights:
    """Scores have two columns: the signed metric, then the validation loss that breaks its ties."""

    def __init__(self, weights: StackedParameters) -> None:
        self.weights = weights
        self.latest, self.lowest = (np.full((weights.models, 2), np.inf) for _ in range(2))
        self.train_loss = np.zeros(weights.models)
        self.epoch = np.zeros(weights.models, dtype=int)
        self.progress = np.zeros(weights.models)  # through the schedule

    @property
    def losses(self) -> Floats:
        """On the validation rows, of the best weights."""
        return self.lowest[:, 1]

    def record(
        self, models: Rows, scores: Floats, weights: StackedParameters, epoch: int, progress: float
    ) -> None:
        """`scores` and `weights` are of `members` alone."""
        self.latest[models] = scores
        for position, model in enumerate(models.tolist()):
            if scores[position].tolist() < self.lowest[model].tolist():
                self.lowest[model] = scores[position]
                self.epoch[model], self.progress[model] = epoch, progress
                self.weights.copy_member(model, weights, position)

    def reopened(self, models: Rows, weights: StackedParameters) -> "BestWeights":
        """A copy in which these members start again, from `weights`."""
        copy = BestWeights(self.weights.zeros())
        copy.adopt(self, np.arange(self.weights.models))
        copy.lowest[models] = np.inf
        for position, model in enumerate(models.tolist()):
            copy.weights.copy_member(model, weights, position)
        return copy

    def adopt(self, other: "BestWeights", models: Rows) -> None:
        for name in ("latest", "lowest", "train_loss", "epoch", "progress"):
            getattr(self, name)[models] = getattr(other, name)[models]
        for model in models.tolist():
            self.weights.copy_member(model, other.weights, model)

    def leaders(self, folds: int) -> Rows:
        """For each rotation, the restart that validates best."""
        if self.weights.models == folds:
            return np.arange(folds)
        score, loss = self.lowest.reshape(-1, folds, 2).T  # each (rotations, restarts)
        return np.lexsort((loss, score))[:, 0] * folds + np.arange(folds)
