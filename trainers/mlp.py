"""The stacked multilayer perceptron: every member's network in one batched product a layer."""

import itertools
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from .activations import ACTIVATIONS
from .config import TrainConfig
from .dropout import Masks
from .stack import Layout, Stack

Views = Mapping[str, Tensor]
# For each layer: its input, the tensor that its activation was given, and its dropout mask.
Tape = list[tuple[Tensor, Tensor, Tensor | None]]


class Mlp:
    def __init__(self, config: TrainConfig, inputs: int, outputs: int) -> None:
        self.widths = [inputs, *[config.units] * config.layers, outputs]
        shapes = list(itertools.pairwise(self.widths))
        self._names = [(f"weight{i}", f"bias{i}") for i in range(len(shapes))]
        self._gain_rate = config.input_gain_rate
        biases = {f"bias{i}": (1, shape[1]) for i, shape in enumerate(shapes)}
        gains = {"gain": (inputs, 1)} if self._gain_rate else {}
        self.layout = Layout(
            weights={f"weight{i}": shape for i, shape in enumerate(shapes)},
            biases={**biases, **gains},
        )
        self._activation = ACTIVATIONS[config.activation]

    def count_weights(self, inputs: int) -> int:
        widths = [inputs, *self.widths[1:]]
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in itertools.pairwise(widths))

    def initialise(
        self, stack: Stack, member: int, inputs: int, random: np.random.Generator
    ) -> None:
        """As `nn.Linear` does, for the member's own `inputs`: its padding must not matter."""
        widths = itertools.pairwise([inputs, *self.widths[1:]])
        for (weight, bias), (fan_in, fan_out) in zip(self._names, widths, strict=True):
            drawn = torch.from_numpy(random.random((fan_in + 1, fan_out), dtype=np.float32))
            drawn = (2 * drawn - 1) / max(1, fan_in) ** 0.5
            stack.views[weight][member, :fan_in] = drawn[1:]
            stack.views[bias][member] = drawn[:1]

    def forward(
        self, views: Views, x: Tensor, tape: Tape | None = None, masks: Masks | None = None
    ) -> Tensor:
        """(members, rows, inputs) to (members, rows, outputs). With a tape, it is training."""
        last = len(self._names) - 1
        for layer, (weight, bias) in enumerate(self._names):
            has_gains = layer == 0 and self._gain_rate
            matrix = views[weight] * self._gains(views) if has_gains else views[weight]
            z = torch.baddbmm(views[bias], x, matrix)
            mask = masks.draw(*z.shape[1:]) if masks and layer < last else None
            if tape is not None:
                tape.append((x, z, mask))
            x = z if layer == last else self._activation.forward(z)
            if mask is not None:
                x = x * mask
        return x

    def backward(self, views: Views, tape: Tape, delta: Tensor, gradients: Views) -> None:
        """Fill `gradients`, given the loss's gradient `delta` at the outputs."""
        for layer in range(len(tape) - 1, -1, -1):
            weight, bias = self._names[layer]
            x, has_one_output = tape[layer][0], delta.shape[2] == 1
            # `bmm` is slow at a product with one column, and slower at an outer product.
            if has_one_output:
                torch.bmm(delta.mT, x, out=gradients[weight].view(len(x), 1, -1))
            else:
                torch.bmm(x.mT, delta, out=gradients[weight])
            torch.sum(delta, dim=1, keepdim=True, out=gradients[bias])
            if layer:
                transposed = views[weight].mT
                delta = delta * transposed if has_one_output else delta.bmm(transposed)
                _, z, mask = tape[layer - 1]
                delta = self._activation.backward(delta if mask is None else delta.mul_(mask), z)
        if self._gain_rate:
            first = gradients["weight0"]  # (members, inputs, units), so far of the scaled weights
            torch.sum(first * views["weight0"], dim=2, keepdim=True, out=gradients["gain"])
            gradients["gain"].mul_(self._gain_rate)
            first.mul_(self._gains(views))

    def _gains(self, views: Views) -> Tensor:
        """(members, inputs, 1). Scaling weights, not inputs, spares a product going backward."""
        return views["gain"].mul(self._gain_rate).add_(1)
