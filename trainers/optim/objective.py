"""The full-batch loss with its L2 penalty, and its curvature, for second-order optimizers.

`params` is (models, parameters), as `StackedParameters.vectors` returns it.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.autograd import grad

from ..models.base import Batch, Network
from ..models.heads import Head
from ..models.mlp import Mlp, Tape

JACOBIAN_VALUES_PER_CHUNK = 2**20


class Objective:
    def __init__(self, network: Network, head: Head, batch: Batch, l2: float, mask: Tensor) -> None:
        """`mask` is 1 for each parameter that may move, and 0 for one that is pruned."""
        self._network, self._head, self._batch, self.mask = network, head, batch, mask
        x, _, row_weights = batch
        weights = x.new_ones(x.shape[:2]) if row_weights is None else row_weights
        self._row_weights = weights / x.shape[1]  # (models, rows), summing to 1 for each
        self._l2 = torch.zeros_like(mask[0])
        self._l2[: network.layout.weight_count] = l2

    def losses(self, params: Tensor) -> Tensor:
        """Return (models,), in float64 so that a small improvement still shows."""
        losses = self._head.losses(self._outputs(params), self._batch.target).double()
        penalty = (params.square() * self._l2).double().sum(dim=1) / 2
        return (losses * self._row_weights).sum(dim=1) + penalty

    def gradient(self, params: Tensor, unpenalised: Tensor) -> Tensor:
        return (unpenalised + self._l2 * params) * self.mask

    def hessian(self, params: Tensor) -> Tensor:
        """Return the exact Hessians, (models, parameters, parameters)."""
        params = params.clone().requires_grad_()
        (gradient,) = grad(self.losses(params).sum(), params, create_graph=True)
        # Models are independent, so one pass gives the same row of all their Hessians.
        axes = torch.eye(params.shape[1], device=params.device)[:, None].expand(-1, *params.shape)
        rows = [grad(gradient, params, axis, retain_graph=True)[0] for axis in axes]
        return self._masked(torch.stack(rows, dim=1))

    @property
    def has_jacobians(self) -> bool:
        """Whether `gauss_newton` is available. `gauss_newton_product` always is."""
        return isinstance(self._network, Mlp)

    def gauss_newton(self, params: Tensor) -> Tensor:
        """Return the Gauss-Newton matrices, (models, parameters, parameters)."""
        assert isinstance(self._network, Mlp)
        layout = self._network.layout
        matrix = self._l2.diag().repeat(len(params), 1, 1)
        chunk = max(1, JACOBIAN_VALUES_PER_CHUNK // params.numel())
        parts = zip(self._batch.x.split(chunk, 1), self._row_weights.split(chunk, 1), strict=True)
        for inputs, row_weights in parts:
            tape: Tape = []
            outputs = self._network.forward(layout.views(params), inputs, tape)
            for factor in self._head.hessian_factors(outputs):
                blocks, weighted = {}, factor * row_weights.sqrt()[..., None]
                for layer, x, delta in self._network.deltas(tape, weighted):
                    blocks[layer.weight] = (x[..., None] * delta[:, :, None]).flatten(2)
                    if layer.bias:
                        blocks[layer.bias] = delta
                # (models, rows, parameters)
                jacobian = torch.cat([blocks[name] for name in layout.shapes], dim=2)
                matrix.baddbmm_(jacobian.mT, jacobian)
        return self._masked(matrix)

    def gauss_newton_product(self, params: Tensor) -> Callable[[Tensor], Tensor]:
        """Return a function that multiplies a vector by that matrix, without forming it."""
        params = params.clone().requires_grad_()
        outputs = self._outputs(params)
        # The backward pass is linear in `dummy`, so its own backward pass gives Jacobian products.
        dummy = torch.zeros_like(outputs, requires_grad=True)
        (vjp,) = grad(outputs, params, dummy, create_graph=True)

        def product(vector: Tensor) -> Tensor:
            (jvp,) = grad(vjp, dummy, vector, retain_graph=True)  # (models, rows, outputs)
            weighted = torch.zeros_like(jvp)
            for factor in self._head.hessian_factors(outputs.detach()):
                weighted.addcmul_(factor, (factor * jvp).sum(dim=2, keepdim=True))
            weighted *= self._row_weights[..., None]
            (result,) = grad(outputs, params, weighted, retain_graph=True)
            return (result + self._l2 * vector) * self.mask

        return product

    def _outputs(self, params: Tensor) -> Tensor:
        return self._network.forward(self._network.layout.views(params), self._batch.x)

    def _masked(self, matrix: Tensor) -> Tensor:
        return matrix * self.mask[:, None] * self.mask[..., None]
