"""A process that meets one request, and takes its model's memory with it when it ends."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

from foldwise.trainers.arrays import Arrays
from foldwise.trainers.columns import as_strings
from foldwise.trainers.sentences import embed, revision_of
from foldwise.trainers.words import split_words

from ..tables.grid import Grid
from .requests import Request

MOST_WORDS, MOST_SIMILAR, WORDS_A_PIECE = 10_000, 3, 1_000
# Opposites are alike too, though mostly less so than this.
LEAST_SIMILARITY = 0.75


def compute(request: Request, table: Path, position: int) -> Arrays:
    texts, revision = as_strings(next(Grid(table).columns([position]))), revision_of(request.model)
    if request.kind == "vectors":
        vectors = embed(texts.to_list(), request.model, revision)
        return {"vectors": vectors, "revision": np.array(revision or "")}
    words = _commonest_words(texts)
    vectors = embed(words, request.model, revision)
    similar = np.full((len(words), min(MOST_SIMILAR, len(words))), -1)
    for start in range(0, len(words), WORDS_A_PIECE):
        cosines = vectors[start : start + WORDS_A_PIECE] @ vectors.T
        np.fill_diagonal(cosines[:, start:], -1)
        nearest = np.argpartition(-cosines, similar.shape[1] - 1)[:, : similar.shape[1]]
        is_near = np.take_along_axis(cosines, nearest, 1) >= LEAST_SIMILARITY
        similar[start : start + WORDS_A_PIECE] = np.where(is_near, nearest, -1)
    return {"words": np.array(words, dtype=str), "similar": similar}


def _commonest_words(texts: pl.Series) -> list[str]:
    words = split_words(texts).explode().drop_nulls().alias("word")
    counts = words.filter(words.str.contains(r"^[\p{L}\p{M}]{3,30}$")).value_counts()
    return counts.sort("count", "word", descending=True)["word"].head(MOST_WORDS).to_list()


if __name__ == "__main__":
    fields, table, position, destination = sys.argv[1:]
    arrays = compute(Request(**json.loads(fields)), Path(table), int(position))
    np.savez(destination, allow_pickle=False, **arrays)
