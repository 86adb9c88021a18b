"""Choosing the delivered model from the trials, on validation rows alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .blend import Blend
from .outcome import Pooled, Predictions, Scores, pool_tests
from .problem import Problem


@dataclass(frozen=True)
class Candidate:
    validation: Scores
    predictions: Predictions


@dataclass(frozen=True)
class Selection:
    blend: Blend
    threshold: float | None
    unseen: Pooled  # rows that had no part in making their own prediction


def shortlist(problem: Problem, scores: Mapping[int, Scores], ensemble: bool) -> set[int]:
    """The trials that `select` could still choose, whatever trials come later."""
    everywhere = range(len(problem.splits.rotations))
    views: list[Sequence[int]] = [everywhere]
    if not len(problem.splits.holdout):
        views += [[rotation] for rotation in everywhere]
    return {_ranked(problem, scores, rotations)[0] for rotations in views}


def select(problem: Problem, candidates: Mapping[int, Candidate], ensemble: bool) -> Selection:
    everywhere = range(len(problem.splits.rotations))
    blend = _choose(problem, candidates, everywhere)
    # A rotation's test rows are validation rows of another, so without a holdout each rotation
    # makes its own choice, and that procedure is what the estimate measures.
    has_holdout = len(problem.splits.holdout) > 0
    own = [blend if has_holdout else _choose(problem, candidates, [i]) for i in everywhere]
    delivered = _blended(candidates, [blend] * len(everywhere), blend)
    threshold, unseen = unseen_rows(problem, _blended(candidates, own, blend))
    if not has_holdout:
        threshold = unseen_rows(problem, delivered)[0]
    return Selection(blend, threshold, unseen)


def unseen_rows(problem: Problem, predictions: Predictions) -> tuple[float | None, Pooled]:
    """The cut-off that all validation rows choose, and the rows that an estimate may use."""
    splits = problem.splits
    validation = np.concatenate([rotation.validation for rotation in splits.rotations])
    threshold = problem.metric.threshold(
        problem.targets.values[validation], np.concatenate(predictions.validation)
    )
    if not len(splits.holdout):
        return threshold, pool_tests(problem, predictions)
    thresholds = None if threshold is None else np.full(len(splits.holdout), threshold)
    return threshold, Pooled(splits.holdout, predictions.holdout, thresholds)


def _choose(
    problem: Problem, candidates: Mapping[int, Candidate], rotations: Sequence[int]
) -> Blend:
    scores = {trial: candidate.validation for trial, candidate in candidates.items()}
    return Blend({_ranked(problem, scores, rotations)[0]: 1.0})


def _ranked(problem: Problem, scores: Mapping[int, Scores], rotations: Sequence[int]) -> list[int]:
    """Best first on those rotations' validation rows; the earlier trial wins a tie."""

    def loss(trial: int) -> float:
        folds = np.array(scores[trial].folds, dtype=float)
        return problem.metric.sign * float(folds[list(rotations)].mean())

    return sorted(sorted(scores), key=loss)


def _blended(
    candidates: Mapping[int, Candidate], by_rotation: Sequence[Blend], overall: Blend
) -> Predictions:
    each = {trial: candidate.predictions for trial, candidate in candidates.items()}
    return Predictions(
        [
            b.combine({t: each[t].validation[i] for t in b.shares})
            for i, b in enumerate(by_rotation)
        ],
        [b.combine({t: each[t].test[i] for t in b.shares}) for i, b in enumerate(by_rotation)],
        overall.combine({trial: each[trial].holdout for trial in overall.shares}),
    )
