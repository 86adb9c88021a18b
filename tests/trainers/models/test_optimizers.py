"""Update rules, against the lecture's formulas and against torch."""

import numpy as np
import pytest
import torch

from foldwise.trainers.config import LossConfig
from foldwise.trainers.models.base import Batch
from foldwise.trainers.models.heads import head_class
from foldwise.trainers.models.mlp import Mlp
from foldwise.trainers.models.parameters import StackedParameters
from foldwise.trainers.optim import second_order
from foldwise.trainers.optim.objective import Objective
from foldwise.trainers.training.step import TrainStep

MODELS, ROWS, INPUTS = 2, 40, 3
LOSSES = {
    "log loss": ("binary", 1, {}),
    "softmax": ("multiclass", 3, {}),
    "squared sigmoids": ("multiclass", 3, {"loss": "squared_error"}),
    "two targets": ("regression", 2, {}),
    "ranges": ("regression", 6, {"target_encoding": "bins"}),
}
each_loss = pytest.mark.parametrize(("task", "outputs", "loss"), LOSSES.values(), ids=LOSSES)


class Rig:
    """Small networks, and one batch to learn."""

    def __init__(self, config, task, outputs):
        torch.manual_seed(0)
        self.network = Mlp(config, INPUTS, outputs)
        self.head = head_class(task, config.loss_config)(
            {"edges": np.zeros((MODELS, 2, outputs // 2))}
        )
        self.params = StackedParameters(self.network.layout, MODELS, torch.device("cpu"))
        self.params.flat.normal_(std=0.5)
        x = torch.randn(MODELS, ROWS, INPUTS)
        noisy = x + torch.randn_like(x)
        target = {
            "binary": (noisy[..., :1] > 0).float(),
            "multiclass": noisy.argmax(dim=2, keepdim=True),
            "regression": noisy[..., :outputs],
        }[task]
        if config.loss_config == LossConfig(target_encoding="bins", target_bins=config.target_bins):
            target = torch.bucketize(noisy[..., :2].contiguous(), torch.tensor([-0.5, 0.5]))
        self.batch = Batch(x, target)
        self.train_step = TrainStep(config, self.network, self.head, self.params)
        free = torch.ones_like(self.params.vectors())
        self.objective = Objective(self.network, self.head, self.batch, config.l2, free)

    def step(self):
        """How far it moved each parameter, as (models, parameters)."""
        before = self.params.vectors()
        self.train_step.step(self.batch, 1.0)
        return self.params.vectors() - before

    def gradient(self):
        point = self.params.vectors().requires_grad_()
        return torch.autograd.grad(self.objective.losses(point).sum(), point)[0]


@pytest.fixture
def make_rig(make_config):
    def make(task="binary", outputs=1, **hparams):
        small = {"layers": 1, "units": 3, "activation": "sigmoid"}
        return Rig(make_config(**small | hparams), task, outputs)

    return make


def test_backprop_follows_the_delta_formulas(make_rig):
    rig = make_rig(loss="squared_error", optimizer="sgd", learning_rate=0.7)
    rig.batch = x, y, _ = Batch(rig.batch.x[:, :1], rig.batch.target[:, :1])
    w = rig.params.copy().views
    hidden = torch.sigmoid(x @ w["weight0"] + w["bias0"])
    out = torch.sigmoid(hidden @ w["weight1"] + w["bias1"])
    delta_out = (y - out) * out * (1 - out)
    delta_hidden = delta_out * w["weight1"].mT * hidden * (1 - hidden)

    moved = rig.network.layout.views(rig.step() / 0.7)

    expected = {"weight0": x.mT * delta_hidden, "weight1": hidden.mT * delta_out}
    torch.testing.assert_close(moved, expected | {"bias0": delta_hidden, "bias1": delta_out})


def test_momentum_adds_a_share_of_the_last_step(make_rig):
    rig = make_rig(optimizer="sgd", learning_rate=0.5, momentum=0.8)
    last, gradient = rig.step(), rig.gradient()

    torch.testing.assert_close(rig.step(), -0.5 * gradient + 0.8 * last)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "delta_bar_delta"])
def test_each_earlier_layer_has_the_ratio_times_the_next_rate(optimizer, make_rig):
    even, tilted = (make_rig(optimizer=optimizer, layers=2, layer_rate_ratio=r) for r in (1, 3))

    plain, moved = (rig.network.layout.views(rig.step()) for rig in (even, tilted))

    expected = {name: plain[name] * 3 ** (2 - int(name[-1])) for name in plain}
    torch.testing.assert_close(moved, expected, rtol=1e-3, atol=2e-6)


def test_delta_bar_delta_follows_the_lecture(make_rig):
    hparams = {"learning_rate": 3.0, "dbd_kappa": 0.5, "dbd_gamma": 0.3, "dbd_beta": 0.6}
    rig = make_rig(optimizer="delta_bar_delta", l2=0.01, **hparams)
    rates, average = torch.full_like(rig.gradient(), 3.0), 0
    for _ in range(8):
        gradient = rig.gradient()
        rates = torch.where(gradient * average > 0, rates + 0.5, rates)
        rates = torch.where(gradient * average < 0, rates * 0.7, rates)
        average = 0.4 * gradient + 0.6 * average

        torch.testing.assert_close(rig.step(), -rates * gradient)
    assert rates.min() < 3 < rates.max()


def test_delta_bar_delta_beats_plain_descent_when_ill_conditioned(make_rig):
    def epochs(**hparams):
        rig = make_rig("regression", layers=0, **hparams)
        x = rig.batch.x.mul_(torch.tensor([1, 0.2, 0.05]))
        rig.batch.target.copy_(x @ torch.tensor([[1.0], [5], [20]]))
        for epoch in range(1, 500):
            rig.step()
            if rig.objective.losses(rig.params.vectors()).max() < 0.01:
                return epoch
        return 500

    plain = min(epochs(optimizer="sgd", learning_rate=rate) for rate in (0.5, 0.7, 0.9))

    assert epochs(optimizer="delta_bar_delta", learning_rate=0.5, dbd_kappa=0.3) < plain / 2


@pytest.mark.parametrize("optimizer", ["newton", "levenberg_marquardt"])
def test_undamped_it_solves_least_squares_in_one_step(optimizer, make_rig):
    rig = make_rig("regression", layers=0, optimizer=optimizer, damping=0.0)
    design = torch.cat([rig.batch.x, torch.ones(MODELS, ROWS, 1)], dim=2)

    rig.step()

    solution = torch.linalg.lstsq(design, rig.batch.target).solution[..., 0]
    torch.testing.assert_close(rig.params.vectors(), solution)


@each_loss
def test_curvatures_equal_their_definitions(task, outputs, loss, make_rig):
    rig = make_rig(task, outputs, l2=0.1, **loss)
    point, (x, target, _) = rig.params.vectors(), rig.batch
    jacobian, hessian = torch.autograd.functional.jacobian, torch.autograd.functional.hessian

    def forward(point):
        return rig.network.forward(rig.network.layout.views(point), x)

    if "loss" in loss:
        jacobian_matrix = jacobian(lambda p: forward(p).sigmoid()[0].flatten(), point)[:, 0]
        expected = jacobian_matrix.T @ jacobian_matrix / ROWS
    else:
        jacobian_matrix = jacobian(lambda p: forward(p)[0].flatten(), point)[:, 0]
        at_outputs = hessian(
            lambda z: rig.head.losses(z.view(1, ROWS, -1), target[:1]).mean(),
            forward(point)[0].flatten(),
        )
        expected = jacobian_matrix.T @ at_outputs @ jacobian_matrix
    expected.diagonal()[: rig.network.layout.weight_count] += 0.1
    exact = hessian(lambda p: rig.objective.losses(p).sum(), point)

    torch.testing.assert_close(rig.objective.gauss_newton(point)[0], expected)
    product = rig.objective.gauss_newton_product(point)
    torch.testing.assert_close(product(point)[0], expected @ point[0])
    torch.testing.assert_close(rig.objective.hessian(point)[1], exact[1, :, 1])


def test_conjugate_gradients_take_the_dense_step(make_rig, monkeypatch):
    dense = make_rig(optimizer="levenberg_marquardt").step()
    monkeypatch.setattr(second_order, "MAX_DENSE_PARAMETERS", 0)

    step = make_rig(optimizer="levenberg_marquardt").step()

    torch.testing.assert_close(step, dense, atol=2e-3, rtol=0)


@each_loss
@pytest.mark.parametrize("optimizer", second_order.SOLVERS)
def test_second_order_steps_reach_a_minimum_without_ever_climbing(
    optimizer, task, outputs, loss, make_rig
):
    rig, losses = make_rig(task, outputs, optimizer=optimizer, l2=0.01, **loss), []
    first = rig.gradient().norm()
    for _ in range(40):
        rig.step()
        losses.append(rig.objective.losses(rig.params.vectors()))

    assert (torch.stack(losses).diff(dim=0) <= 0).all()
    assert rig.gradient().norm() < first / 30


def test_lbfgs_takes_torchs_steps(make_rig):
    rig = make_rig("multiclass", 3, optimizer="lbfgs", layers=0, l2=0.001)
    point = rig.params.vectors()[0].requires_grad_()
    theirs = torch.optim.LBFGS([point], max_iter=1, history_size=second_order.HISTORY_SIZE)

    def closure():
        theirs.zero_grad()
        loss = rig.objective.losses(point.expand(MODELS, -1))[0]
        loss.backward()
        return loss

    for _ in range(7):
        rig.step()
        theirs.step(closure)
        torch.testing.assert_close(rig.params.vectors()[0], point.detach(), atol=1e-4, rtol=0)
