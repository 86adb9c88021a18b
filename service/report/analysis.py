"""What a job's trials show about its hyperparameters, and which trials are tied."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.search_spaces.distributions import Distribution, Range
from foldwise.search_spaces.space import Space
from foldwise.trainers.data.types import Floats
from foldwise.trainers.evaluation.magnitudes import safe_std

from ..evaluation.estimate import t_95
from ..schemas.responses import Scores, Trial
from ..store.rows import StoredTrial
from .charts import drawable
from .formatting import value_text
from .objectives import Objective

MIN_TRIALS_FOR_IMPORTANCE = 8
MAX_BINS, TRIALS_PER_BIN = 6, 4


@dataclass(frozen=True)
class Axis:
    """A searched hyperparameter, and each scored trial's value of it."""

    name: str
    values: list[Any]  # None where it had no effect
    levels: dict[float, str] | None  # of a choice, those that were tried, in order of position
    is_log: bool
    positions: Floats  # from 0 to 1, or NaN


class SearchAnalysis:
    """The trials that have a score on one objective.

    `best` is the id of the job's best trial, where that may not be the one with the best score.
    """

    def __init__(
        self,
        space: Space,
        objective: Objective,
        trials: Sequence[StoredTrial],
        best: int | None = None,
    ) -> None:
        self._space, self.objective = space, objective
        self.scored = [trial for trial in trials if objective.score(trial) is not None]
        self.scores = drawable([objective.score(trial) for trial in self.scored])
        is_other = [trial.id != best for trial in self.scored]
        self.order = np.lexsort((objective.sign * self.scores, is_other))

    @cached_property
    def axes(self) -> list[Axis]:
        axes = (self._axis(name, each) for name, each in self._space.searched.items())
        return [a for a in axes if len(np.unique(a.positions[~np.isnan(a.positions)])) > 1]

    @property
    def best(self) -> StoredTrial:
        return self.scored[self.order[0]]

    def best_trials(self, count: int) -> list[StoredTrial]:
        return [self.scored[position] for position in self.order[:count]]

    def values_of(self, trial: Trial) -> dict[str, Any]:
        """Its configuration, by the names of the axes."""
        return self._space.by_entry(trial.config)

    def is_tied(self, trial: Trial) -> bool:
        """Whether a paired t-test over the folds fails to tell it from the best."""
        best, own = (np.array(validation(t).folds, dtype=float) for t in (self.best, trial))
        gaps = (own - best)[~np.isnan(own - best)]
        if len(gaps) < 2:
            return not gaps.any()
        margin = t_95(len(gaps) - 1) * safe_std(gaps) / np.sqrt(len(gaps) - 1)
        return bool(abs(gaps.mean()) <= margin)

    @cached_property
    def importance(self) -> dict[str, float]:
        """Each hyperparameter's adjusted R2 for the trials' ranks, taken one at a time."""
        if len(self.scored) < MIN_TRIALS_FOR_IMPORTANCE:
            return {}
        ranks = np.searchsorted(np.sort(self.scores), self.scores).astype(float)
        shares = {axis.name: _adjusted_r2(axis, ranks) for axis in self.axes}
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def main_axes(self, count: int) -> list[Axis]:
        """The most important ones, in the order of the space."""
        names = list(self.importance or (axis.name for axis in self.axes))[:count]
        return [axis for axis in self.axes if axis.name in names]

    def _axis(self, name: str, distribution: Distribution) -> Axis:
        configs = [self.values_of(trial) for trial in self.scored]
        values = [config.get(name) for config in configs]
        positions = [distribution.position(c[name]) if name in c else None for c in configs]
        if isinstance(distribution, Range):
            return Axis(name, values, None, distribution.is_log, np.array(positions, dtype=float))
        tried = sorted({position for position in positions if position is not None})
        levels = {position: value_text(distribution.at(position)) for position in tried}
        return Axis(name, values, levels, False, np.array(positions, dtype=float))


def validation(trial: Trial) -> Scores:
    assert trial.validation
    return trial.validation


def _adjusted_r2(axis: Axis, ranks: Floats) -> float:
    is_used = ~np.isnan(axis.positions)
    positions, ranks = axis.positions[is_used], ranks[is_used]
    bins = max(2, min(MAX_BINS, len(ranks) // TRIALS_PER_BIN))
    if len(np.unique(positions)) > bins and not (axis.levels and len(axis.levels) <= MAX_BINS):
        edges = np.quantile(positions, np.arange(1, bins) / bins)
        positions = np.searchsorted(edges, positions).astype(float)
    _, group, sizes = np.unique(positions, return_inverse=True, return_counts=True)
    if len(sizes) >= len(ranks) or not ranks.var():
        return 0.0
    within = np.square(ranks - (np.bincount(group, ranks) / sizes)[group]).sum()
    return max(0.0, float(1 - within / (len(ranks) - len(sizes)) / ranks.var(ddof=1)))
