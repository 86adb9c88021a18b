"""The artifacts and predictions of the trials that could still be chosen, kept on disk."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from foldwise.trainers.data.npz import Arrays, load_arrays, section
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.selection import Candidate, Costs, deliverable, shortlist
from foldwise.trainers.evaluation.trial_result import (
    FoldScores,
    Predictions,
    TrialResult,
    predictions_from,
    score_folds,
)

from ..resources.disk import atomic_write


class CandidateStore:
    """A trial that only a fold of the nested estimate could choose keeps just its predictions."""

    def __init__(
        self,
        folder: Path,
        problem: Problem,
        ensemble: bool,
        finished: Mapping[int, FoldScores],
        costs: Mapping[int, Costs],
        families: Mapping[int, Hashable],
    ) -> None:
        """The caller keeps `costs` and `families` up to date for the trials that it adds."""
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._problem, self._ensemble, self._costs = folder, problem, ensemble, costs
        self._families = families
        self._scores = {trial: s for trial, s in finished.items() if self._file(trial).exists()}
        self.refitted = {trial for trial in finished if self._file(trial, is_refit=True).exists()}
        self.with_weights = self._deliverable(self._scores)

    def __bool__(self) -> bool:
        return bool(self._scores)

    def add_if_shortlisted(self, trial: int, result: TrialResult) -> None:
        scores = self._scores | {trial: result.validation}
        if trial not in shortlist(
            self._problem, scores, self._ensemble, self._costs, self._families
        ):
            return
        is_deliverable = trial in self._deliverable(scores)
        kept = result if is_deliverable else replace(result, artifacts={})
        _write(self._file(trial), kept.to_arrays())
        self._scores = scores
        if is_deliverable:
            self.with_weights.add(trial)

    def add_refit(self, trial: int, result: TrialResult) -> None:
        _write(self._file(trial, is_refit=True), result.to_arrays())
        self.refitted.add(trial)

    def evict(self) -> None:
        """Delete the trials that were overtaken. Refits stay, since they may still be the best.

        Call once the new trial is in the database, so that a crash cannot lose both.
        """
        if not self._scores:
            return
        kept = shortlist(self._problem, self._scores, self._ensemble, self._costs, self._families)
        for trial in self._scores.keys() - kept:
            del self._scores[trial]
            self._file(trial).unlink()
        had_weights, self.with_weights = self.with_weights, self._deliverable(self._scores)
        for trial in (had_weights & kept) - self.with_weights:
            _write(self._file(trial), _without_artifacts(self._file(trial)))

    def load(self) -> dict[int, Candidate]:
        return {
            trial: self._candidate(trial, scores, _predictions(self._file(trial)))
            for trial, scores in self._scores.items()
        }

    def load_refits(self, only: int | None) -> dict[int, Candidate]:
        """All of them for an ensemble, or else that of the one trial that is the model."""
        wanted = self.refitted if only is None else self.refitted & {only}
        each = {trial: _predictions(self._file(trial, is_refit=True)) for trial in sorted(wanted)}
        return {
            trial: self._candidate(trial, score_folds(self._problem, p)[0], p)
            for trial, p in each.items()
        }

    def artifacts(self, trial: int) -> Arrays:
        """Those of its refit, if it has had one."""
        return section(load_arrays(self._file(trial, trial in self.refitted)), "networks")

    def _candidate(self, trial: int, scores: FoldScores, predictions: Predictions) -> Candidate:
        return Candidate(scores, predictions, self._costs[trial], self._families.get(trial))

    def _deliverable(self, scores: Mapping[int, FoldScores]) -> set[int]:
        return (
            deliverable(self._problem, scores, self._ensemble, self._costs, self._families)
            if scores
            else set()
        )

    def _file(self, trial: int, is_refit: bool = False) -> Path:
        return self._folder / f"{trial}{'-last' * is_refit}.npz"


def _write(file: Path, arrays: Arrays) -> None:
    with atomic_write(file) as out:
        np.savez(out, allow_pickle=False, **arrays)


def _without_artifacts(file: Path) -> Arrays:
    with np.load(file, allow_pickle=False) as archive:
        return {name: archive[name] for name in archive if not name.startswith("networks/")}


def _predictions(file: Path) -> Predictions:
    return predictions_from(_without_artifacts(file))
