"""Output heads: for each task, the loss, its derivatives, and how outputs become predictions.

Outputs are (models, rows, outputs). Encoded targets are (models, rows, 1 or targets).
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..config import LossConfig
from ..data.npz import Arrays, stack_arrays
from ..data.types import Floats, Rows, Targets, TaskType
from ..evaluation.magnitudes import safe_std


class Head(ABC):
    """The first axis of each array in `state` is the fold."""

    initial_loss = 1.0  # of an untrained network, roughly

    def __init__(self, state: Arrays) -> None:
        self.state = state

    @classmethod
    def fit(cls, values: np.ndarray, config: LossConfig) -> Arrays:
        """Return one fold's state, fitted on its training targets."""
        return {}

    def output_width(self, outputs: int) -> int:
        """Return the number of output units, given the number that the task has by default."""
        return outputs

    @abstractmethod
    def encode(self, values: np.ndarray, folds: Rows) -> Tensor:
        """Encode targets, (models, rows, ...), for the loss. `folds` names each model's fold."""

    @abstractmethod
    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Return the unreduced loss, (models, rows)."""

    @abstractmethod
    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Return the gradient of each model's mean loss with respect to `outputs`, in float32."""

    @abstractmethod
    def hessian_factors(self, outputs: Tensor) -> Iterator[Tensor]:
        """Yield vectors like `outputs`, whose outer products sum to a row's Gauss-Newton matrix."""

    @abstractmethod
    def predict(self, outputs: Tensor, folds: Rows) -> Floats:
        """Return class probabilities or target values, (models, rows, classes or targets)."""


class BinaryHead(Head):
    def encode(self, values: np.ndarray, folds: Rows) -> Tensor:
        return torch.from_numpy(values[..., None].astype(np.float32))

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        losses = functional.binary_cross_entropy_with_logits(outputs, target, reduction="none")
        return losses.squeeze(2)

    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        return outputs.sigmoid().sub_(target).div_(_scalar(outputs.shape[1]))

    def hessian_factors(self, outputs: Tensor) -> Iterator[Tensor]:
        yield _sigmoid_grad(outputs).sqrt_()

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
        errors = outputs.softmax(dim=-1).scatter_add_(-1, target, minus_one)
        return errors.div_(_scalar(outputs.shape[1]))

    def hessian_factors(self, outputs: Tensor) -> Iterator[Tensor]:
        probabilities = outputs.softmax(dim=-1)
        for position, axis in enumerate(_unit_vectors(outputs)):
            yield (axis - probabilities).mul_(probabilities[..., position, None].sqrt())

    def predict(self, outputs: Tensor, folds: Rows) -> Floats:
        return outputs.softmax(dim=-1).cpu().numpy()


class SquaredErrorHead(BinaryHead):
    """Half the squared error of sigmoid outputs: one for two classes, otherwise one for each."""

    def encode(self, values: np.ndarray, folds: Rows) -> Tensor:
        return torch.from_numpy(values[..., None])

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        return self._errors(outputs, target).square().sum(dim=2) / 2

    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        return self._errors(outputs, target).mul_(_sigmoid_grad(outputs)).div_(outputs.shape[1])

    def hessian_factors(self, outputs: Tensor) -> Iterator[Tensor]:
        derivative = _sigmoid_grad(outputs)
        return (derivative * axis for axis in _unit_vectors(outputs))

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
    """Squared error on targets that each fold may standardise on its training rows."""

    def __init__(self, state: Arrays) -> None:
        super().__init__(state)
        self.initial_loss = float(np.max(state.get("scale", 1.0)))

    @classmethod
    def fit(cls, values: np.ndarray, config: LossConfig) -> Arrays:
        mean, std = values.mean(axis=0, keepdims=True), safe_std(values)[None]
        if config.target_encoding == "standard":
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

    def hessian_factors(self, outputs: Tensor) -> Iterator[Tensor]:
        factors = _unit_vectors(outputs) * (2 / outputs.shape[2]) ** 0.5
        return (factor.expand_as(outputs) for factor in factors)

    def predict(self, outputs: Tensor, folds: Rows) -> Floats:
        spread, mean = self.state["spread"][folds], self.state["mean"][folds]
        return outputs.cpu().numpy() * spread + mean


class BinnedRegressionHead(MulticlassHead):
    """For each numeric target, a softmax over quantile bins. It predicts the expected value."""

    @classmethod
    def fit(cls, values: np.ndarray, config: LossConfig) -> Arrays:
        count = config.target_bins
        edges = np.quantile(values, np.arange(count) / count, axis=0).T  # (targets, bins)
        centres = edges.copy()  # ties leave some bins empty
        for target, column in enumerate(values.T):
            bins = _bin_index(column, edges[target])
            rows, sums = (np.bincount(bins, each, count) for each in (None, column))
            np.divide(sums, rows, out=centres[target], where=rows > 0)
        return {"edges": edges, "centres": centres}

    def output_width(self, outputs: int) -> int:
        return self.state["edges"][0].size

    def encode(self, values: np.ndarray, folds: Rows) -> Tensor:
        bins = np.empty(values.shape, dtype=np.int64)  # (models, rows, targets)
        for model, edges in enumerate(self.state["edges"][folds]):
            for target, own_edges in enumerate(edges):
                bins[model, :, target] = _bin_index(values[model, :, target], own_edges)
        return torch.from_numpy(bins)

    def losses(self, outputs: Tensor, target: Tensor) -> Tensor:
        return super().losses(self._by_target(outputs), target[..., None]).mean(dim=2)

    def gradient(self, outputs: Tensor, target: Tensor) -> Tensor:
        gradient = super().gradient(self._by_target(outputs), target[..., None])
        return gradient.flatten(2).div_(target.shape[2])

    def hessian_factors(self, outputs: Tensor) -> Iterator[Tensor]:
        by_target = self._by_target(outputs)
        targets = by_target.shape[2]
        for factor in super().hessian_factors(by_target):
            for axis in torch.eye(targets, device=outputs.device) / targets**0.5:
                yield (factor * axis[:, None]).flatten(2)

    def predict(self, outputs: Tensor, folds: Rows) -> Floats:
        probabilities = super().predict(self._by_target(outputs), folds)
        return np.einsum("mrtb,mtb->mrt", probabilities, self.state["centres"][folds])

    def _by_target(self, outputs: Tensor) -> Tensor:
        """(models, rows, targets, bins)"""
        return outputs.unflatten(2, self.state["edges"].shape[1:])


def head_class(task: TaskType, config: LossConfig) -> type[Head]:
    if task == "regression":
        return BinnedRegressionHead if config.target_encoding == "bins" else RegressionHead
    if config.loss == "squared_error":
        return SquaredErrorHead
    return BinaryHead if task == "binary" else MulticlassHead


def fit_head(targets: Targets, train_rows: Sequence[Rows], config: LossConfig) -> Head:
    cls = head_class(targets.task, config)
    return cls(stack_arrays([cls.fit(targets.values[rows], config) for rows in train_rows]))


@functools.lru_cache(maxsize=64)
def _scalar(number: int) -> Tensor:
    """Cached, or torch would wrap the number in a tensor at every step. It works on any device."""
    return torch.tensor(float(number))


def _bin_index(values: np.ndarray, lower_edges: Floats) -> Rows:
    return lower_edges[1:].searchsorted(values, "right")


def _sigmoid_grad(outputs: Tensor) -> Tensor:
    return outputs.sigmoid().mul_(outputs.neg().sigmoid_())


def _unit_vectors(outputs: Tensor) -> Tensor:
    return torch.eye(outputs.shape[-1], device=outputs.device)
