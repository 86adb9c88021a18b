"""Splitting cells of free text into words."""

import numpy as np
import polars as pl

from .ragged import Ragged
from .text import as_characters

MAX_CHARACTERS = 10_000
# Scripts with no spaces between words count each character as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[\w--{UNSPACED}]+(?:'[\w--{UNSPACED}]+)?|\S"
_TEXTS_PER_BATCH = 20_000


def split_words(cells: pl.Series) -> pl.Series:
    """A list of words for each cell."""
    plain = pl.first().fill_null("").str.head(MAX_CHARACTERS).str.normalize("NFKC")
    words = plain.str.to_lowercase().str.replace_all("\u2019", "'").str.extract_all(_WORD)
    return cells.alias("").to_frame().select(words).to_series()


def read_characters(cells: pl.Series) -> Ragged:
    values, lengths = [np.empty(0, np.uint16)], [np.empty(0, np.intp)]
    for start in range(0, len(cells), _TEXTS_PER_BATCH):
        words = split_words(cells.slice(start, _TEXTS_PER_BATCH)).list.join(" ")
        batch = as_characters([f" {text} " if text else " " for text in words.to_list()])
        values.append(batch.values)
        lengths.append(batch.lengths)
    return Ragged.of_lengths(np.concatenate(values), np.concatenate(lengths))
