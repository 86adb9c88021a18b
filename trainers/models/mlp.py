"""The stacked multilayer perceptron: every member's network in one batched product a layer."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from ..config import TrainConfig
from .activations import ACTIVATIONS, Activation
from .base import Network, OutputGradFn, Views
from .dropout import Masks
from .parameters import ParameterLayout

# For each layer: its input, its matrix, the tensor that its activation was given, and its dropout.
Tape = list[tuple[Tensor, Tensor, Tensor, Tensor | None]]


class Layer(NamedTuple):
    weight: str
    bias: str | None
    is_hidden: bool
    has_gains: bool


class Mlp(Network):
    """With `embedded`, a sparse linear layer of that width comes first (see `embedding`)."""

    def __init__(self, config: TrainConfig, inputs: int, outputs: int, embedded: int = 0) -> None:
        self._config, self._gain_rate = config, config.input_gain_rate
        self.widths = [
            inputs,
            *[embedded] * bool(embedded),
            *[config.units] * config.layers,
            outputs,
        ]
        self.layers = [Layer("embedding", None, False, False)] * bool(embedded) + [
            Layer(f"weight{i}", f"bias{i}", i < config.layers, i == 0 and self._gain_rate > 0)
            for i in range(config.layers + 1)
        ]
        shapes = list(zip(self.layers, self.widths[:-1], self.widths[1:], strict=True))
        biases = {layer.bias: (1, fan_out) for layer, _, fan_out in shapes if layer.bias}
        gains = {"gain": (embedded or inputs, 1)} if self._gain_rate else {}
        self.layout = ParameterLayout(
            weights={layer.weight: (fan_in, fan_out) for layer, fan_in, fan_out in shapes},
            biases={**biases, **gains},
        )
        self.outputs, self.max_width, self.work = (
            outputs,
            max(self.widths),
            self.layout.weight_count,
        )

    @cached_property
    def activation(self) -> Activation:
        return ACTIVATIONS[self._config.activation]

    def forward(
        self,
        views: Views,
        x: Tensor,
        tape: Tape | None = None,
        masks: Masks | None = None,
        first: int = 0,
    ) -> Tensor:
        """(members, rows, inputs of layer `first`) to (members, rows, outputs)."""
        for weight, bias, is_hidden, has_gains in self.layers[first:]:
            matrix = views[weight] * self._gains(views) if has_gains else views[weight]
            if bias and matrix.shape[2] == 1:
                # `bmm` is slow at a product with one column, and quick at one with one row.
                z = torch.baddbmm(views[bias], matrix.squeeze(2)[:, None], x.mT)
                z = z.view(x.shape[0], x.shape[1], 1)
            else:
                z = torch.baddbmm(views[bias], x, matrix) if bias else x.bmm(matrix)
            mask = masks.draw(*z.shape[1:]) if masks and is_hidden else None
            if tape is not None:
                tape.append((x, matrix, z, mask))
            x = self.activation.forward(z) if is_hidden else z
            if mask is not None:
                x = x * mask
        return x

    def forward_backward(
        self,
        views: Views,
        x: Tensor,
        output_grad: OutputGradFn,
        gradients: Views,
        masks: Masks | None,
    ) -> Tensor:
        tape: Tape = []
        outputs = self.forward(views, x, tape, masks).float()
        self.backward(views, tape, output_grad(outputs, None).to(x.dtype), gradients)
        return outputs

    def deltas(self, tape: Tape, delta: Tensor) -> Iterator[tuple[Layer, Tensor, Tensor]]:
        """From the last layer to the first: its input, and `delta` carried back to its sums."""
        for position in range(len(tape) - 1, -1, -1):
            x, matrix, _, _ = tape[position]
            yield self.layers[position], x, delta
            if not position:
                return
            # `bmm` is slow at an outer product.
            delta = delta * matrix.mT if delta.shape[2] == 1 else delta.bmm(matrix.mT)
            if self.layers[position - 1].is_hidden:
                _, _, z, mask = tape[position - 1]
                delta = self.activation.backward(delta if mask is None else delta.mul_(mask), z)

    def backward(self, views: Views, tape: Tape, at_outputs: Tensor, gradients: Views) -> None:
        """Fill `gradients`, given the loss's gradient at the outputs."""
        for (weight, bias, _, _), x, delta in self.deltas(tape, at_outputs):
            if delta.shape[2] == 1:
                torch.bmm(delta.mT, x, out=gradients[weight].view(x.shape[0], 1, -1))
            else:
                torch.bmm(x.mT, delta, out=gradients[weight])
            if bias:
                torch.sum(delta, dim=1, keepdim=True, out=gradients[bias])
        if self._gain_rate:
            first = gradients["weight0"]  # (members, inputs, units), so far of the scaled weights
            torch.sum(first * views["weight0"], dim=2, keepdim=True, out=gradients["gain"])
            gradients["gain"].mul_(self._gain_rate)
            first.mul_(self._gains(views))

    def _gains(self, views: Views) -> Tensor:
        """(members, inputs, 1). Scaling weights, not inputs, spares a product going backward."""
        return views["gain"].mul(self._gain_rate).add_(1)
