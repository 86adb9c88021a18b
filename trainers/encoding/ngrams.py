"""Bag-of-n-grams inputs, chosen and weighted on each fold's training rows."""

from collections.abc import Sequence

import numpy as np

from ..data.npz import Arrays
from ..data.ragged import Ragged
from ..data.text import KEYS, WORD_KEYS, ngrams
from ..data.types import Floats, Rows, Targets

MAX_FITTED_CHARACTERS, CHARACTERS_PER_CHUNK = 5_000_000, 250_000
CANDIDATES_PER_INPUT, MAX_COUNTS = 4, 10_000_000
# A word has several character n-grams, which would otherwise outweigh it.
CHAR_NGRAM_WEIGHT = 0.5
# Smoothing, in rows, of an n-gram's class probabilities; and the lift of an uninformative n-gram.
PRIOR_ROWS, MIN_LIFT = 2.0, 0.25
# The L2 norm of a row's inputs, however long its text.
ROW_NORM = 4.0


class Vocabulary:
    """`state` holds `keys` and `weights`, each (folds, width). Padding has no weight."""

    def __init__(self, state: Arrays) -> None:
        self.state, keys = state, state["keys"]
        self.width: int = keys.shape[1]
        folds, columns = np.nonzero(state["weights"])
        known, positions = np.unique(keys[folds, columns], return_inverse=True)
        # Two lookups, since one (folds, KEYS) table would be large. Position 0 is unknown.
        self._positions = np.zeros(KEYS, np.int32)
        self._positions[known] = np.arange(1, len(known) + 1)
        self._columns = np.full((len(keys), len(known) + 1), -1, np.int32)
        self._columns[folds, positions + 1] = columns

    @staticmethod
    def fit(texts: Ragged, targets: Targets, train_rows: Sequence[Rows], limit: int) -> Arrays:
        fitted = [_fit(texts, targets, rows, limit) for rows in train_rows]
        shape = (len(fitted), max(len(keys) for keys, _ in fitted))
        state: Arrays = {"keys": np.zeros(shape, np.int32), "weights": np.zeros(shape, np.float32)}
        for fold, (keys, weights) in enumerate(fitted):
            state["keys"][fold, : len(keys)] = keys
            state["weights"][fold, : len(keys)] = weights
        return state

    def entries(self, texts: Ragged, folds: Rows, rows: int) -> tuple[Rows, Rows, Floats]:
        """Return the nonzero inputs in COO form: row among (models * rows), column and value.

        `texts` has that many rows for each model, or that many for all to share.
        """
        text_index, keys = ngrams(texts)
        positions, stride = self._positions[keys], self._columns.shape[1]
        pairs = _distinct((text_index * stride + positions)[positions > 0])
        text_index, positions = np.divmod(pairs, stride)
        if len(texts) < len(folds) * rows:
            text_index = (text_index + rows * np.arange(len(folds))[:, None]).ravel()
            positions = np.tile(positions, len(folds))
        text_folds = folds[text_index // rows]
        columns = self._columns[text_folds, positions]
        is_known = columns >= 0
        text_index, columns = text_index[is_known], columns[is_known]
        weights = self.state["weights"][text_folds[is_known], columns]
        norms = np.sqrt(np.bincount(text_index, weights * weights))
        return text_index, columns, weights * ROW_NORM / norms[text_index]


def _fit(texts: Ragged, targets: Targets, rows: Rows, limit: int) -> tuple[Rows, Floats]:
    """Return the keys of the best n-grams by chi-squared and frequency, and their weights.

    A weight is the IDF, scaled by the n-gram's lift in log odds (Wang and Manning, 2012).
    """
    if not limit:
        return np.zeros(0, int), np.zeros(0)
    rows = np.random.default_rng(0).permutation(rows)
    ends = texts.lengths[rows].cumsum()
    rows = rows[: 1 + ends.searchsorted(MAX_FITTED_CHARACTERS)]
    text_index, keys = _occurrences(texts, rows)
    classes = _classes(targets, rows)
    priors = np.bincount(classes) / len(rows)

    frequencies = np.bincount(keys, minlength=KEYS)
    repeated = np.flatnonzero(frequencies > 1)
    max_candidates = min(CANDIDATES_PER_INPUT * limit, max(limit, MAX_COUNTS // len(priors)))
    candidates = repeated[np.argsort(-frequencies[repeated], kind="stable")[:max_candidates]]
    positions = np.full(KEYS, len(candidates))
    positions[candidates] = np.arange(len(candidates))
    cells = positions[keys] * len(priors) + classes[text_index]
    counts = np.bincount(cells, minlength=(len(candidates) + 1) * len(priors))
    counts = counts.reshape(-1, len(priors))[:-1]  # (candidates, classes)

    doc_counts = frequencies[candidates]
    expected = doc_counts[:, None] * priors
    chi2 = (np.square(counts - expected) / expected).sum(axis=1) / max(1, len(priors) - 1)
    probabilities = (counts + PRIOR_ROWS * priors) / (doc_counts[:, None] + PRIOR_ROWS)
    lift = np.abs(_log_odds(probabilities) - _log_odds(priors)).max(axis=1)
    kind_weights = np.where(candidates < WORD_KEYS, 1.0, CHAR_NGRAM_WEIGHT)
    idf = 1 + np.log((1 + len(rows)) / (1 + doc_counts))
    weights = kind_weights * idf * np.sqrt(MIN_LIFT + lift)
    chosen = np.argsort(-kind_weights * np.sqrt(doc_counts) * (1 + chi2), kind="stable")[:limit]
    return candidates[chosen], weights[chosen]


def _occurrences(texts: Ragged, rows: Rows) -> tuple[Rows, Rows]:
    """Return positions in `rows`, and keys. An n-gram counts once in a text."""
    chunks = 1 + int(texts.lengths[rows].sum()) // CHARACTERS_PER_CHUNK
    found = []
    for chunk in np.array_split(np.arange(len(rows)), min(chunks, len(rows))):
        text_index, keys = ngrams(texts.take(rows[chunk]))
        found.append(_distinct(chunk[text_index] * KEYS + keys))
    return np.divmod(np.concatenate(found), KEYS)


def _classes(targets: Targets, rows: Rows) -> Rows:
    """The classes that occur, or the halves of a numeric target, numbered from 0."""
    values = targets.values[rows]
    if targets.task == "regression":
        values = values[:, 0] > values[:, 0].mean()
    return np.unique(values, return_inverse=True)[1]


def _log_odds(probabilities: Floats) -> Floats:
    return np.log(probabilities / np.maximum(1 - probabilities, 1e-9))


def _distinct(numbers: Rows) -> Rows:
    # Sorting is many times faster here than the hash table of `numpy.unique`.
    numbers = np.sort(numbers)
    return numbers[np.diff(numbers, prepend=-1) != 0]
