"""How much the loss would rise without each weight, or without each hidden unit.

A measure answers by layer: (members, inputs, outputs) for its weights or, `by_unit`, (members,
inputs) for the units that it reads. Rows count by their `shares`, (members, rows), so the answers
for chunks of rows add up.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..models.base import Views
from ..models.heads import Head
from ..models.mlp import Mlp, Tape
from .sparsity import hidden_layers

Saliencies = dict[str, Tensor]


class Probe:
    """One forward pass, and what each way of pruning makes of it."""

    def __init__(
        self, network: Mlp, head: Head, views: Views, x: Tensor, target: Tensor, shares: Tensor
    ) -> None:
        self._network, self._head, self._views = network, head, views
        self._target, self._shares = target, shares
        self._tape: Tape = []
        self._outputs = network.forward(views, x, self._tape)
        self._matrices = {
            layer.weight: matrix
            for layer, (_, matrix, _, _) in zip(network.layers, self._tape, strict=True)
        }

    def magnitude(self, by_unit: bool) -> Saliencies:
        return self._grouped({name: m.square() for name, m in self._matrices.items()}, by_unit)

    def obd(self, by_unit: bool) -> Saliencies:
        """h w^2 / 2 (LeCun, Denker and Solla, 1989), with the Gauss-Newton diagonal for h."""
        diagonal = {name: torch.zeros_like(matrix) for name, matrix in self._matrices.items()}
        for root in self._head.curvature_roots(self._outputs):
            for layer, x, delta in self._network.deltas(self._tape, root):
                diagonal[layer.weight].baddbmm_(
                    x.square().mT, delta.square() * self._shares[..., None]
                )
        each = {name: h * self._matrices[name].square() / 2 for name, h in diagonal.items()}
        return self._grouped(each, by_unit)

    def ablation(self, by_unit: bool) -> Saliencies:
        """The exact rise. Only what lies after the removed weight is computed again."""
        network, rises = self._network, {}
        read_units = [following for _, following in hidden_layers(network)]
        for layer in read_units if by_unit else network.layers:
            position = network.layers.index(layer)
            x, matrix, _, _ = self._tape[position]
            # (members, rows, outputs) for each input: its part in the layer's sums.
            parts = (x[..., i, None] * matrix[:, None, i] for i in range(x.shape[2]))
            rise = self._without_unit(position) if by_unit else self._without_weights(position)
            rises[layer.weight] = torch.stack([rise(part) for part in parts], dim=1)
        return rises

    def _without_unit(self, position: int) -> Callable[[Tensor], Tensor]:
        sums = self._sums(position)
        return lambda part: self._rise(position, (sums - part)[:, :, None])[:, 0]

    def _without_weights(self, position: int) -> Callable[[Tensor], Tensor]:
        sums = self._sums(position)
        if position == len(self._tape) - 1:
            return lambda part: self._rise(position, sums[:, :, None] - part.diag_embed())
        (values, matrix, _, _), later = self._tape[position + 1], self._sums(position + 1)

        def rise(part: Tensor) -> Tensor:
            # Each weight moves one unit, which moves the next sums along that unit's weights.
            moved = self._activate(position, sums - part) - values
            variants = torch.addcmul(later[:, :, None], moved[..., None], matrix[:, None])
            return self._rise(position + 1, variants)

        return rise

    def _rise(self, position: int, sums: Tensor) -> Tensor:
        """From a layer's sums, (members, rows, variants, outputs), to (members, variants)."""
        x = self._activate(position, sums.flatten(1, 2))
        outputs = self._network.forward(self._views, x, first=position + 1)
        losses = self._head.losses(outputs, self._target.repeat_interleave(sums.shape[2], dim=1))
        before = self._head.losses(self._outputs, self._target)
        rises = losses.unflatten(1, sums.shape[1:3]) - before[..., None]
        return self._shares[:, None].bmm(rises)[:, 0]

    def _sums(self, position: int) -> Tensor:
        """The tape's own may have been overwritten by the activation."""
        (x, matrix, _, _), bias = self._tape[position], self._network.layers[position].bias
        return x.bmm(matrix) + (self._views[bias] if bias else 0)

    def _activate(self, position: int, sums: Tensor) -> Tensor:
        is_hidden = self._network.layers[position].is_hidden
        return self._network.activation.forward(sums) if is_hidden else sums

    def _grouped(self, of_weights: Saliencies, by_unit: bool) -> Saliencies:
        """A unit is removed by removing the weights that read it."""
        if not by_unit:
            return of_weights
        names = (following.weight for _, following in hidden_layers(self._network))
        return {name: of_weights[name].sum(dim=2) for name in names}


MEASURES = {"magnitude": Probe.magnitude, "obd": Probe.obd, "ablation": Probe.ablation}
