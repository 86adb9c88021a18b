"""The linear fold models, fitted with SciPy's L-BFGS-B."""

import functools
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from scipy import optimize, special
from threadpoolctl import threadpool_limits

from ...config import MAX_CACHED_BYTES, EncodingConfig
from ...data.npz import Arrays
from ...data.types import Floats, Targets
from ...evaluation.problem import Problem
from ...hyperparameter import Config
from ..iterative.fold_data import FoldData
from ..iterative.fold_model import FoldModel, Parameters
from .features import DesignMatrix, LinearFeatures
from .hyperparameters import ITERATIONS_PER_EPOCH
from .prediction import as_outputs

MAX_CACHED_ENCODERS = 8
# An epoch that lowers the penalised loss by less than this share of it is the last.
TOLERANCE = 1e-5
BYTES_PER_DENSE_INPUT, BYTES_PER_CHARACTER = 4, 12

Matrices = tuple[DesignMatrix, DesignMatrix]  # of a fold's training rows, and of its scored rows


class LinearFactory:
    def __init__(self, problem: Problem, threads: int) -> None:
        torch.set_num_threads(threads)
        threadpool_limits(threads, user_api="blas")
        self._problem = problem
        self._fitted = functools.lru_cache(MAX_CACHED_ENCODERS)(self._fit)
        # Trials that differ only in their penalty share the latest encoded rows.
        self._encoded_for: object = None
        self._encode: Callable[[FoldData], Matrices]

    def fit_features(self, config: Config, folds: tuple[FoldData, ...]) -> Arrays:
        return self._fitted(_encoding(config), folds)

    def fold_models(
        self, config: Config, features: Arrays, folds: tuple[FoldData, ...], states: list[Arrays]
    ) -> list[FoldModel]:
        if (key := (_encoding(config), folds)) != self._encoded_for:
            self._encoded_for, self._encode = key, self._encoder(LinearFeatures(features), folds)
        return [
            LinearFoldModel(self._problem.targets, fold, self._encode, config, state)
            for fold, state in zip(folds, states, strict=True)
        ]

    def count_parameters(self, parameters: Parameters) -> tuple[int, int]:
        return parameters.size, int(np.count_nonzero(parameters))

    def _fit(self, encoding: EncodingConfig, folds: tuple[FoldData, ...]) -> Arrays:
        return LinearFeatures.fit(self._problem, [fold.fitted for fold in folds], encoding)

    def _encoder(
        self, features: LinearFeatures, folds: tuple[FoldData, ...]
    ) -> Callable[[FoldData], Matrices]:
        """If the folds' rows do not all fit in the cache, each epoch encodes them again."""
        inputs = self._problem.inputs
        values = len(inputs) * (features.dense_width + 3 * len(inputs.ordered))
        characters = sum(len(each.characters.values) for each in inputs.texts)
        size = values * BYTES_PER_DENSE_INPUT + characters * BYTES_PER_CHARACTER

        @functools.lru_cache(len(folds) if len(folds) * size <= MAX_CACHED_BYTES else 1)
        def encode(fold: FoldData) -> Matrices:
            train = features.matrix(inputs.take(fold.train), fold.index)
            return train, features.matrix(inputs.take(fold.scored), fold.index)

        return encode


class LinearFoldModel:
    seconds_to_save = 0.0

    def __init__(
        self,
        targets: Targets,
        fold: FoldData,
        encode: Callable[[FoldData], Matrices],
        config: Mapping[str, Any],
        state: Arrays,
    ) -> None:
        self._targets, self._fold, self._encode = targets, fold, encode
        self._l1 = config["alpha"] * config["l1_ratio"]
        self._l2 = config["alpha"] - self._l1
        self._weights, self._best = state.get("weights"), state.get("best")
        self._loss = float(state.get("loss", np.inf))
        self._outputs: Floats = np.zeros(0)
        self.has_converged = False

    def step(self, deadline: float) -> None:
        x, labels = self._encode(self._fold)[0], self._fold.labels(self._targets)
        if self._weights is None:
            inputs = x.dense.shape[1] + x.sparse.shape[1]
            self._weights = np.zeros((inputs + 1, self._targets.outputs))
        smooth = functools.partial(self._loss_and_gradient, x, labels)
        if self._l1:
            self._weights, loss = _minimize_with_l1(smooth, self._weights, deadline, self._l1)
        else:
            self._weights, loss = _minimize(smooth, self._weights, deadline)
        self.has_converged = self._loss - loss <= TOLERANCE * loss and time.time() < deadline
        # Now, while this fold's rows are sure to be in the cache.
        self._loss, self._outputs = loss, self.outputs_of(self._weights)

    def outputs(self) -> Floats:
        return self._outputs

    def outputs_of(self, parameters: Parameters) -> Floats:
        return as_outputs(self._targets.task, self._encode(self._fold)[1].times(parameters))

    def mark_best(self) -> None:
        self._best = self._weights

    def state_dict(self) -> Arrays:
        assert self._weights is not None
        assert self._best is not None
        return {"weights": self._weights, "best": self._best, "loss": np.array(self._loss)}

    def best_parameters(self) -> Parameters:
        assert self._best is not None
        return self._best.astype(np.float32)

    def _loss_and_gradient(
        self, x: DesignMatrix, labels: Floats, weights: Floats
    ) -> tuple[float, Floats]:
        """Of the mean loss and the L2 penalty."""
        scores, task = x.times(weights), self._targets.task
        if task == "regression":
            errors = scores - labels
            loss = np.square(errors).sum() / 2
        elif task == "binary":
            errors = special.expit(scores) - labels
            loss = -special.log_expit(scores * (2 * labels - 1)).sum()
        else:
            at_truth = np.arange(len(labels)), labels[:, 0].astype(np.intp)
            scores -= scores.max(axis=1, keepdims=True)
            errors = np.exp(scores)
            sums = errors.sum(axis=1, keepdims=True)
            loss = np.log(sums).sum() - scores[at_truth].sum()
            errors /= sums
            errors[at_truth] -= 1
        gradient = x.transposed_times(errors) / len(labels)
        gradient[:-1] += self._l2 * weights[:-1]
        return loss / len(labels) + self._l2 / 2 * np.square(weights[:-1]).sum(), gradient


Objective = Callable[[Floats], tuple[float, Floats]]


def _minimize(
    objective: Objective, start: Floats, deadline: float, bounds: optimize.Bounds | None = None
) -> tuple[Floats, float]:
    """One epoch of L-BFGS-B, on an array of any shape."""

    def flat(point: Floats) -> tuple[float, Floats]:
        loss, gradient = objective(point.reshape(start.shape))
        return loss, gradient.ravel()

    def stop_at_deadline(_: Floats) -> None:
        if time.time() > deadline:
            raise StopIteration

    found = optimize.minimize(
        flat,
        start.ravel(),
        method="L-BFGS-B",
        jac=True,
        bounds=bounds,
        callback=stop_at_deadline,
        options={"maxiter": ITERATIONS_PER_EPOCH},
    )
    return found.x.reshape(start.shape), float(found.fun)


def _minimize_with_l1(
    objective: Objective, start: Floats, deadline: float, l1: float
) -> tuple[Floats, float]:
    """Write each weight as the difference of two that are at least 0, so the penalty is smooth."""
    penalties = np.full((len(start), 1), l1)
    penalties[-1] = 0  # the intercepts

    def of_parts(parts: Floats) -> tuple[float, Floats]:
        loss, gradient = objective(parts[0] - parts[1])
        return loss + (penalties * parts).sum(), np.stack([gradient, -gradient]) + penalties

    parts = np.stack([start, -start]).clip(min=0)
    parts, loss = _minimize(of_parts, parts, deadline, optimize.Bounds(0, np.inf))
    return parts[0] - parts[1], loss


def _encoding(config: Mapping[str, Any]) -> EncodingConfig:
    return EncodingConfig(*(config[name] for name in EncodingConfig._fields))
