"""Each activation with its derivative, for a backward pass that is written out."""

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
    # Takes the output's gradient, and what became of the tensor that `forward` was given.
    backward: Callable[[Tensor, Tensor], Tensor]


ACTIVATIONS = {
    "relu": Activation(
        torch.relu_, lambda grad, out: _aten.threshold_backward.default(grad, out, 0)
    ),
    "sigmoid": Activation(torch.sigmoid_, _aten.sigmoid_backward.default),
    "tanh": Activation(torch.tanh_, _aten.tanh_backward.default),
    "silu": Activation(functional.silu, _aten.silu_backward.default),
    "gelu": Activation(functional.gelu, _aten.gelu_backward.default),
}
