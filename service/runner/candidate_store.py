"""The artifacts and predictions of the trials that could still be chosen, kept on disk."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from foldwise.trainers.data.npz import Arrays, load_arrays, section
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.selection import Candidate, shortlist
from foldwise.trainers.evaluation.trial_result import (
    FoldScores,
    Predictions,
    TrialResult,
    predictions_from,
    score_folds,
)

from ..resources.disk import atomic_write


class CandidateStore:
    def __init__(
        self, folder: Path, problem: Problem, ensemble: bool, finished: Mapping[int, FoldScores]
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._problem, self._ensemble = folder, problem, ensemble
        self._scores = {trial: s for trial, s in finished.items() if self._file(trial).exists()}
        self.refitted = {trial for trial in finished if self._file(trial, is_refit=True).exists()}

    def __bool__(self) -> bool:
        return bool(self._scores)

    def add_if_top_k(self, trial: int, result: TrialResult) -> None:
        scores = self._scores | {trial: result.validation}
        if trial in shortlist(self._problem, scores, self._ensemble):
            self._write(self._file(trial), result)
            self._scores = scores

    def add_refit(self, trial: int, result: TrialResult) -> None:
        self._write(self._file(trial, is_refit=True), result)
        self.refitted.add(trial)

    def evict(self) -> None:
        """Delete the trials that were overtaken. Refits stay, since they may still be the best.

        Call once the new trial is in the database, so that a crash cannot lose both.
        """
        kept = shortlist(self._problem, self._scores, self._ensemble) if self._scores else set()
        for trial in self._scores.keys() - kept:
            del self._scores[trial]
            self._file(trial).unlink()

    def load(self) -> dict[int, Candidate]:
        return {
            t: Candidate(scores, _predictions(self._file(t))) for t, scores in self._scores.items()
        }

    def load_refits(self, best: int) -> dict[int, Candidate]:
        """Without an ensemble, only the best trial's, since that is the model."""
        wanted = self.refitted if self._ensemble else self.refitted & {best}
        each = {trial: _predictions(self._file(trial, is_refit=True)) for trial in sorted(wanted)}
        return {t: Candidate(score_folds(self._problem, p)[0], p) for t, p in each.items()}

    def artifacts(self, trial: int) -> Arrays:
        """Those of its refit, if it has had one."""
        return section(load_arrays(self._file(trial, trial in self.refitted)), "networks")

    def _write(self, file: Path, result: TrialResult) -> None:
        with atomic_write(file) as out:
            np.savez(out, allow_pickle=False, **result.to_arrays())

    def _file(self, trial: int, is_refit: bool = False) -> Path:
        return self._folder / f"{trial}{'-last' * is_refit}.npz"


def _predictions(file: Path) -> Predictions:
    with np.load(file, allow_pickle=False) as archive:
        return predictions_from({n: archive[n] for n in archive if not n.startswith("networks/")})
