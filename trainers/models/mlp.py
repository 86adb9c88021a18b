"""The multilayer perceptron, which runs a layer of all its models in one batched matmul.

Its backward pass is written out, since autograd's overhead would dominate a small network's step.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..config import TrainConfig
from .activations import ACTIVATIONS
from .base import Network, OutputGradFn, Views
from .dropout import Masks
from .parameters import ParameterLayout

# What the backward pass needs of each layer: input, weights, activation's input and dropout mask.
Tape = list[tuple[Tensor, Tensor, Tensor, Tensor | None]]


class Layer(NamedTuple):
    weight: str  # the name of a parameter, as is `bias`
    bias: str | None
    is_hidden: bool
    has_gains: bool  # whether it learns a scale for each input


class Mlp(Network):
    """With `embedded`, a sparse linear layer of that width comes first (`category_embedding`)."""

    def __init__(self, config: TrainConfig, inputs: int, outputs: int, embedded: int = 0) -> None:
        self.activation, self._gain_rate = ACTIVATIONS[config.activation], config.input_gain_rate
        hidden = [embedded] * bool(embedded) + [config.units] * config.layers
        self.widths = [inputs, *hidden, outputs]
        self.layers = [Layer("embedding", None, False, False)] * bool(embedded) + [
            Layer(f"weight{i}", f"bias{i}", i < config.layers, i == 0 and self._gain_rate > 0)
            for i in range(config.layers + 1)
        ]
        shapes = list(zip(self.layers, self.widths[:-1], self.widths[1:], strict=True))
        biases = {layer.bias: (1, fan_out) for layer, _, fan_out in shapes if layer.bias}
        gains = {"gain": (embedded or inputs, 1)} if self._gain_rate else {}
        weights = {layer.weight: (fan_in, fan_out) for layer, fan_in, fan_out in shapes}
        self.layout = ParameterLayout(weights, biases | gains)
        self.outputs, self.max_width = outputs, max(self.widths)
        self.multiplications = self.layout.weight_count

    def forward(
        self,
        views: Views,
        x: Tensor,
        tape: Tape | None = None,
        masks: Masks | None = None,
        start: int = 0,
    ) -> Tensor:
        """Run the layers from `start` on `x`, (models, rows, inputs), recording them in `tape`."""
        for weight, bias, is_hidden, has_gains in self.layers[start:]:
            matrix = views[weight] * self._gains(views) if has_gains else views[weight]
            if bias and matrix.shape[2] == 1:
                # `bmm` is slow for a result of one column, so compute its transpose.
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
        self, views: Views, x: Tensor, output_grad: OutputGradFn, grads: Views, masks: Masks | None
    ) -> Tensor:
        tape: Tape = []
        outputs = self.forward(views, x, tape, masks).float()
        self.backward(views, tape, output_grad(outputs, None).to(x.dtype), grads)
        return outputs

    def deltas(self, tape: Tape, delta: Tensor) -> Iterator[tuple[Layer, Tensor, Tensor]]:
        """Backpropagate. Yield each layer, its input and the gradient at its pre-activations."""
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

    def backward(self, views: Views, tape: Tape, output_grad: Tensor, grads: Views) -> None:
        """Fill `grads`, given the loss's gradient at the outputs."""
        for (weight, bias, _, _), x, delta in self.deltas(tape, output_grad):
            if delta.shape[2] == 1:
                torch.bmm(delta.mT, x, out=grads[weight].view(x.shape[0], 1, -1))
            else:
                torch.bmm(x.mT, delta, out=grads[weight])
            if bias:
                torch.sum(delta, dim=1, keepdim=True, out=grads[bias])
        if self._gain_rate:
            scaled = grads["weight0"]  # (models, inputs, units), with respect to weight * gain
            torch.sum(scaled * views["weight0"], dim=2, keepdim=True, out=grads["gain"])
            grads["gain"].mul_(self._gain_rate)
            scaled.mul_(self._gains(views))

    def _gains(self, views: Views) -> Tensor:
        """Return (models, inputs, 1). Scaling the weights, not the inputs, saves a matmul."""
        return views["gain"].mul(self._gain_rate).add_(1)
