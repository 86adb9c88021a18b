"""The linear model's inputs: dense ones as a network has them, then sparse ones.

The sparse ones are n-grams and one-hot categories. They cost little, so every category has one.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from ...config import EncodingConfig
from ...data.npz import Arrays, section
from ...data.types import Floats, Inputs, Rows
from ...encoding.encoder import Encoder, fit_encoder
from ...encoding.extrapolation import bound_extrapolation
from ...evaluation.problem import Problem
from ..iterative.ngram_features import Entries, NgramFeatures, chunks, joined

_CPU = torch.device("cpu")


class DesignMatrix(NamedTuple):
    """Weights are (dense inputs + sparse inputs + 1, outputs), with the intercepts last."""

    dense: Floats
    sparse: Any

    def times(self, weights: Floats) -> Floats:
        weights, split = weights.astype(np.float32), self.dense.shape[1]
        products = self.dense @ weights[:split] + self.sparse @ weights[split:-1]
        return products.astype(np.float64) + weights[-1]

    def transposed_times(self, errors: Floats) -> Floats:
        single = errors.astype(np.float32)
        sums = errors.sum(axis=0, keepdims=True)
        return np.concatenate([self.dense.T @ single, self.sparse.T @ single, sums])


class LinearFeatures:
    def __init__(self, state: Arrays) -> None:
        self._encoder, self._ngrams = Encoder(section(state, "dense"), _CPU), NgramFeatures(state)
        self._levels = state["levels"][0]  # of each category column; 0 if it has an order
        self._starts = self._ngrams.width + self._levels.cumsum() - self._levels
        self.dense_width = self._encoder.width
        self.sparse_width = self._ngrams.width + int(self._levels.sum())

    @staticmethod
    def fit(problem: Problem, train_rows: Sequence[Rows], encoding: EncodingConfig) -> Arrays:
        inputs, targets, dense = problem.inputs, problem.targets, _dense_inputs(problem.inputs)
        state = fit_encoder(dense, targets, train_rows, encoding._replace(ngrams=0), _CPU).state
        if problem.splits.by_time:
            state = bound_extrapolation(state, dense, train_rows)
        # A category that a fold never trains on keeps a weight of zero.
        levels = np.where(inputs.ordered, 0, inputs.categories.max(axis=0) + 1)
        return {
            **{f"dense/{name}": array for name, array in state.items()},
            **NgramFeatures.fit(inputs, targets, train_rows, encoding.ngrams),
            "levels": np.tile(levels, (len(train_rows), 1)),
        }

    def dense(self, inputs: Inputs, folds: Rows) -> Floats:
        """(folds, rows, dense_width), for a chunk of rows."""
        rows = np.arange(len(inputs))[None]
        return self._encoder.encode(_dense_inputs(inputs), rows, folds).numpy()

    def entries(self, inputs: Inputs, folds: Rows) -> Entries:
        """The sparse inputs of a chunk of rows."""
        codes = inputs.categories
        rows, columns = np.nonzero((codes >= 0) & (codes < self._levels))
        one_hot: Entries = (
            (rows + len(inputs) * np.arange(len(folds))[:, None]).ravel(),
            np.tile(self._starts[columns] + codes[rows, columns], len(folds)),
            np.ones(len(rows) * len(folds)),
        )
        return joined([self._ngrams.entries(inputs, folds), one_hot])

    def matrix(self, inputs: Inputs, fold: int) -> DesignMatrix:
        folds, parts, start = np.array([fold]), [], 0
        dense = np.empty((len(inputs), self.dense_width), np.float32)
        for chunk in chunks(inputs, self.dense_width + len(self._levels)):
            dense[start : start + len(chunk)] = self.dense(chunk, folds)[0]
            rows, columns, values = self.entries(chunk, folds)
            shape = (len(chunk), self.sparse_width)
            parts.append(sparse.csr_array((values, (rows, columns)), shape))
            start += len(chunk)
        return DesignMatrix(dense, sparse.vstack(parts, format="csr"))


def _dense_inputs(inputs: Inputs) -> Inputs:
    ordered = np.flatnonzero(inputs.ordered)
    return replace(inputs, categories=inputs.categories[:, ordered], ordered=(True,) * len(ordered))
