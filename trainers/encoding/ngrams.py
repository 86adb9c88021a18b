"""The n-grams that each member reads, chosen and weighted on its own training rows."""

from collections.abc import Sequence

import numpy as np

from ..data.npz import Arrays
from ..data.ragged import Ragged
from ..data.text import KEYS, WORD_KEYS, ngrams
from ..data.types import Floats, Rows, Targets

MAX_FITTED_CHARACTERS, CHARACTERS_PER_PIECE = 5_000_000, 250_000
CANDIDATES_PER_PLACE, MAX_COUNTS = 4, 10_000_000
# A word has several runs of characters, which would otherwise drown it.
WEIGHT_OF_A_RUN = 0.5
# Rows' worth of belief that an n-gram says nothing, and the lift of one that does say nothing.
PRIOR_ROWS, MIN_LIFT = 2.0, 0.25
# Of a row's inputs as a vector, however long its text.
ROW_NORM = 4.0


class Vocabulary:
    """`state` holds `keys` and `weights`, each (members, width). Padding has no weight."""

    def __init__(self, state: Arrays) -> None:
        self.state, keys = state, state["keys"]
        self.width: int = keys.shape[1]
        models, places = np.nonzero(state["weights"])
        known, positions = np.unique(keys[models, places], return_inverse=True)
        # Two small tables in place of one over all keys for each member. Position 0 is unknown.
        self._positions = np.zeros(KEYS, np.int32)
        self._positions[known] = np.arange(1, len(known) + 1)
        self._places = np.full((len(keys), len(known) + 1), -1, np.int32)
        self._places[models, positions + 1] = places

    @staticmethod
    def fit(texts: Ragged, targets: Targets, training_rows: Sequence[Rows], most: int) -> Arrays:
        fitted = [_fit(texts, targets, rows, most) for rows in training_rows]
        shape = (len(fitted), max(len(keys) for keys, _ in fitted))
        state: Arrays = {"keys": np.zeros(shape, np.int32), "weights": np.zeros(shape, np.float32)}
        for model, (keys, weights) in enumerate(fitted):
            state["keys"][model, : len(keys)] = keys
            state["weights"][model, : len(keys)] = weights
        return state

    def entries(self, texts: Ragged, models: Rows, rows: int) -> tuple[Rows, Rows, Floats]:
        """The inputs that are not zero: row among (members * rows), place and value.

        `texts` has that many rows for each member, or that many for all to share.
        """
        owners, keys = ngrams(texts)
        positions, stride = self._positions[keys], self._places.shape[1]
        owners, positions = np.divmod(
            _distinct((owners * stride + positions)[positions > 0]), stride
        )
        if len(texts) < len(models) * rows:
            owners = (owners + rows * np.arange(len(models))[:, None]).ravel()
            positions = np.tile(positions, len(models))
        readers = models[owners // rows]
        places = self._places[readers, positions]
        is_read = places >= 0
        owners, readers, places = owners[is_read], readers[is_read], places[is_read]
        weights = self.state["weights"][readers, places]
        lengths = np.sqrt(np.bincount(owners, weights * weights))
        return owners, places, weights * ROW_NORM / lengths[owners]


def _fit(texts: Ragged, targets: Targets, rows: Rows, most: int) -> tuple[Rows, Floats]:
    """Rarity times how far an n-gram shifts the odds of a class (Wang and Manning, 2012)."""
    if not most:
        return np.zeros(0, int), np.zeros(0)
    rows = np.random.default_rng(0).permutation(rows)
    ends = texts.lengths[rows].cumsum()
    rows = rows[: 1 + ends.searchsorted(MAX_FITTED_CHARACTERS)]
    owners, keys = _occurrences(texts, rows)
    groups = _groups(targets, rows)
    priors = np.bincount(groups) / len(rows)

    frequencies = np.bincount(keys, minlength=KEYS)
    repeated = np.flatnonzero(frequencies > 1)
    room = min(CANDIDATES_PER_PLACE * most, max(most, MAX_COUNTS // len(priors)))
    candidates = repeated[np.argsort(-frequencies[repeated], kind="stable")[:room]]
    positions = np.full(KEYS, len(candidates))
    positions[candidates] = np.arange(len(candidates))
    cells = positions[keys] * len(priors) + groups[owners]
    counts = np.bincount(cells, minlength=(len(candidates) + 1) * len(priors))
    counts = counts.reshape(-1, len(priors))[:-1]  # (candidates, groups)

    seen = frequencies[candidates]
    expected = seen[:, None] * priors
    surprise = (np.square(counts - expected) / expected).sum(axis=1) / max(1, len(priors) - 1)
    shares = (counts + PRIOR_ROWS * priors) / (seen[:, None] + PRIOR_ROWS)
    lift = np.abs(_log_odds(shares) - _log_odds(priors)).max(axis=1)
    kinds = np.where(candidates < WORD_KEYS, 1.0, WEIGHT_OF_A_RUN)
    weights = kinds * (1 + np.log((1 + len(rows)) / (1 + seen))) * np.sqrt(MIN_LIFT + lift)
    chosen = np.argsort(-kinds * np.sqrt(seen) * (1 + surprise), kind="stable")[:most]
    return candidates[chosen], weights[chosen]


def _occurrences(texts: Ragged, rows: Rows) -> tuple[Rows, Rows]:
    """Positions in `rows`, and keys. An n-gram counts once in a text."""
    pieces = 1 + int(texts.lengths[rows].sum()) // CHARACTERS_PER_PIECE
    found = []
    for piece in np.array_split(np.arange(len(rows)), min(pieces, len(rows))):
        owners, keys = ngrams(texts.take(rows[piece]))
        found.append(_distinct(piece[owners] * KEYS + keys))
    return np.divmod(np.concatenate(found), KEYS)


def _groups(targets: Targets, rows: Rows) -> Rows:
    """The classes that occur, or the halves of a numeric target, numbered from 0."""
    values = targets.values[rows]
    if targets.task == "regression":
        values = values[:, 0] > values[:, 0].mean()
    return np.unique(values, return_inverse=True)[1]


def _log_odds(shares: Floats) -> Floats:
    return np.log(shares / np.maximum(1 - shares, 1e-9))


def _distinct(numbers: Rows) -> Rows:
    # Sorting is many times faster here than the hash table of `numpy.unique`.
    numbers = np.sort(numbers)
    return numbers[np.diff(numbers, prepend=-1) != 0]
