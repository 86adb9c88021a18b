"""The parameters of several models in one flat tensor."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from ..data.types import Rows
from .stateful import StateDict, Stateful

Shapes = Mapping[str, tuple[int, ...]]


class ParameterLayout:
    """One model's parameter shapes. L2, decay and pruning act on `weights`, and not on `biases`."""

    def __init__(self, weights: Shapes, biases: Shapes) -> None:
        self.weights, self.shapes = weights, {**weights, **biases}
        self.sizes = [math.prod(shape) for shape in self.shapes.values()]
        self.weight_count = sum(self.sizes[: len(weights)])

    def views(self, vectors: Tensor) -> dict[str, Tensor]:
        """Split `StackedParameters.vectors`, (models, parameters), into named tensors."""
        blocks = zip(self.shapes.items(), vectors.split(self.sizes, dim=1), strict=True)
        return {name: block.unflatten(1, shape) for (name, shape), block in blocks}


class StackedParameters(Stateful):
    """Each of `views` is a contiguous (models, ...) block of `flat`, which one call can update."""

    checkpointed = ("models", "flat")

    def __init__(
        self,
        layout: ParameterLayout,
        models: int,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.layout, self.models = layout, models
        self.flat = torch.zeros(models * sum(layout.sizes), device=device, dtype=dtype)
        self._make_views()

    def load_state_dict(self, state: StateDict) -> None:
        super().load_state_dict(state)
        self._make_views()

    def _make_views(self) -> None:
        layout, models = self.layout, self.models
        self.weights, self.biases = self.flat.tensor_split([models * layout.weight_count])
        blocks = self.flat.split([models * size for size in layout.sizes])
        named = zip(layout.shapes.items(), blocks, strict=True)
        self.views = {name: block.view(models, *shape) for (name, shape), block in named}

    def zeros(self, dtype: torch.dtype = torch.float32) -> "StackedParameters":
        return StackedParameters(self.layout, self.models, self.flat.device, dtype)

    def to(self, dtype: torch.dtype) -> "StackedParameters":
        """Like `Tensor.to`, this copies only if the dtype differs."""
        return self if dtype == self.flat.dtype else self.copy(dtype)

    def copy(self, dtype: torch.dtype = torch.float32) -> "StackedParameters":
        copy = self.zeros(dtype)
        copy.flat.copy_(self.flat)
        return copy

    def select(self, models: Rows) -> "StackedParameters":
        index = torch.as_tensor(models.astype(np.int64), device=self.flat.device)
        chosen = StackedParameters(self.layout, len(models), self.flat.device, self.flat.dtype)
        for name, view in self.views.items():
            torch.index_select(view, 0, index, out=chosen.views[name])
        return chosen

    def copy_model(self, model: int, source: "StackedParameters", source_model: int) -> None:
        torch._foreach_copy_(
            [view[model] for view in self.views.values()],
            [view[source_model] for view in source.views.values()],
        )

    def vectors(self) -> Tensor:
        """Return a copy as (models, parameters), with the weights before the biases."""
        return torch.cat([view.flatten(1) for view in self.views.values()], dim=1)

    def set_vectors(self, vectors: Tensor) -> None:
        for name, view in self.layout.views(vectors).items():
            self.views[name].copy_(view)
