"""Saliency: how much the loss would increase without each weight, or each hidden unit.

Results are by layer: (models, inputs, outputs) for its weights or, with `by_unit`, (models, inputs)
for the units that feed it. They are sums over rows, weighted by `row_weights`, (models, rows).
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..models.base import Views
from ..models.heads import Head
from ..models.mlp import Mlp, Tape
from .sparsity import hidden_layers

Saliencies = dict[str, Tensor]


class SaliencyEstimator:
    """Runs one forward pass. Each public method is named for a value of `pruning`."""

    def __init__(
        self, network: Mlp, head: Head, views: Views, x: Tensor, y: Tensor, row_weights: Tensor
    ) -> None:
        self._network, self._head, self._views = network, head, views
        self._target, self._row_weights = y, row_weights
        self._tape: Tape = []
        self._outputs = network.forward(views, x, self._tape)
        self._matrices = {
            layer.weight: matrix
            for layer, (_, matrix, _, _) in zip(network.layers, self._tape, strict=True)
        }

    def magnitude(self, by_unit: bool) -> Saliencies:
        return self._grouped({name: m.square() for name, m in self._matrices.items()}, by_unit)

    def obd(self, by_unit: bool) -> Saliencies:
        """Optimal Brain Damage (LeCun et al., 1989): h w^2 / 2, with h from Gauss-Newton."""
        diagonal = {name: torch.zeros_like(matrix) for name, matrix in self._matrices.items()}
        for factor in self._head.hessian_factors(self._outputs):
            for layer, x, delta in self._network.deltas(self._tape, factor):
                weighted = delta.square() * self._row_weights[..., None]
                diagonal[layer.weight].baddbmm_(x.square().mT, weighted)
        each = {name: h * self._matrices[name].square() / 2 for name, h in diagonal.items()}
        return self._grouped(each, by_unit)

    def ablation(self, by_unit: bool) -> Saliencies:
        """The exact increase. Only the layers after the removed weight are computed again."""
        network, increases = self._network, {}
        after_hidden = [following for _, following in hidden_layers(network)]
        for layer in after_hidden if by_unit else network.layers:
            position = network.layers.index(layer)
            x, matrix, _, _ = self._tape[position]
            # (models, rows, outputs) for each input: its term in the layer's pre-activations.
            parts = (x[..., i, None] * matrix[:, None, i] for i in range(x.shape[2]))
            increase = (self._without_unit if by_unit else self._without_weights)(position)
            increases[layer.weight] = torch.stack([increase(part) for part in parts], dim=1)
        return increases

    def _without_unit(self, position: int) -> Callable[[Tensor], Tensor]:
        z = self._pre_activations(position)
        return lambda part: self._loss_increase(position, (z - part)[:, :, None])[:, 0]

    def _without_weights(self, position: int) -> Callable[[Tensor], Tensor]:
        z = self._pre_activations(position)
        if position == len(self._tape) - 1:
            return lambda part: self._loss_increase(position, z[:, :, None] - part.diag_embed())
        values, matrix, _, _ = self._tape[position + 1]
        next_z = self._pre_activations(position + 1)

        def increase(part: Tensor) -> Tensor:
            # A weight changes one unit, which shifts `next_z` along that unit's outgoing weights.
            change = self._activate(position, z - part) - values
            variants = torch.addcmul(next_z[:, :, None], change[..., None], matrix[:, None])
            return self._loss_increase(position + 1, variants)

        return increase

    def _loss_increase(self, position: int, z: Tensor) -> Tensor:
        """Map a layer's pre-activations, (models, rows, variants, units), to (models, variants)."""
        x = self._activate(position, z.flatten(1, 2))
        outputs = self._network.forward(self._views, x, start=position + 1)
        losses = self._head.losses(outputs, self._target.repeat_interleave(z.shape[2], dim=1))
        before = self._head.losses(self._outputs, self._target)
        increases = losses.unflatten(1, z.shape[1:3]) - before[..., None]
        return self._row_weights[:, None].bmm(increases)[:, 0]

    def _pre_activations(self, position: int) -> Tensor:
        """Recomputed, since an in-place activation overwrites those on the tape."""
        (x, matrix, _, _), bias = self._tape[position], self._network.layers[position].bias
        return x.bmm(matrix) + (self._views[bias] if bias else 0)

    def _activate(self, position: int, z: Tensor) -> Tensor:
        is_hidden = self._network.layers[position].is_hidden
        return self._network.activation.forward(z) if is_hidden else z

    def _grouped(self, of_weights: Saliencies, by_unit: bool) -> Saliencies:
        """A unit is removed by removing its outgoing weights."""
        if not by_unit:
            return of_weights
        names = (following.weight for _, following in hidden_layers(self._network))
        return {name: of_weights[name].sum(dim=2) for name in names}
