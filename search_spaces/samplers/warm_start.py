"""An earlier job's trials, moved into this job's space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .base import Observation
from .encoding import ABSENT, Encoding
from .history import History


@dataclass(frozen=True)
class EarlierJob:
    history: History
    is_shared: np.ndarray  # (hyperparameters,): whether the earlier job says anything about each
    encoding: Encoding

    @classmethod
    def of(
        cls, trials: Sequence[Observation], encoding: Encoding, n_objectives: int
    ) -> "EarlierJob | None":
        """None if the trials have nothing to teach."""
        history = History.of(trials, encoding, n_objectives)
        coordinates = encoding.encode([trial.config for trial in trials])
        is_shared = ~np.isnan(coordinates).all(axis=0)
        if history.failed.all() or not is_shared.any():
            return None
        is_moved = np.array([not encoding.holds(trial.config) for trial in trials])
        # An option that is gone must not be taken for another.
        points = np.where(np.isnan(coordinates), ABSENT, history.points)
        return cls(History(points, history.losses, is_moved), is_shared, encoding)

    def best_point(self, random: np.random.Generator) -> np.ndarray:
        """With the hyperparameters that are new drawn at random."""
        history = self.history.demoted()
        point = history.points[[np.argmin(history.scalarised(random))]]
        is_known = self.is_shared & (point >= 0)
        return self.encoding.snap(np.where(is_known, point, random.random(point.shape)))
