import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from foldwise.trainers.evaluation.ensemble_fit import MAX_ENSEMBLE_SIZE
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.selection import Candidate, refit_order, select, shortlist
from foldwise.trainers.evaluation.trial_result import Predictions, score_folds

SCHEMES = {
    "nested": {"folds": 4},
    "holdout": {"folds": 4, "holdout": 0.2},
    "fixed": {"fixed": 0.2},
    "leave one out": {"folds": "leave_one_out"},
}
each_scheme = pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)


def guesses(problem, count, sharpness=1.0, noise=1.0):
    """For each stand-in trial, a prediction of every row: the truth plus its own noise."""
    targets, random = problem.targets, np.random.default_rng(1)
    if targets.task == "regression":
        return targets.values + noise * random.normal(size=(count, *targets.values.shape))
    logits = np.eye(targets.classes)[targets.values]
    logits = logits + noise * random.normal(size=(count, *logits.shape))
    powers = np.exp(sharpness * logits)
    return powers / powers.sum(axis=2, keepdims=True)


def candidates_of(problem, predicted):
    folds, made = problem.splits.folds, {}
    for trial, each in enumerate(predicted):
        predictions = Predictions(
            [each[fold.validation] for fold in folds],
            [each[fold.test] for fold in folds],
            each[problem.splits.holdout],
        )
        made[trial] = Candidate(score_folds(problem, predictions)[0], predictions)
    return made


def held_out_score(problem, selection):
    held_out = selection.held_out
    truth = problem.targets.values[held_out.rows]
    return problem.metric.score(truth, held_out.predicted, held_out.thresholds)


@pytest.mark.parametrize(
    ("task", "metric"),
    [
        ("binary", Metric("log_loss")),
        ("binary", Metric("tpr_at_ppv", 0.95)),
        ("multiclass", Metric("accuracy")),
        ("multiclass", Metric("auroc")),
        ("regression", Metric("rmse")),
        ("regression", Metric("mae")),
        ("regression", Metric("r2")),
    ],
    ids=lambda each: getattr(each, "name", each),
)
@each_scheme
def test_an_ensemble_of_independent_errors_beats_the_best(task, metric, scheme, make_problem):
    problem = make_problem(task, rows=100, metric=metric, **scheme)
    candidates = candidates_of(problem, guesses(problem, 8))

    single, combined = (select(problem, candidates, ensemble) for ensemble in (False, True))

    assert len(single.ensemble.shares) == 1 < len(combined.ensemble.shares) <= MAX_ENSEMBLE_SIZE
    assert sum(combined.ensemble.shares.values()) == pytest.approx(1)
    assert metric.sign * (held_out_score(problem, combined) - held_out_score(problem, single)) < 0


def test_poor_trials_get_no_weight_and_the_last_turn(make_problem):
    problem = make_problem("regression")
    predicted = [*guesses(problem, 1, noise=30), *guesses(problem, 3)[1:]]
    candidates = candidates_of(problem, predicted)

    assert set(select(problem, candidates, True).ensemble.shares) == {1, 2}
    assert refit_order(problem, candidates, True)[-1] == 0


@pytest.mark.parametrize("sharpness", [0.6, 1.0, 2.5])
def test_calibration_undoes_a_wrong_confidence(sharpness, make_problem):
    problem = make_problem("multiclass", rows=4000)
    candidates = candidates_of(problem, guesses(problem, 1, sharpness))

    ensemble = select(problem, candidates, True).ensemble

    assert ensemble.sharpness * sharpness == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("ensemble", [False, True])
@each_scheme
def test_no_held_out_row_helps_to_make_its_own_prediction(scheme, ensemble, make_problem):
    problem = make_problem(rows=60, metric=Metric("tpr_at_ppv", 0.7), **scheme)
    predicted, splits = guesses(problem, 20), problem.splits
    rows = splits.holdout if len(splits.holdout) else splits.folds[0].test

    def held_out():
        every = candidates_of(problem, predicted)
        kept = shortlist(problem, {t: each.validation for t, each in every.items()}, ensemble)
        pooled = select(problem, {trial: every[trial] for trial in kept}, ensemble).held_out
        return pooled.predicted[: len(rows)]

    before = held_out()
    problem.targets.values[rows] ^= 1

    np.testing.assert_equal(held_out(), before)


@pytest.mark.parametrize("ensemble", [False, True])
def test_shortlisting_as_trials_arrive_loses_nothing(ensemble, make_problem):
    problem = make_problem(folds=3)
    every, kept = candidates_of(problem, guesses(problem, 60)), {}
    for trial, candidate in every.items():
        kept[trial] = candidate
        scores = {t: each.validation for t, each in kept.items()}
        kept = {t: kept[t] for t in shortlist(problem, scores, ensemble)}

    from_kept, from_every = select(problem, kept, ensemble), select(problem, every, ensemble)

    assert len(kept) < len(every)
    assert from_kept.ensemble == from_every.ensemble
    np.testing.assert_equal(from_kept.held_out.predicted, from_every.held_out.predicted)


@pytest.mark.parametrize(("holdout", "is_seen"), [(0.0, False), (0.2, True)])
def test_only_a_holdout_may_score_a_refit(holdout, is_seen, make_problem):
    problem = make_problem("regression", folds=4, holdout=holdout)
    candidates = candidates_of(problem, guesses(problem, 3))
    perfect = candidates_of(problem, guesses(problem, 1, noise=0))[0]

    selection = select(problem, candidates, True, refits={2: perfect})

    assert selection.ensemble.shares == {2: 1.0}
    assert (held_out_score(problem, selection) == 0) is is_seen


@each_scheme
def test_estimate_is_of_the_threshold_that_is_shipped(scheme, make_problem):
    problem = make_problem(metric=Metric("tpr_at_ppv", 0.9), **scheme)
    candidates = candidates_of(problem, guesses(problem, 4))

    selection = select(problem, candidates, True, refits={0: candidates[1]})

    assert set(selection.held_out.thresholds) == {selection.threshold}


def test_by_time_no_test_row_or_later_one_helps_to_make_its_prediction(make_problem):
    problem = make_problem(times=np.arange(150.0), folds=4)
    predicted, tested = guesses(problem, 20), problem.splits.folds[1].test

    def held_out():
        pooled = select(problem, candidates_of(problem, predicted), True).held_out
        return pooled.predicted[np.isin(pooled.rows, tested)]

    before = held_out()
    problem.targets.values[tested.min() :] ^= 1

    np.testing.assert_equal(held_out(), before)


def test_by_time_refits_are_saved_but_never_scored_on_the_past(make_problem):
    problem = make_problem("regression", times=np.arange(150.0), folds=4)
    good, fair, poor, perfect = (guesses(problem, 1, noise=noise)[0] for noise in (1, 2, 30, 0))
    candidates, seen = candidates_of(problem, [good, fair, poor]), candidates_of(problem, [perfect])

    selection = select(problem, candidates, True, refits={1: candidates[2], 2: seen[0]})

    assert selection.ensemble.shares == {1: 1.0}
    np.testing.assert_equal(
        vars(selection.held_out), vars(select(problem, candidates, True).held_out)
    )


def test_choosing_needs_no_torch():
    modules = ", ".join(
        f"foldwise.trainers.{m}"
        for m in ("evaluation.selection", "training.rungs", "training.refit")
    )
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_weaker_familys_best_trials_stay_in_the_ensembles_pool(make_problem):
    problem = make_problem("regression", 400, folds=4, holdout=0.2)
    strong, weak = guesses(problem, 2, noise=1.0)
    weak = problem.targets.values + 1.3 * (weak - problem.targets.values)
    made = candidates_of(problem, [strong] * 20 + [weak] * 5)
    families = {trial: "trees" if trial < 20 else "networks" for trial in made}
    made = {trial: replace(each, family=families[trial]) for trial, each in made.items()}

    kept = shortlist(problem, {t: each.validation for t, each in made.items()}, True, {}, families)

    assert kept == {*range(12), 20, 21, 22}
    assert select(problem, made, True).ensemble.shares.keys() == {0, 20}
