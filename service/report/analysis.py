"""What a job's trials show about its hyperparameters, and which trials are tied."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.search_spaces.distributions import Range
from foldwise.trainers.data.types import Floats
from foldwise.trainers.evaluation.magnitudes import safe_std

from ..evaluation.estimate import t_95
from ..schemas.requests import JobSpec, metric_of
from ..schemas.responses import Scores, Trial
from .formatting import value_text

MIN_TRIALS_FOR_IMPORTANCE = 8
MAX_BINS, TRIALS_PER_BIN = 6, 4


@dataclass(frozen=True)
class Axis:
    """A searched hyperparameter, and each scored trial's value of it."""

    name: str
    values: list[Any]  # None where it had no effect
    levels: list[str] | None  # for a choice
    is_log: bool
    positions: Floats  # from 0 to 1, or NaN


class SearchAnalysis:
    def __init__(self, spec: JobSpec, trials: Sequence[Trial]) -> None:
        self.metric = metric_of(spec.metric)
        self.scored = [trial for trial in trials if trial.validation]
        self.scores = np.array([validation(trial).mean for trial in self.scored])
        self.order = np.argsort(self.metric.sign * self.scores, kind="stable")
        axes = (self._axis(name, each) for name, each in spec.parsed_space().searched.items())
        self.axes = [axis for axis in axes if len(set(axis.values) - {None}) > 1]

    def best_trials(self, count: int) -> list[Trial]:
        return [self.scored[position] for position in self.order[:count]]

    def is_tied(self, trial: Trial) -> bool:
        """Whether a paired t-test over the folds fails to tell it from the best."""
        best, own = (
            np.array(validation(t).folds, dtype=float) for t in (*self.best_trials(1), trial)
        )
        gaps = (own - best)[~np.isnan(own - best)]
        if len(gaps) < 2:
            return not gaps.any()
        margin = t_95(len(gaps) - 1) * safe_std(gaps) / np.sqrt(len(gaps) - 1)
        return bool(abs(gaps.mean()) <= margin)

    def importance(self) -> dict[str, float]:
        """Each hyperparameter's adjusted R2 for the trials' ranks, taken one at a time."""
        if len(self.scored) < MIN_TRIALS_FOR_IMPORTANCE:
            return {}
        ranks = np.searchsorted(np.sort(self.scores), self.scores).astype(float)
        shares = {axis.name: _adjusted_r2(axis, ranks) for axis in self.axes}
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def _axis(self, name: str, distribution: Any) -> Axis:
        present = [name in trial.config for trial in self.scored]
        raw = [trial.config.get(name) for trial in self.scored]
        positions = [
            distribution.position(v) if has else None for v, has in zip(raw, present, strict=True)
        ]
        if isinstance(distribution, Range):
            is_log = distribution.kind.startswith("log")
            return Axis(name, raw, None, is_log, np.array(positions, dtype=float))
        texts = [value_text(v) if has else None for v, has in zip(raw, present, strict=True)]
        levels = list(map(value_text, distribution.options))
        return Axis(name, texts, levels, False, np.array(positions, dtype=float))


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
