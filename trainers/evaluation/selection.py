"""Model selection: choosing the final trial or ensemble, on validation rows alone."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..inference.ensemble import Ensemble
from .ensemble_fit import fit_ensemble
from .problem import Problem
from .refit import holdout_free_folds
from .trial_result import FoldScores, PooledPredictions, Predictions, pool_test_predictions

# An ensemble is picked from this many of the best trials.
POOL_SIZE = 12
# And from this many of each family's best: a weaker family still helps, since it errs elsewhere.
POOL_SIZE_PER_FAMILY = 3
# A handful of weights converge long before this many predicted values.
MAX_FITTED_VALUES = 200_000
# Each out-of-fold prediction comes from one fold model. The mean of several is less confident
# without being more often wrong, so its inverse temperature is raised by this factor.
SHARPNESS_OF_A_MEAN = 1.05

# Each subset lists the folds on whose validation rows one selection is made.
FoldSubsets = Sequence[Sequence[int]]
# What a job trades against its metric: a trial's size, its latency, both or nothing.
Costs = tuple[float, ...]


@dataclass(frozen=True)
class Candidate:
    validation: FoldScores
    predictions: Predictions
    costs: Costs = ()
    family: Hashable = None


@dataclass(frozen=True)
class Selection:
    ensemble: Ensemble
    threshold: float | None
    held_out: PooledPredictions  # for rows that had no part in making their own prediction


def costs_no_more(costs: Costs, limits: Costs) -> bool:
    return all(cost <= limit for cost, limit in zip(costs, limits, strict=True))


def shortlist(
    problem: Problem,
    scores: Mapping[int, FoldScores],
    ensemble: bool,
    costs: Mapping[int, Costs] | None = None,
    families: Mapping[int, Hashable] | None = None,
) -> set[int]:
    """Return the trials that `select` could still choose, whatever trials come later."""
    subsets: list[Sequence[int]] = [range(len(problem.splits.folds))]
    if not len(problem.splits.holdout):
        subsets += _nested_subsets(problem)
    return _shortlist(problem, scores, ensemble, costs or {}, families or {}, subsets)


def deliverable(
    problem: Problem,
    scores: Mapping[int, FoldScores],
    ensemble: bool,
    costs: Mapping[int, Costs],
    families: Mapping[int, Hashable],
) -> set[int]:
    """Return the part of the shortlist that could be in the model, and not only in its estimate."""
    all_folds = [range(len(problem.splits.folds))]
    return _shortlist(problem, scores, ensemble, costs, families, all_folds)


def select(
    problem: Problem,
    candidates: Mapping[int, Candidate],
    ensemble: bool,
    refits: Mapping[int, Candidate] | None = None,
    within: Costs | None = None,
) -> Selection:
    """If a chosen trial is in `refits`, the final model must use its refit.

    Every choice, also each fold's own, is among the trials that cost no more than `within`.
    """
    splits, refits = problem.splits, refits or {}
    if within is not None:
        candidates = {
            t: each for t, each in candidates.items() if costs_no_more(each.costs, within)
        }
    all_folds = range(len(splits.folds))
    latest = {**candidates, **refits}
    compared: Mapping[int, Candidate] = latest
    if splits.by_time:
        # A refit has trained on the validation rows, so its original trial is compared instead.
        # A trial with no refit lacks the latest rows, however well it validates.
        compared = {t: each for t, each in candidates.items() if t in refits} or candidates
    elif not ensemble:
        # A refit's validation score is not comparable with those of trials that had none.
        compared = refits or candidates
    (chosen,) = _choose(problem, compared, [all_folds], ensemble)
    combined = _combine(compared, [chosen] * len(all_folds))
    threshold, held_out = held_out_predictions(problem, combined)
    if not len(splits.holdout):
        # One fold's test rows are another's validation rows, so each fold makes its own selection,
        # as in nested cross-validation. Refits have trained on those rows, and are left out.
        by_fold = _choose(problem, candidates, _nested_subsets(problem), ensemble)
        held_out = pool_test_predictions(problem, _combine(candidates, by_fold))
    elif refits:
        scored = chosen
        if ensemble and not splits.by_time:
            # Select and predict with only the fold models that never trained on the holdout.
            (scored,) = _choose(problem, latest, [holdout_free_folds(splits)], ensemble)
        held_out = PooledPredictions(splits.holdout, _combine(latest, [scored]).holdout)
    return Selection(chosen, threshold, held_out.at_threshold(threshold))


def refit_order(problem: Problem, candidates: Mapping[int, Candidate], ensemble: bool) -> list[int]:
    """Return the trials in the order to refit them: the chosen ones, then the next best."""
    all_folds = [range(len(problem.splits.folds))]
    (chosen,) = _choose(problem, candidates, all_folds, ensemble)
    (ranking,) = _rank_candidates(problem, candidates, all_folds)
    return list(dict.fromkeys([*chosen.shares, *ranking]))


def held_out_predictions(
    problem: Problem, predictions: Predictions
) -> tuple[float | None, PooledPredictions]:
    """Return the threshold fitted on all validation rows, and the holdout or else the test rows."""
    splits = problem.splits
    truth = problem.targets.values[np.concatenate([fold.validation for fold in splits.folds])]
    threshold = problem.metric.threshold(truth, np.concatenate(predictions.validation))
    if len(splits.holdout):
        held_out = PooledPredictions(splits.holdout, predictions.holdout)
    else:
        held_out = pool_test_predictions(problem, predictions)
    return threshold, held_out.at_threshold(threshold)


def _nested_subsets(problem: Problem) -> FoldSubsets:
    """For each fold, return those whose validation rows may select the trials that it tests."""
    folds = range(len(problem.splits.folds))
    # By time, earlier folds validate on its past. Otherwise another validates on its test rows.
    return [range(0 if problem.splits.by_time else i, i + 1) for i in folds]


def _choose(
    problem: Problem, candidates: Mapping[int, Candidate], subsets: FoldSubsets, ensemble: bool
) -> list[Ensemble]:
    rankings = _rank_candidates(problem, candidates, subsets)
    if not ensemble:
        return [Ensemble({ranking[0]: 1.0}) for ranking in rankings]
    families = {trial: each.family for trial, each in candidates.items()}
    return [
        _fit(problem, {trial: candidates[trial] for trial in _pool(ranking, families)}, folds)
        for ranking, folds in zip(rankings, subsets, strict=True)
    ]


def _pool(ranking: list[int], families: Mapping[int, Hashable]) -> list[int]:
    pool, ranks = [], Counter[Hashable]()
    for position, trial in enumerate(ranking):
        ranks[family := families.get(trial)] += 1
        if position < POOL_SIZE or ranks[family] <= POOL_SIZE_PER_FAMILY:
            pool.append(trial)
    return pool


def _fit(problem: Problem, pool: Mapping[int, Candidate], folds: Sequence[int]) -> Ensemble:
    targets = problem.targets
    rows = np.concatenate([problem.splits.folds[i].validation for i in folds])
    stride = math.ceil(len(rows) * max(4, targets.outputs) / MAX_FITTED_VALUES)
    predicted = {
        trial: np.concatenate([each.predictions.validation[i] for i in folds])[::stride]
        for trial, each in pool.items()
    }
    truth = replace(targets, values=targets.values[rows[::stride]])
    fitted = fit_ensemble(predicted, truth, problem.metric)
    if targets.task == "regression" or len(folds) == 1 or problem.splits.by_time:
        return fitted
    return replace(fitted, sharpness=fitted.sharpness * SHARPNESS_OF_A_MEAN)


def _shortlist(
    problem: Problem,
    scores: Mapping[int, FoldScores],
    ensemble: bool,
    costs: Mapping[int, Costs],
    families: Mapping[int, Hashable],
    subsets: FoldSubsets,
) -> set[int]:
    kept = set()
    for ranking in _rankings(problem, scores, costs, subsets):
        kept.update(_pool(ranking, families) if ensemble else ranking[:1])
        if costs.get(ranking[0]):
            # A trial wins under some limit on the costs unless a better one costs no more.
            table = np.array([costs[trial] for trial in ranking])
            is_beaten = np.triu((table[:, None] <= table).all(axis=2), 1).any(axis=0)
            kept.update(np.array(ranking)[~is_beaten].tolist())
    return kept


def _rank_candidates(
    problem: Problem, candidates: Mapping[int, Candidate], subsets: FoldSubsets
) -> list[list[int]]:
    scores = {trial: each.validation for trial, each in candidates.items()}
    return _rankings(problem, scores, {t: each.costs for t, each in candidates.items()}, subsets)


def _rankings(
    problem: Problem,
    scores: Mapping[int, FoldScores],
    costs: Mapping[int, Costs],
    subsets: FoldSubsets,
) -> list[list[int]]:
    """For each subset, return the trials from best to worst. Costs, then ids, break ties."""
    trials, sign = sorted(scores, key=lambda t: (costs.get(t, ()), t)), problem.metric.sign
    # Where the metric is undefined on a fold, it is so for every trial, and favours none.
    losses = np.nan_to_num(sign * np.array([scores[t].folds for t in trials], dtype=float))
    # The reported mean, to the last bit, so that the first is the job's `best` even in a tie.
    overall = sign * np.array([scores[trial].mean for trial in trials])
    means = (overall if len(s) == losses.shape[1] else losses[:, s].mean(axis=1) for s in subsets)
    return [np.array(trials)[mean.argsort(kind="stable")].tolist() for mean in means]


def _combine(candidates: Mapping[int, Candidate], by_fold: Sequence[Ensemble]) -> Predictions:
    """Apply each fold's ensemble to that fold's predictions, and the first to the holdout's."""
    each = {trial: candidate.predictions for trial, candidate in candidates.items()}
    return Predictions(
        [e.combine({t: each[t].validation[i] for t in e.shares}) for i, e in enumerate(by_fold)],
        [e.combine({t: each[t].test[i] for t in e.shares}) for i, e in enumerate(by_fold)],
        by_fold[0].combine({trial: each[trial].holdout for trial in by_fold[0].shares}),
    )
