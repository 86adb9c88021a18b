"""What the trainer needs from a network: its parameters' shapes, its outputs and its gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from .dropout import Masks
from .parameters import ParameterLayout

# Parameters or their gradients by name, each (models, ...): views of a `StackedParameters`.
Views = Mapping[str, Tensor]
# Returns the loss's gradient with respect to the outputs of all models, or of a slice of them.
OutputGradFn = Callable[[Tensor, slice | None], Tensor]


class Batch(NamedTuple):
    x: Tensor  # (models, rows, inputs)
    target: Tensor  # (models, rows, 1 or targets)
    row_weights: Tensor | None = None  # (models, rows), 0 for padding; None if all are 1


class Network(ABC):
    """An architecture. As with `torch.func`, it is given its parameters on each call."""

    layout: ParameterLayout
    outputs: int
    max_width: int  # the most activations that one row has at any layer
    multiplications: int  # for one row, roughly

    @abstractmethod
    def forward(self, views: Views, x: Tensor) -> Tensor:
        """Map (models, rows, inputs) to (models, rows, outputs), in evaluation mode."""

    @abstractmethod
    def forward_backward(
        self, views: Views, x: Tensor, output_grad: OutputGradFn, grads: Views, masks: Masks | None
    ) -> Tensor:
        """Fill `grads` in training mode, and return the outputs in float32."""

    def parameter_dtype(self, input_dtype: torch.dtype) -> torch.dtype:
        return input_dtype
