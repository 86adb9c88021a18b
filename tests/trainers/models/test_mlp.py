import numpy as np
import pytest
import torch

from foldwise.trainers.models.activations import ACTIVATIONS
from foldwise.trainers.models.dropout import Masks
from foldwise.trainers.models.heads import head_class
from foldwise.trainers.models.mlp import Mlp
from foldwise.trainers.models.parameters import StackedParameters

CPU = torch.device("cpu")
MODELS, ROWS, INPUTS = 3, 10, 5
EXTRAS = {
    "plain": {},
    "linear": {"layers": 0, "input_gain_rate": 2.0},
    "one unit": {"units": 1},
    "dropout and gains": {"layers": 3, "dropout": 0.3, "input_gain_rate": 3.0},
    "embedding": {"category_encoding": "embedding", "input_gain_rate": 3.0, "dropout": 0.3},
}


@pytest.mark.parametrize("extras", EXTRAS.values(), ids=EXTRAS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("task", "outputs", "loss"),
    [
        ("binary", 1, {}),
        ("binary", 1, {"loss": "squared_error"}),
        ("multiclass", 4, {}),
        ("multiclass", 4, {"loss": "squared_error"}),
        ("regression", 1, {}),
        ("regression", 2, {}),
        ("regression", 6, {"target_encoding": "bins"}),
    ],
)
def test_gradients_equal_autograds(task, outputs, loss, activation, extras, make_config):
    torch.manual_seed(0)
    config = make_config(activation=activation, **extras, **loss)
    head = head_class(task, config.loss_config)({"edges": np.zeros((MODELS, 2, outputs // 2))})
    network = Mlp(config, INPUTS, outputs, 6 * (config.category_encoding == "embedding"))
    params = StackedParameters(network.layout, MODELS, CPU)
    params.flat.normal_(std=0.4)
    x = torch.randn(MODELS, ROWS, INPUTS)
    target = {
        "binary": torch.randint(2, (MODELS, ROWS, 1)).float(),
        "multiclass": torch.randint(outputs, (MODELS, ROWS, 1)),
        "regression": torch.randn(MODELS, ROWS, outputs),
    }[task]
    if config.target_encoding == "bins":
        target = torch.randint(outputs // 2, (MODELS, ROWS, 2))

    def masks():
        return Masks(config.dropout, ROWS * 8, 0, CPU, torch.float32) if config.dropout else None

    tape, gradients = [], params.zeros()
    delta = head.gradient(network.forward(params.views, x, tape, masks()), target)
    network.backward(params.views, tape, delta, gradients.views)

    leaves = {name: view.clone().requires_grad_() for name, view in params.views.items()}
    head.losses(network.forward(leaves, x, masks=masks()), target).mean(dim=1).sum().backward()
    torch.testing.assert_close(gradients.views, {name: leaf.grad for name, leaf in leaves.items()})


def test_masks_drop_their_share_keep_the_mean_and_differ():
    masks = Masks(0.25, 100 * 50, 0, CPU, torch.float32)
    first, second = masks.draw(100, 50).numpy(), masks.draw(100, 50).numpy()

    assert (first == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert first.mean() == pytest.approx(1, abs=0.03)
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.05
