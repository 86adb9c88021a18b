"""Free text as arrays of characters, and the n-grams in them.

A text is its words in lower case, each after a space, and then one more space. That last one
begins an empty word, so pairs of words also tell how a text starts and ends.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .ragged import Positions, Ragged

SPACE = ord(" ")
# Keys below WORD_KEYS are of words and their pairs, and the rest of runs of four characters.
# Stored models hold keys, so the hashing below is part of their format.
WORD_KEYS = 2**20
KEYS = 2 * WORD_KEYS
_ODD = np.uint32(0x9E3779B1)
_POWERS = np.cumprod(np.full(64, _ODD), dtype=np.uint32)

Hashes = NDArray[np.integer]  # of 32 bits, unsigned


@dataclass(frozen=True)
class Thesaurus:
    words: Ragged  # each with its space before it
    similar: Ragged  # for each word, positions in `words`


@dataclass(frozen=True)
class Texts:
    characters: Ragged  # of uint16
    vectors: NDArray[np.float32] | None = None  # (rows, width): sentence embeddings
    thesaurus: Thesaurus | None = None

    def take(self, rows: NDArray[np.integer] | slice) -> "Texts":
        vectors = None if self.vectors is None else self.vectors[rows]
        return replace(self, characters=self.characters.take(rows), vectors=vectors)


def as_characters(strings: list[str]) -> Ragged:
    encoded = [string.encode("utf-16-le") for string in strings]
    lengths = np.fromiter(map(len, encoded), np.intp, len(encoded)) // 2
    return Ragged.of_lengths(np.frombuffer(b"".join(encoded), "<u2"), lengths)


def words_in(texts: Ragged) -> tuple[Ragged, Positions]:
    """All the words, and the position among them at which each text begins, and the last ends."""
    edges = np.append(np.flatnonzero(texts.values == SPACE), len(texts.values))
    return Ragged(texts.values, edges), edges.searchsorted(texts.edges)


def hash_lists(lists: Ragged) -> Hashes:
    """Of words or of whole texts, none of them empty."""
    places = np.arange(len(lists.values)) - np.repeat(lists.edges[:-1], lists.lengths)
    terms = _mixed(lists.values * _POWERS[places & 63] + places.astype(np.uint32))
    return np.add.reduceat(terms, lists.edges[:-1], dtype=np.uint32)


def ngrams(texts: Ragged) -> tuple[Positions, Positions]:
    """For every word, pair of words and run of four characters within a word: its text and key."""
    words, firsts = words_in(texts)
    hashes = hash_lists(words)
    pairs = _mixed(np.roll(hashes, 1) * _ODD + hashes + _ODD)
    of_words = np.repeat(np.arange(len(texts)), np.diff(firsts))

    wide, is_letter = texts.values.astype(np.uint32), texts.values != SPACE
    starts = np.flatnonzero(is_letter[1:-2] & is_letter[2:-1])
    runs = _mixed((((wide[:-3] * _ODD + wide[1:-2]) * _ODD + wide[2:-1]) * _ODD + wide[3:])[starts])
    keys = np.concatenate([hashes, pairs, runs]).astype(np.intp) & (WORD_KEYS - 1)
    keys[2 * len(words) :] += WORD_KEYS
    return np.concatenate([of_words, of_words, texts.owners[starts]]), keys


def _mixed(hashes: Hashes) -> Hashes:
    hashes = (hashes ^ (hashes >> 15)) * _ODD
    return hashes ^ (hashes >> 13)
