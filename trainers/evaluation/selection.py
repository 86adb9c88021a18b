"""Choosing the delivered model from the trials, on validation rows alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..inference.ensemble import Ensemble
from .ensemble_fit import fit_blend
from .problem import Problem
from .refit import holdout_free_folds
from .trial_result import FoldScores, PooledPredictions, Predictions, pool_test_predictions

# An ensemble is picked from this many of the best trials.
POOL = 12
# A handful of weights are settled long before this many predicted values.
MAX_WEIGHTING_VALUES = 200_000
# Out-of-fold predictions come from one member each. The mean of several members is less sure of
# itself without being more often wrong, so it wants this much more sharpness.
SHARPNESS_OF_A_MEAN = 1.05

# A view is the rotations whose validation rows make one choice.
FoldSubsets = Sequence[Sequence[int]]


@dataclass(frozen=True)
class Candidate:
    validation: FoldScores
    predictions: Predictions


@dataclass(frozen=True)
class Selection:
    ensemble: Ensemble
    threshold: float | None
    held_out: PooledPredictions  # rows that had no part in making their own prediction


def shortlist(problem: Problem, scores: Mapping[int, FoldScores], ensemble: bool) -> set[int]:
    """The trials that `select` could still choose, whatever trials come later."""
    views: list[Sequence[int]] = [range(len(problem.splits.folds))]
    if not len(problem.splits.holdout):
        views += _nested_views(problem)
    kept = POOL if ensemble else 1
    return {trial for ranking in _rankings(problem, scores, views) for trial in ranking[:kept]}


def select(
    problem: Problem,
    candidates: Mapping[int, Candidate],
    ensemble: bool,
    refits: Mapping[int, Candidate] | None = None,
) -> Selection:
    """A trial in `last_fits` must be delivered as its last fit left it."""
    splits, refits = problem.splits, refits or {}
    everywhere = range(len(splits.folds))
    latest = {**candidates, **refits}
    if splits.by_time:
        # A last fit has trained on the validation rows, so its trial is judged in its place. And
        # a trial without one lacks the latest rows, however well it validates.
        judged = {t: each for t, each in candidates.items() if t in refits} or candidates
    else:
        judged = latest
    (blend,) = _choose(problem, judged, [everywhere], ensemble)
    threshold, unseen = held_out_predictions(
        problem, _blended(judged, [blend] * len(everywhere), blend)
    )
    if not len(splits.holdout):
        # A rotation's test rows are validation rows of another, so each rotation makes its own
        # choice, and that procedure is what the estimate measures. Last fits have seen those rows.
        own = _choose(problem, candidates, _nested_views(problem), ensemble)
        unseen = pool_test_predictions(problem, _blended(candidates, own, own[0]))
    elif splits.by_time:
        unseen = _on_holdout(problem, latest, blend)
    elif refits:
        unseen = _witnessed(problem, latest, ensemble)
    return Selection(blend, threshold, unseen.at_threshold(threshold))


def refit_order(problem: Problem, candidates: Mapping[int, Candidate], ensemble: bool) -> list[int]:
    """The trials that most deserve a last fit come first: the chosen ones, then the next best."""
    everywhere = [range(len(problem.splits.folds))]
    (blend,) = _choose(problem, candidates, everywhere, ensemble)
    (ranking,) = _rankings(problem, _scores(candidates), everywhere)
    return list(dict.fromkeys([*blend.shares, *ranking]))


def held_out_predictions(
    problem: Problem, predictions: Predictions
) -> tuple[float | None, PooledPredictions]:
    """The cut-off that all validation rows choose, and the rows that an estimate may use."""
    splits = problem.splits
    validation = np.concatenate([fold.validation for fold in splits.folds])
    threshold = problem.metric.threshold(
        problem.targets.values[validation], np.concatenate(predictions.validation)
    )
    if len(splits.holdout):
        return threshold, PooledPredictions(splits.holdout, predictions.holdout, None).at_threshold(
            threshold
        )
    return threshold, pool_test_predictions(problem, predictions).at_threshold(threshold)


def _nested_views(problem: Problem) -> FoldSubsets:
    """For each rotation, those whose validation rows may choose the trials that it tests."""
    folds = range(len(problem.splits.folds))
    # By time, earlier rotations validate on its past. Otherwise one validates on its test rows.
    return [range(0 if problem.splits.by_time else i, i + 1) for i in folds]


def _witnessed(
    problem: Problem, latest: Mapping[int, Candidate], ensemble: bool
) -> PooledPredictions:
    """The holdout, as the members that never trained on it would choose and predict alone."""
    (blend,) = _choose(problem, latest, [holdout_free_folds(problem.splits)], ensemble)
    return _on_holdout(problem, latest, blend)


def _on_holdout(
    problem: Problem, candidates: Mapping[int, Candidate], blend: Ensemble
) -> PooledPredictions:
    each = {trial: candidates[trial].predictions.holdout for trial in blend.shares}
    return PooledPredictions(problem.splits.holdout, blend.combine(each), None)


def _choose(
    problem: Problem, candidates: Mapping[int, Candidate], views: FoldSubsets, ensemble: bool
) -> list[Ensemble]:
    rankings = _rankings(problem, _scores(candidates), views)
    if not ensemble:
        return [Ensemble({ranking[0]: 1.0}) for ranking in rankings]
    return [
        _weigh(problem, {trial: candidates[trial] for trial in ranking[:POOL]}, view)
        for ranking, view in zip(rankings, views, strict=True)
    ]


def _weigh(problem: Problem, pool: Mapping[int, Candidate], view: Sequence[int]) -> Ensemble:
    targets = problem.targets
    rows = np.concatenate([problem.splits.folds[i].validation for i in view])
    stride = math.ceil(len(rows) * max(4, targets.outputs) / MAX_WEIGHTING_VALUES)
    predicted = {
        trial: np.concatenate([each.predictions.validation[i] for i in view])[::stride]
        for trial, each in pool.items()
    }
    truth = replace(targets, values=targets.values[rows[::stride]])
    blend = fit_blend(predicted, truth, problem.metric)
    if targets.task == "regression" or len(view) == 1 or problem.splits.by_time:
        return blend
    return replace(blend, sharpness=blend.sharpness * SHARPNESS_OF_A_MEAN)


def _scores(candidates: Mapping[int, Candidate]) -> dict[int, FoldScores]:
    return {trial: candidate.validation for trial, candidate in candidates.items()}


def _rankings(
    problem: Problem, scores: Mapping[int, FoldScores], views: FoldSubsets
) -> list[list[int]]:
    """For each view, the trials from best to worst; the earlier trial wins a tie."""
    trials = np.array(sorted(scores))
    folds = np.array([scores[trial].folds for trial in trials.tolist()], dtype=float)
    # A fold that cannot define the metric does so for no trial, and so favours none.
    losses = np.nan_to_num(problem.metric.sign * folds)  # (trials, rotations)
    # The reported mean, to the last bit, so that the first is the job's `best` even in a tie.
    overall = problem.metric.sign * np.array([scores[trial].mean for trial in trials.tolist()])
    means = (
        overall if len(v) == folds.shape[1] else losses[:, list(v)].mean(axis=1) for v in views
    )
    orders = (mean.argsort(kind="stable") for mean in means)
    return [trials[order].tolist() for order in orders]


def _blended(
    candidates: Mapping[int, Candidate], by_rotation: Sequence[Ensemble], overall: Ensemble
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
