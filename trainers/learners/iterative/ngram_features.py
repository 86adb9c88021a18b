"""The n-grams of all text columns side by side, as the entries of a sparse matrix."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...data.npz import Arrays, section
from ...data.types import Floats, Inputs, Rows, Targets
from ...encoding.ngrams import Vocabulary

# Encoded at a time. Finding n-grams takes about 40 bytes for each character.
MAX_CHARACTERS, MAX_VALUES = 500_000, 2**22

Entries = tuple[Rows, Rows, Floats]  # the row among (folds * rows), the column and the value


class NgramFeatures:
    def __init__(self, state: Arrays) -> None:
        self._vocabularies: list[Vocabulary] = []
        while fitted := section(state, f"ngrams{len(self._vocabularies)}"):
            self._vocabularies.append(Vocabulary(fitted))
        self.width = sum(each.width for each in self._vocabularies)

    @staticmethod
    def fit(inputs: Inputs, targets: Targets, train_rows: Sequence[Rows], limit: int) -> Arrays:
        return {
            f"ngrams{column}/{name}": array
            for column, texts in enumerate(inputs.texts)
            for name, array in Vocabulary.fit(
                texts.characters, targets, train_rows, limit // len(inputs.texts)
            ).items()
        }

    def entries(self, inputs: Inputs, folds: Rows) -> Entries:
        parts: list[Entries] = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
        start = 0
        for vocabulary, texts in zip(self._vocabularies, inputs.texts, strict=True):
            if vocabulary.width:
                rows, columns, values = vocabulary.entries(texts.characters, folds, len(inputs))
                parts.append((rows, start + columns, values))
            start += vocabulary.width
        return joined(parts)


def joined(parts: list[Entries]) -> Entries:
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return rows, columns, values.astype(np.float32)


def chunks(inputs: Inputs, values_per_row: int) -> Iterator[Inputs]:
    """Runs of rows that are small enough to encode at once. There is at least one."""
    characters = sum(len(each.characters.values) for each in inputs.texts)
    count = max(characters // MAX_CHARACTERS, len(inputs) * values_per_row // MAX_VALUES)
    if not count:
        yield inputs
        return
    size = max(1, len(inputs) // (count + 1))
    for start in range(0, len(inputs), size):
        yield inputs.take(slice(start, start + size))
