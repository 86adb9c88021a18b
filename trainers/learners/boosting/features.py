"""What the trees split on: numbers, category codes, embeddings, and which n-grams are present.

Nothing is scaled or filled in, since a tree needs neither. NaN is a missing or unseen value.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ...data.npz import Arrays
from ...data.types import Floats, Inputs, Rows
from ..iterative.ngram_features import NgramFeatures, chunks


class TreeFeatures:
    def __init__(self, state: Arrays) -> None:
        self._ngrams = NgramFeatures(state)

    def width(self, inputs: Inputs) -> int:
        return sum(block.shape[1] for block in _blocks(inputs)) + self._ngrams.width

    def dense(self, inputs: Inputs, folds: Rows) -> Floats:
        """(folds, rows, width), for a chunk of rows."""
        columns = _columns(inputs)
        if not self._ngrams.width:
            return np.broadcast_to(columns, (len(folds), *columns.shape))
        start = columns.shape[1]
        x = np.zeros((len(folds), len(inputs), start + self._ngrams.width), np.float32)
        x[..., :start] = columns
        rows, positions, _ = self._ngrams.entries(inputs, folds)
        x.reshape(-1, x.shape[2])[rows, start + positions] = 1
        return x

    def matrix(self, inputs: Inputs, fold: int) -> Any:
        """(rows, width), for any number of rows. It is sparse if there are n-grams."""
        if not self._ngrams.width:
            return _columns(inputs)
        parts = []
        for chunk in chunks(inputs, self.width(inputs) - self._ngrams.width):
            rows, positions, _ = self._ngrams.entries(chunk, np.array([fold]))
            ones, shape = np.ones(len(rows), np.float32), (len(chunk), self._ngrams.width)
            present = sparse.csr_matrix((ones, (rows, positions)), shape)
            parts.append(sparse.hstack([sparse.csr_matrix(_columns(chunk)), present]))
        return sparse.vstack(parts, format="csr")


def categorical_columns(inputs: Inputs) -> list[int]:
    """A category with an order is split like a number."""
    start = inputs.numbers.shape[1]
    return [start + at for at, is_ordered in enumerate(inputs.ordered) if not is_ordered]


def _blocks(inputs: Inputs) -> list[np.ndarray]:
    embeddings = [*(each.vectors for each in inputs.texts), inputs.image_vectors]
    vectors = [each for each in embeddings if each is not None]
    blocks = [inputs.numbers, inputs.categories, *vectors]
    # LightGBM refuses a table with no columns, as text alone gives when no n-gram is repeated.
    return blocks if any(b.shape[1] for b in blocks) else [np.zeros((len(inputs), 1), np.float32)]


def _columns(inputs: Inputs) -> Floats:
    columns = np.concatenate(_blocks(inputs), axis=1, dtype=np.float32)
    start = inputs.numbers.shape[1]
    columns[:, start : start + len(inputs.ordered)][inputs.categories < 0] = np.nan
    return columns
