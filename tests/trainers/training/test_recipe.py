"""Decay, averaging, schedules and rungs."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from foldwise.trainers.models.heads import BinaryHead
from foldwise.trainers.models.mlp import Mlp
from foldwise.trainers.models.parameters import StackedParameters
from foldwise.trainers.training import time_budget
from foldwise.trainers.training.forward import Batch
from foldwise.trainers.training.rungs import rung_epochs
from foldwise.trainers.training.step import TrainStep


@pytest.fixture
def make_learners(make_config):
    def make(**settings):
        config = make_config(**settings)
        network = Mlp(config, 3, 1)
        stack = StackedParameters(network.layout, 2, torch.device("cpu"))
        stack.flat.normal_(generator=torch.Generator().manual_seed(0))
        return TrainStep(config, network, BinaryHead({}), stack, torch.float32, None)

    return make


@pytest.fixture
def shares(monkeypatch):
    """The schedule's share at every step."""
    recorded, step = [], TrainStep.step
    monkeypatch.setattr(
        TrainStep, "step", lambda *given: recorded.append(given[-1]) or step(*given)
    )
    return recorded


def take_step(learners, share=1.0):
    learners.step(Batch(torch.ones(2, 4, 3), torch.zeros(2, 4, 1)), share)


@pytest.mark.parametrize("share", [1.0, 0.5])
def test_decay_ignores_the_learning_rate_and_spares_biases(share, make_learners):
    learners = make_learners(weight_decay=0.1, learning_rate=1e-12)
    before = learners.parameters.copy()

    take_step(learners, share)

    torch.testing.assert_close(learners.parameters.weights, before.weights * (1 - 0.1 * share))
    torch.testing.assert_close(learners.parameters.biases, before.biases)


def test_averaging_over_every_step_is_their_mean(make_learners):
    learners, path = make_learners(averaging=1.0), []
    for _ in range(5):
        take_step(learners)
        path.append(learners.parameters.flat.clone())

    torch.testing.assert_close(learners.scored.flat, torch.stack(path).mean(dim=0))


def test_cosine_falls_at_every_step_to_near_zero(make_problem, train, shares):
    train(make_problem(), schedule="cosine", epochs=40)

    assert shares[0] == 1
    assert (np.diff(shares) < 0).all()
    assert shares[-1] < 0.001


def test_a_slow_machine_still_anneals(make_problem, make_training, shares, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(time_budget, "time", SimpleNamespace(time=lambda: next(ticks)))
    training = make_training(make_problem(), deadline=300, schedule="cosine", epochs=10_000)

    list(training.run())

    assert training.timed_out
    assert shares[0] > 0.99
    assert shares[-1] < 0.01


def test_averaging_spares_a_high_rate_at_the_rungs(make_problem, make_training, make_config):
    settings = {"schedule": "cosine", "learning_rate": 0.2, "epochs": 16, "batch_size": 8}
    rungs = rung_epochs(make_config(**settings))

    def at_rungs(**more):
        epochs = make_training(make_problem("regression", rows=400), **settings, **more).run()
        return np.mean([each.validation for each in epochs if each and each.number in rungs])

    assert at_rungs() < 0.9 * at_rungs(averaging=0.0)


@pytest.mark.parametrize(
    ("settings", "rungs"),
    [
        ({"epochs": 80}, [10, 20, 40]),
        ({"epochs": 80, "schedule": "cosine"}, [10, 20, 40]),
        ({"epochs": 80, "schedule": "cosine", "averaging": 0.0}, []),
        ({"epochs": 2}, [1]),
        ({"epochs": 1}, []),
    ],
)
def test_rungs(settings, rungs, make_config):
    assert rung_epochs(make_config(**settings)) == rungs
