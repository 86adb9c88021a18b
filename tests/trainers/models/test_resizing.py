"""Saliencies, pruning and growth."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from foldwise.trainers.config import LossConfig
from foldwise.trainers.models.heads import head_class
from foldwise.trainers.models.mlp import Mlp
from foldwise.trainers.models.parameters import StackedParameters
from foldwise.trainers.pruning.saliency import Probe
from foldwise.trainers.training.rungs import rung_epochs

TRAINED = {"units": 16, "layers": 1, "epochs": 30, "prune_epochs": 5}


@pytest.fixture
def make_probe(make_config):
    """With its parameters, and the members' losses as a function of those."""

    def make(**settings):
        torch.manual_seed(0)
        network = Mlp(make_config(units=3, **settings), 4, 3)
        head, stack = (
            head_class("multiclass", LossConfig())({}),
            StackedParameters(network.layout, 2, "cpu"),
        )
        stack.flat.normal_()
        x, target = torch.randn(2, 20, 4), torch.randint(3, (2, 20, 1))
        probe = Probe(network, head, stack.views, x, target, torch.full((2, 20), 1 / 20))
        return probe, stack, lambda views: head.losses(network.forward(views, x), target).mean(1)

    return make


def nonzero_weights(outcome):
    return sum(
        np.count_nonzero(array, axis=(1, 2))
        for name, array in outcome.artifacts.items()
        if name.startswith("parameters/weight")
    )


@pytest.mark.parametrize("by_unit", [False, True])
@pytest.mark.parametrize("activation", ["tanh", "gelu"])
def test_ablation_equals_a_brute_force_loop(activation, by_unit, make_probe):
    probe, stack, losses = make_probe(activation=activation, input_gain_rate=0.5)

    rises = probe.ablation(by_unit)

    assert len(rises) == 3 - by_unit
    for name, rise in rises.items():
        for place in np.ndindex(rise.shape[1:]):
            without = stack.copy()
            without.views[name][:, *place] = 0
            torch.testing.assert_close(rise[:, *place], losses(without.views) - losses(stack.views))


def test_obd_is_half_the_hessians_diagonal_times_the_squared_weight(make_probe):
    probe, stack, losses = make_probe(activation="relu")
    layout, point = stack.layout, stack.vectors()
    hessian = torch.autograd.functional.hessian(lambda p: losses(layout.views(p)).sum(), point)
    diagonal = hessian.reshape(point.numel(), -1).diagonal().view_as(point)

    expected = layout.views(diagonal * point**2 / 2)

    torch.testing.assert_close(probe.obd(False), {name: expected[name] for name in layout.weights})
    torch.testing.assert_close(probe.obd(True)["weight2"], expected["weight2"].sum(dim=2))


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
    problem, settings = make_problem(), TRAINED | {"prune_tolerance": 1e9, "prune_epochs": 0}

    pruned = train(problem, pruning="obd", prune_limit=0.5, **settings)

    assert (nonzero_weights(pruned) == nonzero_weights(train(problem, **settings)) // 2).all()


def test_without_a_limit_a_weight_or_unit_stays_in_every_layer(make_problem, train):
    settings = {"pruning": "obd", "prune_tolerance": 1e9, "prune_epochs": 0, "prune_share": 1.0}

    assert (nonzero_weights(train(make_problem(), layers=0, **settings)) == 1).all()
    networks = train(make_problem(), prune="units", **settings).artifacts
    assert networks["parameters/weight1"].shape == (4, 1, 1)


def test_pruned_units_leave_the_networks(make_problem, train):
    settings = {"pruning": "obd", "prune": "units", "prune_tolerance": 1e9, "prune_limit": 0.75}

    outcome = train(make_problem(), **TRAINED, **settings)

    _, inputs, units = outcome.artifacts["parameters/weight0"].shape
    assert units == 4
    assert outcome.remaining_weights == (inputs + 1) * 4 + 4 + 1


def test_a_deadline_during_the_saliencies_delivers_the_trained_network(
    make_problem, make_training, train
):
    problem = make_problem()
    training = make_training(problem, pruning="obd")
    for _ in zip(range(4), training.run(), strict=False):
        pass

    late = make_training(problem, pruning="obd", deadline=0.0, checkpoint=training.checkpoint())

    assert [epoch.number for epoch in late.run()] == [4]
    assert late.result().test == train(problem).test


def test_growth_adds_units_only_while_they_help(make_problem, train):
    straight = make_problem("regression", rows=600, noise=1)
    numbers = straight.inputs.numbers.astype(np.float64)
    curve = np.sin(2 * numbers[:, :1]) + np.abs(numbers[:, 1:2])
    curved = replace(straight, targets=replace(straight.targets, values=curve))
    settings = {"layers": 1, "activation": "tanh", "epochs": 30, "learning_rate": 0.03}

    def units(outcome):
        return np.median(np.count_nonzero(outcome.artifacts["parameters/weight1"], axis=(1, 2)))

    few, many = (train(each, growth=True, units=24, **settings) for each in (straight, curved))

    assert 2 * units(few) <= units(many) <= 24
    assert many.test.mean < 0.6 * train(curved, units=1, **settings).test.mean
    assert few.remaining_weights < few.weights


def test_a_growing_trial_is_not_judged_on_its_first_unit(make_config):
    assert rung_epochs(make_config(growth=True, epochs=80)) == []
