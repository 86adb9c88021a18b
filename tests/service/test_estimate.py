from dataclasses import replace

import numpy as np
import pytest

from foldwise.service.evaluation.estimate import HeldOutPredictions, estimate
from foldwise.trainers.data.types import Inputs, Targets
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.splits import Splits
from foldwise.trainers.evaluation.trial_result import PooledPredictions


def held_out(targets, metric, groups):
    rows = np.arange(len(groups))
    inputs = Inputs(np.zeros((len(rows), 0)), np.zeros((len(rows), 0)), ())
    return Problem(inputs, targets, Splits((), rows, groups, "folds"), Metric(metric), 0), rows


@pytest.mark.parametrize("copies", [1, 5])
def test_interval_covers_the_truth_95_times_in_100_even_with_copied_rows(copies):
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        errors = np.repeat(random.normal(size=(200, 1)), copies, axis=0)
        problem, rows = held_out(
            Targets("regression", errors, 0), "rmse", np.repeat(np.arange(200), copies)
        )
        found = estimate(
            problem,
            HeldOutPredictions.of(problem, PooledPredictions(rows, np.zeros_like(errors), None)),
        )
        covered.append(found.low <= 1 <= found.high)

    assert 0.91 <= np.mean(covered) <= 0.98


def test_interval_by_time_covers_the_error_of_the_next_period():
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        # Each of eleven periods has its own level of error; the last is the future.
        errors = random.normal(size=(11, 50)) * random.lognormal(0, 0.2, (11, 1))
        past = errors[:10].reshape(-1, 1)
        problem, rows = held_out(Targets("regression", past, 0), "rmse", np.arange(500))
        problem = replace(problem, splits=replace(problem.splits, by_time=True))
        found = estimate(
            problem,
            HeldOutPredictions.of(problem, PooledPredictions(rows, np.zeros_like(past), None)),
        )
        covered.append(found.low <= np.sqrt(np.mean(errors[10] ** 2)) <= found.high)

    assert 0.9 <= np.mean(covered) <= 0.99


def test_interval_by_group_covers_the_error_on_as_many_new_groups():
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        seen, new = random.normal(size=(2, 40, 1)) + random.normal(0, 0.3, (2, 40, 5))
        errors = seen.reshape(-1, 1)
        problem, rows = held_out(Targets("regression", errors, 0), "rmse", np.arange(200) // 5)
        problem = replace(problem, splits=replace(problem.splits, by_group=True))
        predictions = PooledPredictions(rows, np.zeros_like(errors), None)
        found = estimate(problem, HeldOutPredictions.of(problem, predictions))
        covered.append(found.low <= np.sqrt(np.mean(new**2)) <= found.high)

    assert 0.91 <= np.mean(covered) <= 0.98


def test_one_bad_period_does_not_promise_an_error_of_zero():
    errors = np.append(np.ones(90), np.full(10, 9.0))[:, None]
    problem, rows = held_out(Targets("regression", errors, 0), "rmse", np.arange(100))
    problem = replace(problem, splits=replace(problem.splits, by_time=True))

    found = estimate(
        problem,
        HeldOutPredictions.of(problem, PooledPredictions(rows, np.zeros_like(errors), None)),
    )

    assert (found.low, found.value) == (0.5, 3)
    assert found.high > 9


@pytest.mark.parametrize("metric", ["accuracy", "auroc"])
def test_perfect_score_is_still_uncertain(metric):
    truth = np.arange(40) % 2
    problem, rows = held_out(Targets("binary", truth, 2), metric, np.arange(40))

    found = estimate(
        problem, HeldOutPredictions.of(problem, PooledPredictions(rows, np.eye(2)[truth], None))
    )

    assert found.value == found.high == 1
    assert 0.8 < found.low < 0.95
