"""The members' parameters in one flat buffer."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Layout:
    """One member's parameter shapes. L2 and decay act on `weights` and spare `biases`."""

    weights: dict[str, tuple[int, ...]]
    biases: dict[str, tuple[int, ...]]


class Stack:
    """Layer-major, so each view is a contiguous (members, ...) block and one call updates all."""

    def __init__(
        self, layout: Layout, members: int, device: torch.device, dtype: torch.dtype = torch.float32
    ) -> None:
        self.layout, self.members = layout, members
        shapes = layout.weights | layout.biases
        sizes = [members * math.prod(shape) for shape in shapes.values()]
        self.flat = torch.zeros(sum(sizes), device=device, dtype=dtype)
        self.views = {
            name: block.view(members, *shape)
            for (name, shape), block in zip(shapes.items(), self.flat.split(sizes), strict=True)
        }
        boundary = sum(sizes[: len(layout.weights)])
        self.weights, self.biases = self.flat[:boundary], self.flat[boundary:]

    def zeros(self, dtype: torch.dtype = torch.float32) -> "Stack":
        return Stack(self.layout, self.members, self.flat.device, dtype)

    def to(self, dtype: torch.dtype) -> "Stack":
        """Itself if it already has that type, otherwise a copy."""
        return self if dtype == self.flat.dtype else self.copy(dtype)

    def copy(self, dtype: torch.dtype = torch.float32) -> "Stack":
        copy = self.zeros(dtype)
        copy.flat.copy_(self.flat)
        return copy

    def select(self, members: Tensor) -> "Stack":
        chosen = Stack(self.layout, len(members), self.flat.device, self.flat.dtype)
        for name, view in self.views.items():
            torch.index_select(view, 0, members, out=chosen.views[name])
        return chosen

    def copy_member(self, member: int, source: "Stack", source_member: int) -> None:
        torch._foreach_copy_(
            [view[member] for view in self.views.values()],
            [view[source_member] for view in source.views.values()],
        )
