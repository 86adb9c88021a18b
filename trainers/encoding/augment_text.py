"""Text augmentation: typos, and replacing words with similar ones."""

import numpy as np

from ..data.ragged import Ragged
from ..data.text import SPACE, Thesaurus, hash_lists, words_in

MIN_MISSPELT_LENGTH = 3


def misspell(texts: Ragged, fraction: float, rng: np.random.Generator) -> Ragged:
    """In that fraction of the words, drop, double or replace a letter, or swap two."""
    words, _ = words_in(texts)
    letters = words.lengths - 1
    chosen = np.flatnonzero((letters >= MIN_MISSPELT_LENGTH) & (rng.random(len(words)) < fraction))
    if not len(chosen):
        return texts
    # Never a word's last letter, so that there is one to swap it with.
    places = words.edges[chosen] + 1 + rng.integers(letters[chosen] - 1)
    dropped, doubled, replaced, swapped = np.array_split(rng.permutation(places), 4)
    values, copies = texts.values.copy(), np.ones(len(texts.values), np.intp)
    copies[dropped], copies[doubled] = 0, 2
    values[replaced] = rng.choice(values[values != SPACE], len(replaced))
    values[swapped], values[swapped + 1] = values[swapped + 1], values[swapped]
    return Ragged(values.repeat(copies), np.append(0, copies.cumsum())[texts.edges])


class SimilarWords:
    def __init__(self, thesaurus: Thesaurus) -> None:
        self._thesaurus = thesaurus
        entries = np.flatnonzero(thesaurus.similar.lengths)
        hashes = hash_lists(thesaurus.words)[entries]
        self._hashes, self._entries = np.sort(hashes), entries[hashes.argsort()]

    def swap(self, texts: Ragged, fraction: float, rng: np.random.Generator) -> Ragged:
        """Replace that fraction of the words that have similar ones."""
        if not len(self._entries):
            return texts
        (words, firsts), similar = words_in(texts), self._thesaurus.similar
        hashes = hash_lists(words)
        found = self._hashes.searchsorted(hashes) % len(self._hashes)
        chosen = np.flatnonzero(
            (self._hashes[found] == hashes) & (rng.random(len(words)) < fraction)
        )
        entries = self._entries[found[chosen]]
        picks = similar.values[rng.integers(similar.edges[entries], similar.edges[entries + 1])]
        order = np.arange(len(words))
        order[chosen] = len(words) + np.arange(len(chosen))
        reworded = words.followed_by(self._thesaurus.words.take(picks)).take(order)
        return Ragged(reworded.values, reworded.edges[firsts])
