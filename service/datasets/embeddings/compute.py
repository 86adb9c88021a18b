"""Computes one cache entry, in its own process so that the model's memory is freed afterwards."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

from foldwise.trainers.data.columns import as_strings
from foldwise.trainers.data.npz import Arrays
from foldwise.trainers.data.pretrained.image_embeddings import MODEL_FILES, ImageEmbedder
from foldwise.trainers.data.pretrained.sentence_embeddings import embed
from foldwise.trainers.data.words import split_words

from ..readers.chunked import ChunkedTable
from .cache import ERROR_MARK, EmbeddingTask

MAX_WORDS, MAX_SIMILAR, WORDS_PER_BATCH = 10_000, 3, 1_000
# Opposites are alike too, though mostly less so than this.
MIN_SIMILARITY = 0.75
BYTES_PER_READ = 64 * 2**20


def compute(task: EmbeddingTask) -> Arrays:
    key, table = task.key, task.table
    revision = _revision_of(key.model)
    if key.kind == "images":
        vectors = _embed_images(task, revision)
    else:
        position = [column.name for column in table.info.columns].index(key.column)
        texts = as_strings(ChunkedTable(table.file).column(position))
        if key.kind == "thesaurus":
            return _thesaurus(texts, key.model, revision)
        vectors = embed(texts.to_list(), key.model, revision)
    return {"vectors": vectors, "revision": np.array(revision or "")}


def _revision_of(model: str) -> str | None:
    """The commit that the hub has under that name now. None for a folder."""
    return None if Path(model).is_dir() else Path(hf_hub_download(model, "config.json")).parent.name


def _embed_images(task: EmbeddingTask, revision: str | None) -> NDArray[np.float32]:
    """Also leaves a copy of the model, which delivered models take so that they need no hub."""
    import torch

    key, table, folder = task.key, task.table, task.key.model_folder(task.destination)
    folder.mkdir()
    for name in MODEL_FILES:
        source = hf_hub_download(key.model, name, revision=revision) if revision else None
        shutil.copyfile(source or Path(key.model, name), folder / name)
    embedder, grid = ImageEmbedder(folder), ChunkedTable(table.file)
    frame = next(column.frame for column in table.info.columns if column.name == key.column)
    position, rows = table.info.originals[key.column].position, table.info.rows

    def vector(row: int, cell: bytes) -> NDArray[np.float32]:
        assert frame
        return embedder.embed([cell], frame, row)[0]

    # An image for each thread is faster than all the threads on each image.
    torch.set_num_threads(1)
    step = max(task.threads, BYTES_PER_READ * rows // table.file.stat().st_size)
    vectors: list[NDArray[np.float32]] = []
    with ThreadPoolExecutor(task.threads) as threads:
        for start in range(0, rows, step):
            vectors += threads.map(vector, range(start, rows), grid.cells(position, start, step))
    return np.stack(vectors)


def _thesaurus(texts: pl.Series, model: str, revision: str | None) -> Arrays:
    words = _commonest_words(texts)
    vectors = embed(words, model, revision)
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
    task = EmbeddingTask.model_validate_json(Path(sys.argv[1]).read_bytes())
    try:
        np.savez(task.key.file(task.destination), allow_pickle=False, **compute(task))
    except Exception as error:  # the hub, the model's files and its library each have their own
        sys.exit(f"{ERROR_MARK}{type(error).__name__}: {error}")
