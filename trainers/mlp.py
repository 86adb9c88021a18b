"""The stacked multilayer perceptron: every member's network in one batched product a layer."""

import itertools
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from .activations import ACTIVATIONS
from .config import TrainConfig
from .stack import Layout, Stack

Views = Mapping[str, Tensor]
# For each layer, its input and the tensor that its activation was given.
Tape = list[tuple[Tensor, Tensor]]


class Mlp:
    def __init__(self, config: TrainConfig, inputs: int, outputs: int) -> None:
        self.widths = [inputs, *[config.units] * config.layers, outputs]
        shapes = list(itertools.pairwise(self.widths))
        self._names = [(f"weight{i}", f"bias{i}") for i in range(len(shapes))]
        self.layout = Layout(
            weights={f"weight{i}": shape for i, shape in enumerate(shapes)},
            biases={f"bias{i}": (1, shape[1]) for i, shape in enumerate(shapes)},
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

    def forward(self, views: Views, x: Tensor, tape: Tape | None = None) -> Tensor:
        """(members, rows, inputs) to (members, rows, outputs). With a tape, it is training."""
        last = len(self._names) - 1
        for layer, (weight, bias) in enumerate(self._names):
            z = torch.baddbmm(views[bias], x, views[weight])
            if tape is not None:
                tape.append((x, z))
            x = z if layer == last else self._activation.forward(z)
        return x

    def backward(self, views: Views, tape: Tape, delta: Tensor, gradients: Views) -> None:
        """Fill `gradients`, given the loss's gradient `delta` at the outputs."""
        for layer in range(len(tape) - 1, -1, -1):
            weight, bias = self._names[layer]
            torch.bmm(tape[layer][0].mT, delta, out=gradients[weight])
            torch.sum(delta, dim=1, keepdim=True, out=gradients[bias])
            if layer:
                transposed = views[weight].mT
                # With one output the product is an outer one, which `bmm` is slow at.
                delta = delta * transposed if delta.shape[2] == 1 else delta.bmm(transposed)
                delta = self._activation.backward(delta, tape[layer - 1][1])
