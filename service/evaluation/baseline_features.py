"""Features of images and text for scikit-learn models: thumbnails, n-grams and embeddings."""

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
# The norm of a row's n-grams or embedding. It suits the linear model's fixed penalty.
LINEAR_NORM = 3.0
ROWS_PER_BATCH, MAX_FITTED_IMAGES = 200, 2_000

Transform = Callable[[Rows], Any]


class MediaFeatures:
    def __init__(self, inputs: Inputs, targets: Targets) -> None:
        self._inputs, self._targets = inputs, targets
        pixels, vectors = MAX_PIXELS * (inputs.images is not None), inputs.image_vectors
        self.width = pixels if vectors is None else vectors.shape[1]
        self.width += TREE_NGRAMS * len(inputs.texts)

    def fit(self, train: Rows, for_trees: bool) -> list[Transform]:
        """Functions from rows to blocks of features. Those for trees are dense."""
        transforms: list[Transform] = []
        if self._inputs.image_vectors is not None:
            transforms.append(partial(_scaled, self._inputs.image_vectors))
        elif self._inputs.images is not None:
            seen = self._thumbnails(train[:: 1 + len(train) // MAX_FITTED_IMAGES])
            mean, std = seen.mean(), seen.std() or 1
            transforms.append(lambda rows: (self._thumbnails(rows) - mean) / std)
        for texts in self._inputs.texts:
            size = TREE_NGRAMS if for_trees else LINEAR_NGRAMS
            vocabulary = Vocabulary(Vocabulary.fit(texts.characters, self._targets, [train], size))
            transforms.append(partial(_bag, texts.characters, vocabulary, for_trees))
            if texts.vectors is not None:
                transforms.append(partial(_scaled, texts.vectors))
        return transforms

    def _thumbnails(self, rows: Rows) -> Floats:
        """The means of square patches."""
        assert self._inputs.images is not None
        _, height, width, channels = self._inputs.images.shape
        side = int(np.ceil((height * width * channels / MAX_PIXELS) ** 0.5))
        batches = []
        for batch in _batches(rows):
            sums = self._inputs.images[batch]
            for axis, length in ((1, height), (2, width)):
                sums = np.add.reduceat(sums, np.arange(0, length, side), axis, np.float64)
            batches.append(sums.reshape(len(batch), -1))
        return np.concatenate(batches)


def _bag(texts: Ragged, vocabulary: Vocabulary, for_trees: bool, rows: Rows) -> Any:
    batches = []
    for batch in _batches(rows):
        owners, places, values = vocabulary.entries(texts.take(batch), np.zeros(1, int), len(batch))
        shape = (len(batch), max(1, vocabulary.width))
        batches.append(sparse.csr_array((values * LINEAR_NORM / ROW_NORM, (owners, places)), shape))
    bag = sparse.vstack(batches, format="csr")
    return bag.sign().toarray() if for_trees else bag


def _scaled(vectors: Floats, rows: Rows) -> Floats:
    return LINEAR_NORM * vectors[rows]


def _batches(rows: Rows) -> list[Rows]:
    return np.array_split(rows, 1 + len(rows) // ROWS_PER_BATCH)
