"""Activation functions and their derivatives, for the MLP's explicit backward pass."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_aten = torch.ops.aten


@dataclass(frozen=True)
class Activation:
    # Works in place where the derivative needs only the output.
    forward: Callable[[Tensor], Tensor]
    # Takes the output's gradient, which it may overwrite, and `forward`'s (overwritten) input.
    backward: Callable[[Tensor, Tensor], Tensor]


def _relu(z: Tensor) -> Tensor:
    if z.dtype != torch.bfloat16:
        return z.relu_()
    # Read as an integer, a float keeps its sign, and the CPU need not first convert it to float32.
    z.view(torch.int16).clamp_min_(0)
    return z


def _relu_backward(grad: Tensor, out: Tensor) -> Tensor:
    if out.dtype != torch.bfloat16:
        return _aten.threshold_backward.default(grad, out, 0)
    grad.view(torch.int16).mul_(out.view(torch.int16).clamp_max(1))
    return grad


ACTIVATIONS = {
    "relu": Activation(_relu, _relu_backward),
    "sigmoid": Activation(torch.sigmoid_, _aten.sigmoid_backward.default),
    "tanh": Activation(torch.tanh_, _aten.tanh_backward.default),
    "silu": Activation(functional.silu, _aten.silu_backward.default),
    "gelu": Activation(functional.gelu, _aten.gelu_backward.default),
}
