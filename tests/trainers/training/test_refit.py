import numpy as np
import pytest

from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.refit import needs_refit, refit_rows
from foldwise.trainers.evaluation.selection import Candidate, select

CONFIG = {"number_encoding": "piecewise_linear", "cuts": 4, "schedule": "cosine"}


def test_every_row_is_trained_on_but_never_by_the_fold_model_it_stops(make_problem):
    splits = make_problem(folds=4, holdout=0.2).splits
    rows = refit_rows(splits)

    assert needs_refit(splits)
    assert len(np.unique(np.concatenate(rows))) == 150
    for own, fold in zip(rows, splits.folds, strict=True):
        assert not np.isin(fold.validation, own).any()


def test_improves_fold_models_that_were_still_learning(make_problem, train):
    problem = make_problem(folds=3, holdout=0.2)
    first = train(problem, **CONFIG)

    assert (
        train(problem, refit_from=first.artifacts, **CONFIG).validation.mean < first.validation.mean
    )


def test_is_never_worse_on_validation(make_problem, train):
    problem = make_problem(folds=3, holdout=0.2)
    first = train(problem, **CONFIG, epochs=20)

    wrecked = train(problem, refit_from=first.artifacts, **CONFIG, weight_decay=1.0)

    assert wrecked.validation.folds == pytest.approx(first.validation.folds)


def test_holdout_rows_train_the_model_but_not_their_own_predictions(make_problem, train):
    def selected(is_flipped):
        problem = make_problem(metric=Metric("tpr_at_ppv", 0.7), folds=4, holdout=0.1)
        problem.targets.values[problem.splits.holdout] ^= is_flipped
        candidates, refits = {}, {}
        for units in (8, 12):
            first = train(problem, units=units, **CONFIG)
            last = train(problem, refit_from=first.artifacts, units=units, **CONFIG)
            candidates[units] = Candidate(first.validation, first.predictions)
            refits[units] = Candidate(last.validation, last.predictions)
        return select(problem, candidates, True, refits)

    honest, flipped = selected(False), selected(True)

    np.testing.assert_equal(honest.held_out.predicted, flipped.held_out.predicted)
    assert honest.ensemble != flipped.ensemble
