"""Images and text as the baselines see them: a small picture, and a bag of n-grams."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from foldwise.trainers.data.ragged import Ragged
from foldwise.trainers.data.types import Floats, Inputs, Rows, Targets
from foldwise.trainers.encoding.ngrams import ROW_NORM, Vocabulary

MAX_PIXELS = 200
LINEAR_NGRAMS, TREE_NGRAMS = 50_000, 300
# Of a row's n-grams or embedding, which suits the linear model's fixed penalty.
LINEAR_LENGTH = 3.0
ROWS_PER_PIECE, MAX_FITTED_IMAGES = 200, 2_000

Part = Callable[[Rows], Any]


class Summary:
    def __init__(self, inputs: Inputs, targets: Targets) -> None:
        self._inputs, self._targets = inputs, targets
        self.width = MAX_PIXELS * (self._inputs.images is not None)
        self.width += TREE_NGRAMS * len(self._inputs.texts)

    def fit(self, train: Rows, for_trees: bool) -> list[Part]:
        """Functions from rows to blocks of inputs. Only those for trees are never sparse."""
        parts: list[Part] = []
        if self._inputs.images is not None:
            seen = self._thumbnails(train[:: 1 + len(train) // MAX_FITTED_IMAGES])
            mean, std = seen.mean(), seen.std() or 1
            parts.append(lambda rows: (self._thumbnails(rows) - mean) / std)
        for texts in self._inputs.texts:
            most = TREE_NGRAMS if for_trees else LINEAR_NGRAMS
            vocabulary = Vocabulary(Vocabulary.fit(texts.characters, self._targets, [train], most))
            parts.append(partial(_bag, texts.characters, vocabulary, for_trees))
            if texts.vectors is not None:
                parts.append(partial(_scaled, texts.vectors))
        return parts

    def _thumbnails(self, rows: Rows) -> Floats:
        """The means of square patches."""
        assert self._inputs.images is not None
        _, height, width, channels = self._inputs.images.shape
        side = int(np.ceil((height * width * channels / MAX_PIXELS) ** 0.5))
        pieces = []
        for piece in _pieces(rows):
            sums = self._inputs.images[piece]
            for axis, length in ((1, height), (2, width)):
                sums = np.add.reduceat(sums, np.arange(0, length, side), axis, np.float64)
            pieces.append(sums.reshape(len(piece), -1))
        return np.concatenate(pieces)


def _bag(texts: Ragged, vocabulary: Vocabulary, for_trees: bool, rows: Rows) -> Any:
    pieces = []
    for piece in _pieces(rows):
        owners, places, values = vocabulary.entries(texts.take(piece), np.zeros(1, int), len(piece))
        shape = (len(piece), max(1, vocabulary.width))
        pieces.append(
            sparse.csr_array((values * LINEAR_LENGTH / ROW_NORM, (owners, places)), shape)
        )
    bag = sparse.vstack(pieces, format="csr")
    return bag.sign().toarray() if for_trees else bag


def _scaled(vectors: Floats, rows: Rows) -> Floats:
    return LINEAR_LENGTH * vectors[rows]


def _pieces(rows: Rows) -> list[Rows]:
    return np.array_split(rows, 1 + len(rows) // ROWS_PER_PIECE)
