"""The trials that have ended, as the arrays that a model is fitted on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..pareto import pareto_front
from .base import Observation
from .encoding import Encoding


class History(NamedTuple):
    points: np.ndarray  # (trials, hyperparameters)
    losses: np.ndarray  # (trials, objectives), NaN where there is none
    # (trials,): the losses only hint at the point's. The trial was stopped early or, in an earlier
    # job, had a value that this space lacks.
    is_rough: np.ndarray

    @classmethod
    def of(
        cls, observations: Sequence[Observation], encoding: Encoding, n_objectives: int
    ) -> "History":
        return cls(
            encoding.snap(encoding.encode([each.config for each in observations])),
            np.array([each.losses for each in observations]).reshape(-1, n_objectives),
            np.array([each.stopped_early for each in observations], bool),
        )

    @property
    def failed(self) -> np.ndarray:
        return np.isnan(self.losses).all(axis=1)

    def joined(self, later: "History") -> "History":
        return History(*map(np.concatenate, zip(self, later, strict=True)))

    def take(self, rows: np.ndarray) -> "History":
        return History(*(column[rows] for column in self))

    def demoted(self) -> "History":
        """With no rough trial's first loss below the median of the others.

        A scheduler stops the trials that it finds behind, but a loss from partial training can
        still look good, as when training later overfits.
        """
        whole = self.losses[~self.is_rough & ~np.isnan(self.losses[:, 0]), 0]
        if not len(whole):
            return self
        losses = self.losses.copy()
        median = np.quantile(whole, 0.5, method="higher")
        losses[self.is_rough, 0] = np.maximum(losses[self.is_rough, 0], median)
        return self._replace(losses=losses)

    def scalarised(self, random: np.random.Generator) -> np.ndarray:
        """One loss between 0 and 1 for each trial, with new random weights on the objectives.

        It is the augmented Chebyshev function of ParEGO (Knowles, 2006), on ranks.
        """
        ranks = self.ranks()
        weighted = ranks * random.dirichlet(np.ones(ranks.shape[1]))
        return np.where(self.failed, 1, 0.95 * weighted.max(axis=1) + 0.05 * weighted.sum(axis=1))

    def ranks(self) -> np.ndarray:
        """Each loss as the share of trials that are better in that objective, or 1 for none."""
        better = [np.searchsorted(np.sort(each), each) for each in self.losses.T]
        return np.where(np.isnan(self.losses), 1, np.transpose(better) / max(len(self.losses), 1))

    def thinned(self, limit: int, random: np.random.Generator) -> "History":
        """At most `limit` trials, since a model's cost grows quickly with their number.

        Half are the best. The others are the latest, which correct the model where it has just been
        wrong, and a random sample, which keeps the shape of the whole space.
        """
        count = len(self.points)
        if count <= limit:
            return self
        if self.losses.shape[1] == 1:
            merit = self.losses[:, 0]
        else:
            merit = self.ranks().mean(axis=1)
            front = pareto_front(self.losses)
            merit[front] = -random.random(len(front))
        priority = random.random(count)
        priority[-(limit // 6) :] = -1
        priority[np.argpartition(merit, limit // 2)[: limit // 2]] = -1
        return self.take(np.sort(np.argpartition(priority, limit)[:limit]))
