"""What a network's outputs mean for each task: the loss, its derivatives and the prediction.

Outputs are (members, rows, outputs). Encoded targets are (members, rows, 1 or targets).
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..config import LossConfig
from ..data.npz import Arrays
from ..data.types import Floats, Rows, Targets, TaskType
from ..evaluation.magnitudes import safe_std


class Head(ABC):
    """The first axis of each array in `state` is the rotation."""

    # About the loss of an untrained network.
    scale = 1.0

    def __init__(self, state: Arrays) -> None:
        self.state = state

    @classmethod
    def fit(cls, values: np.ndarray, goal: LossConfig) -> Arrays:
        """One rotation's state, from its training rows' targets."""
        return {}

    def output_width(self, outputs: int) -> int:
        """Output units, for a task that plainly needs that many."""
        return outputs

    @abstractmethod
    def encode(self, values: np.ndarray, folds: Rows) -> Tensor:
        """Targets of (members, rows) as the loss takes them."""

    @abstractmethod
    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        """(members, rows)"""

    @abstractmethod
    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Of each member's mean loss, in float32. Leaves `outputs` as they were."""

    @abstractmethod
    def curvature_roots(self, outputs: Tensor) -> Iterator[Tensor]:
        """Vectors like `outputs`, whose outer products sum to each row's Gauss-Newton matrix."""

    @abstractmethod
    def predict(self, outputs: Tensor, folds: Rows) -> Floats:
        """(members, rows, classes or targets)"""


class BinaryHead(Head):
    def encode(self, values: np.ndarray, folds: Rows) -> Tensor:
        return torch.from_numpy(values[..., None].astype(np.float32))

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        losses = functional.binary_cross_entropy_with_logits(outputs, target, reduction="none")
        return losses.squeeze(2)

    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        return outputs.sigmoid().sub_(target).div_(_scalar(outputs.shape[1]))

    def curvature_roots(self, outputs: Tensor) -> Iterator[Tensor]:
        yield _sigmoid_slope(outputs).sqrt_()

    def predict(self, outputs: Tensor, folds: Rows) -> Floats:
        # Two sigmoids, since 1 - p would round a small probability to zero.
        return torch.cat([-outputs, outputs], dim=2).sigmoid_().cpu().numpy()


class MulticlassHead(Head):
    def encode(self, values: np.ndarray, folds: Rows) -> Tensor:
        return torch.from_numpy(values[..., None])

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        return outputs.log_softmax(dim=-1).gather(-1, target).squeeze(-1).neg()

    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        minus_one = outputs.new_full(target.shape, -1.0)
        return (
            outputs.softmax(dim=-1)
            .scatter_add_(-1, target, minus_one)
            .div_(_scalar(outputs.shape[1]))
        )

    def curvature_roots(self, outputs: Tensor) -> Iterator[Tensor]:
        chances = outputs.softmax(dim=-1)
        for position, axis in enumerate(_axes(outputs)):
            yield (axis - chances).mul_(chances[..., position, None].sqrt())

    def predict(self, outputs: Tensor, folds: Rows) -> Floats:
        return outputs.softmax(dim=-1).cpu().numpy()


class SigmoidSquaresHead(BinaryHead):
    """Half the squared error of sigmoid outputs: one for two classes, otherwise one for each."""

    def encode(self, values: np.ndarray, folds: Rows) -> Tensor:
        return torch.from_numpy(values[..., None])

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        return self._errors(outputs, target).square().sum(dim=2) / 2

    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        return self._errors(outputs, target).mul_(_sigmoid_slope(outputs)).div_(outputs.shape[1])

    def curvature_roots(self, outputs: Tensor) -> Iterator[Tensor]:
        output_grad = _sigmoid_slope(outputs)
        return (output_grad * axis for axis in _axes(outputs))

    def predict(self, outputs: Tensor, folds: Rows) -> Floats:
        if outputs.shape[2] == 1:
            return super().predict(outputs, folds)
        # The sigmoids, scaled to sum to 1.
        return functional.logsigmoid(outputs).softmax(dim=2).cpu().numpy()

    def _errors(self, outputs: Tensor, target: Tensor) -> Tensor:
        if outputs.shape[2] > 1:
            target = target == torch.arange(outputs.shape[2], device=outputs.device)
        return outputs.sigmoid() - target.float()


class RegressionHead(Head):
    """Squared error on targets that each member may standardise by its own training rows."""

    def __init__(self, state: Arrays) -> None:
        super().__init__(state)
        self.scale = float(np.max(state.get("scale", 1.0)))

    @classmethod
    def fit(cls, values: np.ndarray, goal: LossConfig) -> Arrays:
        mean, std = values.mean(axis=0, keepdims=True), safe_std(values)[None]
        if goal.target_encoding == "standard":
            return {"mean": mean, "spread": np.where(std > 0, std, 1.0)}
        scale = np.maximum(1.0, mean**2 + std**2)
        return {"mean": np.zeros_like(mean), "spread": np.ones_like(std), "scale": scale}

    def encode(self, values: np.ndarray, folds: Rows) -> Tensor:
        standard = (values - self.state["mean"][folds]) / self.state["spread"][folds]
        return torch.from_numpy(standard.astype(np.float32))

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        return (outputs - target).square().mean(dim=2)

    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        return (outputs - target).mul_(2 / (outputs.shape[1] * outputs.shape[2]))

    def curvature_roots(self, outputs: Tensor) -> Iterator[Tensor]:
        roots = _axes(outputs) * (2 / outputs.shape[2]) ** 0.5
        return (root.expand_as(outputs) for root in roots)

    def predict(self, outputs: Tensor, folds: Rows) -> Floats:
        spread, mean = self.state["spread"][folds], self.state["mean"][folds]
        return outputs.cpu().numpy() * spread + mean


class RangesHead(MulticlassHead):
    """For each numeric target, a softmax over its quantile ranges. It predicts their mean."""

    @classmethod
    def fit(cls, values: np.ndarray, goal: LossConfig) -> Arrays:
        count = goal.target_bins
        edges = np.quantile(values, np.arange(count) / count, axis=0).T  # (targets, ranges)
        centres = edges.copy()  # ties leave some ranges empty
        for target, column in enumerate(values.T):
            ranges = _range_of(column, edges[target])
            rows, sums = (np.bincount(ranges, each, count) for each in (None, column))
            np.divide(sums, rows, out=centres[target], where=rows > 0)
        return {"edges": edges, "centres": centres}

    def output_width(self, outputs: int) -> int:
        return self.state["edges"][0].size

    def encode(self, values: np.ndarray, folds: Rows) -> Tensor:
        ranges = np.empty(values.shape, dtype=np.int64)  # (members, rows, targets)
        for model, edges in enumerate(self.state["edges"][folds]):
            for target, own in enumerate(edges):
                ranges[model, :, target] = _range_of(values[model, :, target], own)
        return torch.from_numpy(ranges)

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        return super().losses(self._by_target(outputs), target[..., None]).mean(dim=2)

    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        gradient = super().gradient(self._by_target(outputs), target[..., None])
        return gradient.flatten(2).div_(target.shape[2])

    def curvature_roots(self, outputs: Tensor) -> Iterator[Tensor]:
        by_target = self._by_target(outputs)
        targets = by_target.shape[2]
        for root in super().curvature_roots(by_target):
            for axis in torch.eye(targets, device=outputs.device) / targets**0.5:
                yield (root * axis[:, None]).flatten(2)

    def predict(self, outputs: Tensor, folds: Rows) -> Floats:
        chances = super().predict(self._by_target(outputs), folds)
        return np.einsum("mrtb,mtb->mrt", chances, self.state["centres"][folds])

    def _by_target(self, outputs: Tensor) -> Tensor:
        """(members, rows, targets, ranges)"""
        return outputs.unflatten(2, self.state["edges"].shape[1:])


def head_class(task: TaskType, goal: LossConfig) -> type[Head]:
    if task == "regression":
        return RangesHead if goal.target_encoding == "bins" else RegressionHead
    if goal.loss == "squared_error":
        return SigmoidSquaresHead
    return BinaryHead if task == "binary" else MulticlassHead


def fit_head(targets: Targets, training_rows: Sequence[Rows], goal: LossConfig) -> Head:
    kind = head_class(targets.task, goal)
    fitted = [kind.fit(targets.values[rows], goal) for rows in training_rows]
    return kind({name: np.stack([each[name] for each in fitted]) for name in fitted[0]})


@functools.lru_cache(maxsize=64)
def _scalar(number: int) -> Tensor:
    """For any device. Torch would otherwise wrap and convert the number at every step."""
    return torch.tensor(float(number))


def _range_of(values: np.ndarray, lower_edges: Floats) -> Rows:
    return lower_edges[1:].searchsorted(values, "right")


def _sigmoid_slope(outputs: Tensor) -> Tensor:
    return outputs.sigmoid().mul_(outputs.neg().sigmoid_())


def _axes(outputs: Tensor) -> Tensor:
    return torch.eye(outputs.shape[-1], device=outputs.device)
