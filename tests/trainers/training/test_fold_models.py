"""Update orders, initial weights and restarts."""

import itertools

import numpy as np
import pytest
import torch

from foldwise.trainers.data.types import Inputs, Targets
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.splits import Scheme, make_splits
from foldwise.trainers.training.data_cache import ProblemCache
from foldwise.trainers.training.forward import ForwardRunner
from foldwise.trainers.training.init import init_weights
from foldwise.trainers.training.row_sampler import RowSampler

CPU = torch.device("cpu")


@pytest.fixture
def two_epochs(make_problem, make_config):
    def draw(sampling):
        sampler = RowSampler(make_problem(rows=160), make_config(sampling=sampling), False)
        orders = []
        for _ in range(2):
            sampler.begin_epoch(sampler.models)
            orders.append(sampler.order[0].tolist())
        return sampler.train[0].tolist(), *orders

    return draw


def test_in_order_is_the_files_order(two_epochs):
    rows, first, second = two_epochs("in_order")
    assert first == second == sorted(rows)


def test_shuffle_meets_every_row_once_in_a_new_order(two_epochs):
    rows, first, second = two_epochs("shuffle")
    assert sorted(first) == sorted(second) == rows
    assert first != second


def test_with_replacement_misses_some_rows(two_epochs):
    rows, first, _ = two_epochs("with_replacement")
    assert len(first) == len(rows)
    assert set(first) < set(rows)


def test_full_batch_is_gradient_descent_for_fold_models_of_unequal_size(make_problem, train):
    problem = make_problem("regression", times=np.arange(150.0), folds=3)
    hparams = {"layers": 0, "optimizer": "sgd", "batch_size": "full", "target_encoding": "none"}

    result = train(problem, **hparams, init="uniform", init_scale=1e-9, epochs=1)

    rows = [fold.train for fold in problem.splits.folds]
    assert len(set(map(len, rows))) == 3
    means = [problem.targets.values[own].mean() for own in rows]
    assert result.artifacts["parameters/bias0"].ravel() == pytest.approx(0.01 * 2 * np.array(means))


@pytest.mark.parametrize(
    ("init", "variance", "is_uniform"),
    [
        ("fan_in", 1 / 300, True),
        ("he", 2 / 100, False),
        ("xavier", 2 / 200, True),
        ("normal", 0.3**2, False),
        ("uniform", 0.3**2 / 3, True),
    ],
)
def test_initial_weights_have_their_spread(init, variance, is_uniform, make_problem, make_config):
    config = make_config(init=init, init_scale=0.3, units=100)
    runner = ForwardRunner(ProblemCache(make_problem(), CPU), config, 32)

    weights = init_weights(runner, [np.random.default_rng(0)]).views["weight1"]

    assert float(weights.var()) == pytest.approx(variance, rel=0.05)
    assert (weights.abs().max() < 1.8 * variance**0.5) == is_uniform


def test_more_restarts_solve_parity_more_often(train):
    bits = np.tile(np.array(list(itertools.product([0, 1], repeat=3)), np.float32), (40, 1))
    targets = Targets("binary", bits.sum(axis=1).astype(np.int64) % 2, 2)
    splits = make_splits(targets, np.arange(len(bits)), Scheme(10), 0)
    inputs = Inputs(bits, np.empty((len(bits), 0), np.int32), ())
    problem = Problem(inputs, targets, splits, Metric("accuracy"), seed=0)
    hparams = {"layers": 1, "units": 3, "learning_rate": 0.1, "batch_size": "full", "epochs": 80}

    once, often = (train(problem, restarts=restarts, **hparams) for restarts in (0, 15))

    assert often.test.folds.count(1) >= once.test.folds.count(1) + 4
    assert (np.array(often.validation.folds) >= once.validation.folds).all()
