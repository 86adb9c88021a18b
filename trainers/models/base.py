"""What the trainer asks of a model: its parameters' shapes, its outputs and its gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from .dropout import Masks
from .parameters import ParameterLayout

Views = Mapping[str, Tensor]
# From the outputs of all members, or of a slice of them, to the loss's gradient there.
OutputGradFn = Callable[[Tensor, slice | None], Tensor]


class Network(ABC):
    layout: ParameterLayout
    outputs: int
    max_width: int  # the most values that one row has at any layer
    work: int  # about how many multiplications one row takes

    @abstractmethod
    def forward(self, views: Views, x: Tensor) -> Tensor:
        """(members, rows, inputs) to (members, rows, outputs), as when predicting."""

    @abstractmethod
    def forward_backward(
        self,
        views: Views,
        x: Tensor,
        output_grad: OutputGradFn,
        gradients: Views,
        masks: Masks | None,
    ) -> Tensor:
        """Fill `gradients`, and return the outputs in float32."""

    def parameter_type(self, dtype: torch.dtype) -> torch.dtype:
        """What `views` should hold when `x` is of that type."""
        return dtype
