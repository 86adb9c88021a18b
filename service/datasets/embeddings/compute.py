"""Computes one cache entry, in its own process so that the model's memory is freed afterwards."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

from foldwise.trainers.data.columns import as_strings
from foldwise.trainers.data.npz import Arrays
from foldwise.trainers.data.sentence_embeddings import embed, revision_of
from foldwise.trainers.data.words import split_words

from ..readers.chunked import ChunkedTable
from .cache_keys import EmbeddingKey

MAX_WORDS, MAX_SIMILAR, WORDS_PER_BATCH = 10_000, 3, 1_000
# Opposites are alike too, though mostly less so than this.
MIN_SIMILARITY = 0.75


def compute(request: EmbeddingKey, table: Path, position: int) -> Arrays:
    texts = as_strings(ChunkedTable(table).column(position))
    revision = revision_of(request.model)
    if request.kind == "vectors":
        vectors = embed(texts.to_list(), request.model, revision)
        return {"vectors": vectors, "revision": np.array(revision or "")}
    words = _commonest_words(texts)
    vectors = embed(words, request.model, revision)
    similar = np.full((len(words), min(MAX_SIMILAR, len(words))), -1)
    for start in range(0, len(words), WORDS_PER_BATCH):
        cosines = vectors[start : start + WORDS_PER_BATCH] @ vectors.T
        np.fill_diagonal(cosines[:, start:], -1)
        nearest = np.argpartition(-cosines, similar.shape[1] - 1)[:, : similar.shape[1]]
        is_near = np.take_along_axis(cosines, nearest, 1) >= MIN_SIMILARITY
        similar[start : start + WORDS_PER_BATCH] = np.where(is_near, nearest, -1)
    return {"words": np.array(words, dtype=str), "similar": similar}


def _commonest_words(texts: pl.Series) -> list[str]:
    words = split_words(texts).explode().drop_nulls().alias("word")
    counts = words.filter(words.str.contains(r"^[\p{L}\p{M}]{3,30}$")).value_counts()
    return counts.sort("count", "word", descending=True)["word"].head(MAX_WORDS).to_list()


if __name__ == "__main__":
    fields, table, position, destination = sys.argv[1:]
    arrays = compute(EmbeddingKey(**json.loads(fields)), Path(table), int(position))
    np.savez(destination, allow_pickle=False, **arrays)
