"""The penalised loss on all training rows, and its curvature, as second-order methods need them.

Parameters are `Stack.vectors`: (members, parameters).
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.autograd import grad

from ..models.base import Network
from ..models.heads import Head
from ..models.mlp import Mlp, Tape
from ..training.forward import Batch

JACOBIAN_VALUES_PER_CHUNK = 2**20


class Objective:
    def __init__(self, network: Network, head: Head, batch: Batch, l2: float, free: Tensor) -> None:
        """`free` is 1 for each parameter that may move, and 0 for one that is pruned."""
        self._network, self._head, self._batch, self._free = network, head, batch, free
        self._shares = batch.shares  # (members, rows)
        self._penalty = torch.zeros_like(free[0])
        self._penalty[: network.layout.weight_count] = l2

    def losses(self, point: Tensor) -> Tensor:
        """(members,), in float64 so that a small gain still shows."""
        losses = self._head.losses(self._outputs(point), self._batch.target).double()
        penalty = (point.square() * self._penalty).double().sum(dim=1) / 2
        return (losses * self._shares).sum(dim=1) + penalty

    def gradient(self, point: Tensor, unpenalised: Tensor) -> Tensor:
        return (unpenalised + self._penalty * point) * self._free

    def hessian(self, point: Tensor) -> Tensor:
        """(members, parameters, parameters), exactly."""
        point = point.clone().requires_grad_()
        (output_grad,) = grad(self.losses(point).sum(), point, create_graph=True)
        # Members are independent, so one pass gives the same row of all their Hessians.
        axes = torch.eye(point.shape[1], device=point.device)
        rows = [
            grad(output_grad, point, axis.expand_as(output_grad), retain_graph=True)[0]
            for axis in axes
        ]
        return self._of_free(torch.stack(rows, dim=1))

    @property
    def has_jacobians(self) -> bool:
        """Whether `gauss_newton` can be had, and not only its products."""
        return isinstance(self._network, Mlp)

    def gauss_newton(self, point: Tensor) -> Tensor:
        """(members, parameters, parameters)"""
        assert isinstance(self._network, Mlp)
        layout = self._network.layout
        matrix = self._penalty.diag().repeat(len(point), 1, 1)
        chunk = max(1, JACOBIAN_VALUES_PER_CHUNK // point.numel())
        parts = zip(self._batch.x.split(chunk, 1), self._shares.split(chunk, 1), strict=True)
        for inputs, shares in parts:
            tape: Tape = []
            outputs = self._network.forward(layout.views(point), inputs, tape)
            for root in self._head.curvature_roots(outputs):
                blocks = {}
                for layer, x, delta in self._network.deltas(tape, root * shares.sqrt()[..., None]):
                    blocks[layer.weight] = (x[..., None] * delta[:, :, None]).flatten(2)
                    if layer.bias:
                        blocks[layer.bias] = delta
                # (members, rows, parameters)
                jacobian = torch.cat([blocks[name] for name in layout.shapes], dim=2)
                matrix.baddbmm_(jacobian.mT, jacobian)
        return self._of_free(matrix)

    def gauss_newton_product(self, point: Tensor) -> Callable[[Tensor], Tensor]:
        """Multiplies by that matrix without ever holding it."""
        point = point.clone().requires_grad_()
        outputs = self._outputs(point)
        # The backward pass is linear in `probe`, so its own backward pass is the Jacobian.
        probe = torch.zeros_like(outputs, requires_grad=True)
        (pulled,) = grad(outputs, point, probe, create_graph=True)

        def product(vector: Tensor) -> Tensor:
            (moved,) = grad(pulled, probe, vector, retain_graph=True)  # (members, rows, outputs)
            curved = torch.zeros_like(moved)
            for root in self._head.curvature_roots(outputs.detach()):
                curved.addcmul_(root, (root * moved).sum(dim=2, keepdim=True))
            (back,) = grad(outputs, point, curved * self._shares[..., None], retain_graph=True)
            return (back + self._penalty * vector) * self._free

        return product

    def confined(self, step: Tensor) -> Tensor:
        return step * self._free

    def _outputs(self, point: Tensor) -> Tensor:
        return self._network.forward(self._network.layout.views(point), self._batch.x)

    def _of_free(self, matrix: Tensor) -> Tensor:
        return matrix * self._free[:, None] * self._free[..., None]
