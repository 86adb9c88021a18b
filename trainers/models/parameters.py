"""The members' parameters in one flat buffer."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..data.types import Rows


@dataclass(frozen=True)
class ParameterLayout:
    """One member's parameter shapes. L2, decay and pruning act on `weights` and spare `biases`."""

    weights: dict[str, tuple[int, ...]]
    biases: dict[str, tuple[int, ...]]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return self.weights | self.biases

    @cached_property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes.values()]

    @cached_property
    def weight_count(self) -> int:
        return sum(self.sizes[: len(self.weights)])

    def views(self, vectors: Tensor) -> dict[str, Tensor]:
        """Of (members, parameters), as `Stack.vectors` gives them."""
        blocks = zip(self.shapes.items(), vectors.split(self.sizes, dim=1), strict=True)
        return {name: block.unflatten(1, shape) for (name, shape), block in blocks}


class StackedParameters:
    """Layer-major, so each view is a contiguous (members, ...) block and one call updates all."""

    def __init__(
        self,
        layout: ParameterLayout,
        models: int,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.layout, self.models = layout, models
        self.flat = torch.zeros(models * sum(layout.sizes), device=device, dtype=dtype)

    @cached_property
    def views(self) -> dict[str, Tensor]:
        blocks = self.flat.split([self.models * size for size in self.layout.sizes])
        return {
            name: block.view(self.models, *shape)
            for (name, shape), block in zip(self.layout.shapes.items(), blocks, strict=True)
        }

    @cached_property
    def weights(self) -> Tensor:
        return self.flat[: self.models * self.layout.weight_count]

    @cached_property
    def biases(self) -> Tensor:
        return self.flat[self.models * self.layout.weight_count :]

    def zeros(self, dtype: torch.dtype = torch.float32) -> "StackedParameters":
        return StackedParameters(self.layout, self.models, self.flat.device, dtype)

    def to(self, dtype: torch.dtype) -> "StackedParameters":
        """Itself if it already has that type, otherwise a copy."""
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

    def copy_member(self, model: int, source: "StackedParameters", source_member: int) -> None:
        torch._foreach_copy_(
            [view[model] for view in self.views.values()],
            [view[source_member] for view in source.views.values()],
        )

    def vectors(self) -> Tensor:
        """A member-major copy, (members, parameters), with the weights first."""
        return torch.cat([view.flatten(1) for view in self.views.values()], dim=1)

    def set_vectors(self, vectors: Tensor) -> None:
        for name, view in self.layout.views(vectors).items():
            self.views[name].copy_(view)
