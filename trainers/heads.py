"""What a network's outputs mean for each task: the loss, its gradient and the prediction.

Outputs are (members, rows, outputs). Encoded targets are (members, rows, 1 or targets).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .data import Floats, Rows, Targets, Task
from .outcome import Arrays


class Head(ABC):
    def __init__(self, state: Arrays) -> None:
        self.state = state

    @abstractmethod
    def encode(self, values: np.ndarray, members: Rows) -> Tensor:
        """Targets of (members, rows) as the loss takes them."""

    @abstractmethod
    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        """(members, rows)"""

    @abstractmethod
    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Of each member's mean loss, in float32. Leaves `outputs` as they were."""

    @abstractmethod
    def predict(self, outputs: Tensor, members: Rows) -> Floats:
        """(members, rows, classes or targets)"""


class BinaryHead(Head):
    def encode(self, values: np.ndarray, members: Rows) -> Tensor:
        return torch.from_numpy(values[..., None].astype(np.float32))

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        losses = functional.binary_cross_entropy_with_logits(outputs, target, reduction="none")
        return losses.squeeze(2)

    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        return outputs.sigmoid().sub_(target).div_(outputs.shape[1])

    def predict(self, outputs: Tensor, members: Rows) -> Floats:
        # Two sigmoids, since 1 - p would round a small probability to zero.
        return torch.cat([-outputs, outputs], dim=2).sigmoid_().cpu().numpy()


class MulticlassHead(Head):
    def encode(self, values: np.ndarray, members: Rows) -> Tensor:
        return torch.from_numpy(values[..., None])

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        return outputs.log_softmax(dim=2).gather(2, target).squeeze(2).neg_()

    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        minus_one = outputs.new_full(target.shape, -1.0)
        return outputs.softmax(dim=2).scatter_add_(2, target, minus_one).div_(outputs.shape[1])

    def predict(self, outputs: Tensor, members: Rows) -> Floats:
        return outputs.softmax(dim=2).cpu().numpy()


class RegressionHead(Head):
    """Squared error on targets that each member standardises by its own training rows."""

    def encode(self, values: np.ndarray, members: Rows) -> Tensor:
        standard = (values - self.state["mean"][members]) / self.state["spread"][members]
        return torch.from_numpy(standard.astype(np.float32))

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        return (outputs - target).square_().mean(dim=2)

    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        return (outputs - target).mul_(2 / (outputs.shape[1] * outputs.shape[2]))

    def predict(self, outputs: Tensor, members: Rows) -> Floats:
        return outputs.cpu().numpy() * self.state["spread"][members] + self.state["mean"][members]


HEADS: dict[Task, type[Head]] = {
    "binary": BinaryHead,
    "multiclass": MulticlassHead,
    "regression": RegressionHead,
}


def fit_head(targets: Targets, training_rows: Sequence[Rows]) -> Head:
    state: Arrays = {}
    if targets.task == "regression":
        mean = np.stack(
            [targets.values[rows].mean(axis=0, keepdims=True) for rows in training_rows]
        )
        std = np.stack([targets.values[rows].std(axis=0, keepdims=True) for rows in training_rows])
        state = {"mean": mean, "spread": np.where(std > 0, std, 1.0)}
    return HEADS[targets.task](state)
