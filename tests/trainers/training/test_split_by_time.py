from dataclasses import replace

import numpy as np
import pytest
import torch

from foldwise.trainers.data.types import Inputs, Targets
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.refit import refit_rows
from foldwise.trainers.evaluation.splits import Scheme, make_splits
from foldwise.trainers.training.data_cache import ProblemCache
from foldwise.trainers.training.refit import final_artifacts


def trend(holdout=0.0):
    """400 days. A second shop opens on day 340, and sells 20 more."""
    day = np.arange(400)
    shop = ((day >= 340) & (day % 2 == 1)).astype(np.int32)
    targets = Targets("regression", np.c_[day / 100 + 20.0 * shop], 0)
    splits = make_splits(targets, day, Scheme(3, holdout=holdout, by_time=True), 0)
    inputs = Inputs(np.c_[day].astype(np.float32), np.c_[shop], (False,))
    return Problem(inputs, targets, splits, Metric("rmse"), seed=0)


def test_refit_learns_the_newest_category_and_all_its_fold_models_are_saved(train):
    problem = trend(holdout=0.05)
    # As if every fold model had gone on improving.
    first = train(problem, epochs=30)
    first.artifacts["best/epoch"][:] = 30

    last = train(problem, refit_from=first.artifacts, epochs=30)

    truth = problem.targets.values[problem.splits.holdout]
    assert problem.metric.score(truth, first.predictions.holdout) > 10
    assert problem.metric.score(truth, last.predictions.holdout) < 1
    assert last.artifacts["encoder/width"].tolist() == [3, 3, 3]
    assert len(final_artifacts(problem.splits, first.artifacts)["encoder/width"]) == 1
    assert len(final_artifacts(problem.splits, last.artifacts)["encoder/width"]) == 3


@pytest.mark.parametrize(("holdout", "rows"), [(0.0, 400), (0.1, 360)])
def test_every_fold_model_of_a_refit_has_every_row_before_the_holdout(holdout, rows):
    assert [each.tolist() for each in refit_rows(trend(holdout).splits)] == [[*range(rows)]] * 3


def test_refit_resumes_from_a_checkpoint(train, make_trainer):
    problem = trend()
    start = train(problem).artifacts
    start["best/epoch"][:] = 4
    resumed = make_trainer(problem, refit_from=start)
    next(resumed.run())

    resumed = train(problem, refit_from=start, checkpoint=resumed.checkpoint())

    np.testing.assert_equal(resumed.artifacts, train(problem, refit_from=start).artifacts)


def test_pruned_network_keeps_its_shape_through_a_refit(train, make_problem):
    problem = make_problem("regression", times=np.arange(150.0), folds=3)
    first = train(problem, pruning="magnitude", epochs=20)

    last = train(problem, refit_from=first.artifacts, pruning="magnitude")

    assert last.remaining_weights <= first.remaining_weights < first.weights


@pytest.mark.parametrize("encoding", ["standard", "robust", "piecewise_linear"])
def test_inputs_follow_a_trend_a_little_way_and_then_level_off(encoding, make_config):
    problem, encoding = trend(), make_config(number_encoding=encoding).encoding
    later = Inputs(np.float32([[399], [450], [500], [1e6]]), np.zeros((4, 1), np.int32), (False,))

    def encoded(problem):
        encoder = ProblemCache(problem, torch.device("cpu")).for_refit().encoder(encoding)
        return encoder.encode(later, np.arange(4)[None], np.arange(1))[0, :, 0].tolist()

    last, near, far, farthest = encoded(problem)
    assert last < near < far == farthest
    unordered = replace(problem, splits=replace(problem.splits, by_time=False))
    assert len(set(encoded(unordered))) == 4
