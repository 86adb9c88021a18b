"""Each member's best weights so far, and its scores."""

import numpy as np

from .data import Floats, Rows
from .stack import Stack


class Standings:
    """Scores have two columns: the signed metric, then the validation loss that breaks its ties."""

    def __init__(self, weights: Stack) -> None:
        self.weights = weights
        self.latest, self.lowest = (np.full((weights.members, 2), np.inf) for _ in range(2))
        self.train_loss = np.zeros(weights.members)
        self.epoch = np.zeros(weights.members, dtype=int)
        self.progress = np.zeros(weights.members)  # through the schedule

    @property
    def losses(self) -> Floats:
        """On the validation rows, of the best weights."""
        return self.lowest[:, 1]

    def record(
        self, members: Rows, scores: Floats, weights: Stack, epoch: int, progress: float
    ) -> None:
        """`scores` and `weights` are of `members` alone."""
        self.latest[members] = scores
        for position, member in enumerate(members.tolist()):
            if scores[position].tolist() < self.lowest[member].tolist():
                self.lowest[member] = scores[position]
                self.epoch[member], self.progress[member] = epoch, progress
                self.weights.copy_member(member, weights, position)

    def reopened(self, members: Rows, weights: Stack) -> "Standings":
        """A copy in which these members start again, from `weights`."""
        copy = Standings(self.weights.zeros())
        copy.adopt(self, np.arange(self.weights.members))
        copy.lowest[members] = np.inf
        for position, member in enumerate(members.tolist()):
            copy.weights.copy_member(member, weights, position)
        return copy

    def adopt(self, other: "Standings", members: Rows) -> None:
        for name in ("latest", "lowest", "train_loss", "epoch", "progress"):
            getattr(self, name)[members] = getattr(other, name)[members]
        for member in members.tolist():
            self.weights.copy_member(member, other.weights, member)

    def leaders(self, rotations: int) -> Rows:
        """For each rotation, the restart that validates best."""
        if self.weights.members == rotations:
            return np.arange(rotations)
        score, loss = self.lowest.reshape(-1, rotations, 2).T  # each (rotations, restarts)
        return np.lexsort((loss, score))[:, 0] * rotations + np.arange(rotations)
