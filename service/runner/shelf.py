"""The networks and predictions of the trials that could still be chosen, kept on disk."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from foldwise.trainers.model_files import load_arrays
from foldwise.trainers.outcome import Arrays, Outcome, Scores, predictions_from, section
from foldwise.trainers.problem import Problem
from foldwise.trainers.selection import Candidate, shortlist


class Shelf:
    def __init__(
        self, folder: Path, problem: Problem, ensemble: bool, finished: Mapping[int, Scores]
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._problem, self._ensemble = folder, problem, ensemble
        self._scores = {trial: s for trial, s in finished.items() if self._file(trial).exists()}

    def __bool__(self) -> bool:
        return bool(self._scores)

    def offer(self, trial: int, outcome: Outcome) -> None:
        scores = self._scores | {trial: outcome.validation}
        if trial in shortlist(self._problem, scores, self._ensemble):
            np.savez(self._file(trial), allow_pickle=False, **outcome.to_arrays())
            self._scores = scores

    def tidy(self) -> None:
        """Call once the newcomer is in the store, so that a crash cannot lose both."""
        kept = shortlist(self._problem, self._scores, self._ensemble) if self._scores else set()
        for trial in self._scores.keys() - kept:
            del self._scores[trial]
            self._file(trial).unlink()

    def candidates(self) -> dict[int, Candidate]:
        return {trial: self._candidate(trial) for trial in self._scores}

    def networks(self, trial: int) -> Arrays:
        return section(load_arrays(self._file(trial)), "networks")

    def _candidate(self, trial: int) -> Candidate:
        with np.load(self._file(trial), allow_pickle=False) as archive:
            arrays = {name: archive[name] for name in archive if not name.startswith("networks/")}
        return Candidate(self._scores[trial], predictions_from(arrays))

    def _file(self, trial: int) -> Path:
        return self._folder / f"{trial}.npz"
