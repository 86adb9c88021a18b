"""Decay, averaging, schedules and rungs."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from foldwise.trainers.models.base import Batch
from foldwise.trainers.models.heads import BinaryHead
from foldwise.trainers.models.mlp import Mlp
from foldwise.trainers.models.parameters import StackedParameters
from foldwise.trainers.training import time_budget
from foldwise.trainers.training.rungs import rung_epochs
from foldwise.trainers.training.step import TrainStep


@pytest.fixture
def make_step(make_config):
    def make(**hparams):
        config = make_config(**hparams)
        network = Mlp(config, 3, 1)
        params = StackedParameters(network.layout, 2, torch.device("cpu"))
        params.flat.normal_(generator=torch.Generator().manual_seed(0))
        return TrainStep(config, network, BinaryHead({}), params)

    return make


@pytest.fixture
def lr_scales(monkeypatch):
    """The schedule's factor at every step."""
    recorded, step = [], TrainStep.step
    monkeypatch.setattr(
        TrainStep, "step", lambda *given: recorded.append(given[-1]) or step(*given)
    )
    return recorded


def take_step(train_step, lr_scale=1.0):
    train_step.step(Batch(torch.ones(2, 4, 3), torch.zeros(2, 4, 1)), lr_scale)


@pytest.mark.parametrize("lr_scale", [1.0, 0.5])
def test_decay_ignores_the_learning_rate_and_spares_biases(lr_scale, make_step):
    train_step = make_step(weight_decay=0.1, learning_rate=1e-12)
    before = train_step.params.copy()

    take_step(train_step, lr_scale)

    torch.testing.assert_close(train_step.params.weights, before.weights * (1 - 0.1 * lr_scale))
    torch.testing.assert_close(train_step.params.biases, before.biases)


def test_averaging_over_every_step_is_their_mean(make_step):
    train_step, path = make_step(averaging=1.0), []
    for _ in range(5):
        take_step(train_step)
        path.append(train_step.params.flat.clone())

    torch.testing.assert_close(train_step.eval_params.flat, torch.stack(path).mean(dim=0))


def test_cosine_falls_at_every_step_to_near_zero(make_problem, train, lr_scales):
    train(make_problem(), schedule="cosine", epochs=40)

    assert lr_scales[0] == 1
    assert (np.diff(lr_scales) < 0).all()
    assert lr_scales[-1] < 0.001


def test_a_slow_machine_still_anneals(make_problem, make_trainer, lr_scales, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(time_budget, "time", SimpleNamespace(time=lambda: next(ticks)))
    trainer = make_trainer(make_problem(), deadline=300, schedule="cosine", epochs=10_000)

    list(trainer.run())

    assert trainer.timed_out
    assert lr_scales[0] > 0.99
    assert lr_scales[-1] < 0.01


def test_averaging_helps_a_high_learning_rate_at_the_rungs(make_problem, make_trainer, make_config):
    hparams = {"schedule": "cosine", "learning_rate": 0.2, "epochs": 16, "batch_size": 8}
    rungs = rung_epochs(make_config(**hparams))

    def at_rungs(**more):
        epochs = make_trainer(make_problem("regression", rows=400), **hparams, **more).run()
        return np.mean([each.validation for each in epochs if each and each.number in rungs])

    assert at_rungs() < 0.9 * at_rungs(averaging=0.0)


@pytest.mark.parametrize(
    ("hparams", "rungs"),
    [
        ({"epochs": 80}, [10, 20, 40]),
        ({"epochs": 80, "schedule": "cosine"}, [10, 20, 40]),
        ({"epochs": 80, "schedule": "cosine", "averaging": 0.0}, []),
        ({"epochs": 2}, [1]),
        ({"epochs": 1}, []),
    ],
)
def test_rungs(hparams, rungs, make_config):
    assert rung_epochs(make_config(**hparams)) == rungs
