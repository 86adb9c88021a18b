"""The stacked trainer against the loop that anyone would write."""

import itertools

import pytest
import torch
from torch import nn

from foldwise.trainers.training.step import TrainStep

LOSSES = {
    "binary": nn.BCEWithLogitsLoss(),
    "multiclass": lambda outputs, target: nn.functional.cross_entropy(outputs, target[:, 0]),
    "regression": nn.MSELoss(),
}


@pytest.fixture
def steps(monkeypatch):
    """Every step's batch, with the parameters before and after it."""
    recorded, step = [], TrainStep.step

    def recording(self, batch, lr_scale):
        before = {name: view.clone() for name, view in self.params.views.items()}
        outputs = step(self, batch, lr_scale)
        after = {name: view.clone() for name, view in self.params.views.items()}
        recorded.append((batch.x, batch.target, before, after))
        return outputs

    monkeypatch.setattr(TrainStep, "step", recording)
    return recorded


def linear_layers(views, model):
    layers = []
    for i in range(len(views) // 2):
        layer = nn.Linear(*views[f"weight{i}"].shape[1:])
        layer.weight.data = views[f"weight{i}"][model].T.clone()
        layer.bias.data = views[f"bias{i}"][model, 0].clone()
        layers.append(layer)
    return layers


@pytest.mark.parametrize("task", LOSSES)
@pytest.mark.parametrize(
    ("hparams", "make_optimizer"),
    [
        ({}, lambda groups: torch.optim.Adam(groups, 0.01)),
        ({"optimizer": "sgd", "momentum": 0.8}, lambda groups: torch.optim.SGD(groups, 0.01, 0.8)),
        (
            {"optimizer": "adamw", "adamw_decay": 0.05, "l2": 0},
            lambda groups: torch.optim.AdamW(groups, 0.01, weight_decay=0),
        ),
    ],
    ids=["adam", "sgd", "adamw"],
)
def test_matches_torch_step_for_step(task, hparams, make_optimizer, make_problem, train, steps):
    train(make_problem(task), **{"l2": 0.05} | hparams)

    assert len(steps) == 4 * 3  # the third batch of each epoch is a partial one
    for model in range(4):
        layers = linear_layers(steps[0][2], model)
        network = nn.Sequential(*itertools.chain(*((each, nn.ReLU()) for each in layers)))[:-1]
        optimizer = make_optimizer(
            [
                {"params": [layer.weight for layer in layers], "weight_decay": 0.05},
                {"params": [layer.bias for layer in layers]},
            ]
        )
        for x, target, _, after in steps:
            optimizer.zero_grad()
            LOSSES[task](network(x[model]), target[model]).backward()
            optimizer.step()
            for ours, theirs in zip(linear_layers(after, model), layers, strict=True):
                torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
