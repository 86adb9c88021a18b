"""Saliencies, pruning and growth."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from foldwise.trainers.config import LossConfig
from foldwise.trainers.models.heads import head_class
from foldwise.trainers.models.mlp import Mlp
from foldwise.trainers.models.parameters import StackedParameters
from foldwise.trainers.pruning.saliency import SaliencyEstimator
from foldwise.trainers.training.rungs import rung_epochs

TRAINED = {"units": 16, "layers": 1, "epochs": 30, "prune_epochs": 5}


@pytest.fixture
def make_estimator(make_config):
    """With its parameters, and the models' losses as a function of those."""

    def make(**hparams):
        torch.manual_seed(0)
        network = Mlp(make_config(units=3, **hparams), 4, 3)
        head, params = (
            head_class("multiclass", LossConfig())({}),
            StackedParameters(network.layout, 2, "cpu"),
        )
        params.flat.normal_()
        x, target = torch.randn(2, 20, 4), torch.randint(3, (2, 20, 1))
        estimator = SaliencyEstimator(
            network, head, params.views, x, target, torch.full((2, 20), 1 / 20)
        )
        return (
            estimator,
            params,
            lambda views: head.losses(network.forward(views, x), target).mean(1),
        )

    return make


def nonzero_weights(result):
    return sum(
        np.count_nonzero(array, axis=(1, 2))
        for name, array in result.artifacts.items()
        if name.startswith("parameters/weight")
    )


@pytest.mark.parametrize("by_unit", [False, True])
@pytest.mark.parametrize("activation", ["tanh", "gelu"])
def test_ablation_equals_a_brute_force_loop(activation, by_unit, make_estimator):
    estimator, params, losses = make_estimator(activation=activation, input_gain_rate=0.5)

    rises = estimator.ablation(by_unit)

    assert len(rises) == 3 - by_unit
    for name, rise in rises.items():
        for place in np.ndindex(rise.shape[1:]):
            without = params.copy()
            without.views[name][:, *place] = 0
            torch.testing.assert_close(
                rise[:, *place], losses(without.views) - losses(params.views)
            )


def test_obd_is_half_the_hessians_diagonal_times_the_squared_weight(make_estimator):
    estimator, params, losses = make_estimator(activation="relu")
    layout, point = params.layout, params.vectors()
    hessian = torch.autograd.functional.hessian(lambda p: losses(layout.views(p)).sum(), point)
    diagonal = hessian.reshape(point.numel(), -1).diagonal().view_as(point)

    expected = layout.views(diagonal * point**2 / 2)

    torch.testing.assert_close(
        estimator.obd(False), {name: expected[name] for name in layout.weights}
    )
    torch.testing.assert_close(estimator.obd(True)["weight2"], expected["weight2"].sum(dim=2))


@pytest.mark.parametrize("pruning", ["obd", "ablation", "magnitude"])
def test_pruning_keeps_the_last_network_within_the_tolerance(pruning, make_problem, train):
    problem = make_problem(rows=400)
    whole = train(problem, **TRAINED)

    pruned = train(problem, pruning=pruning, prune_tolerance=0.1, **TRAINED)

    assert whole.remaining_weights == whole.weights == pruned.weights
    assert nonzero_weights(pruned).max() < pruned.remaining_weights < whole.weights
    assert np.median(nonzero_weights(pruned)) < whole.weights / 3
    assert (np.array(pruned.validation.folds) <= 1.1 * np.array(whole.validation.folds)).all()


def test_pruning_stops_at_its_limit(make_problem, train):
    problem, hparams = make_problem(), TRAINED | {"prune_tolerance": 1e9, "prune_epochs": 0}

    pruned = train(problem, pruning="obd", prune_limit=0.5, **hparams)

    assert (nonzero_weights(pruned) == nonzero_weights(train(problem, **hparams)) // 2).all()


def test_without_a_limit_a_weight_or_unit_stays_in_every_layer(make_problem, train):
    hparams = {"pruning": "obd", "prune_tolerance": 1e9, "prune_epochs": 0, "prune_share": 1.0}

    assert (nonzero_weights(train(make_problem(), layers=0, **hparams)) == 1).all()
    artifacts = train(make_problem(), prune="units", **hparams).artifacts
    assert artifacts["parameters/weight1"].shape == (4, 1, 1)


def test_pruned_units_leave_the_networks(make_problem, train):
    hparams = {"pruning": "obd", "prune": "units", "prune_tolerance": 1e9, "prune_limit": 0.75}

    result = train(make_problem(), **TRAINED, **hparams)

    _, inputs, units = result.artifacts["parameters/weight0"].shape
    assert units == 4
    assert result.remaining_weights == (inputs + 1) * 4 + 4 + 1


def test_a_deadline_during_the_saliencies_delivers_the_trained_network(
    make_problem, make_trainer, train
):
    problem = make_problem()
    trainer = make_trainer(problem, pruning="obd")
    for _ in zip(range(4), trainer.run(), strict=False):
        pass

    late = make_trainer(problem, pruning="obd", deadline=0.0, checkpoint=trainer.checkpoint())

    assert [epoch.number for epoch in late.run()] == [4]
    assert late.result().test == train(problem).test


def test_growth_adds_units_only_while_they_help(make_problem, train):
    straight = make_problem("regression", rows=600, noise=1)
    numbers = straight.inputs.numbers.astype(np.float64)
    curve = np.sin(2 * numbers[:, :1]) + np.abs(numbers[:, 1:2])
    curved = replace(straight, targets=replace(straight.targets, values=curve))
    hparams = {"layers": 1, "activation": "tanh", "epochs": 30, "learning_rate": 0.03}

    def units(result):
        return np.median(np.count_nonzero(result.artifacts["parameters/weight1"], axis=(1, 2)))

    few, many = (train(each, growth=True, units=24, **hparams) for each in (straight, curved))

    assert 2 * units(few) <= units(many) <= 24
    assert many.test.mean < 0.6 * train(curved, units=1, **hparams).test.mean
    assert few.remaining_weights < few.weights


def test_a_growing_trial_is_not_judged_on_its_first_unit(make_config):
    assert rung_epochs(make_config(growth=True, epochs=80)) == []
