"""Computing a column's embeddings or thesaurus once, and caching them in the home folder."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from foldwise.trainers.data.npz import load_arrays
from foldwise.trainers.data.ragged import Ragged
from foldwise.trainers.data.text import Thesaurus, as_characters

from ...config import Settings
from ...errors import Unavailable
from ...resources.disk import flush_to_disk
from ...resources.scratch import scratch_folder
from ..ingest import Table
from ..load import Examples
from .cache_keys import EmbeddingKey, PretrainedModels

POLL_SECONDS = 0.25
ERROR_MARK = "\0"  # precedes the cause of a failure in the log, after the libraries' own output


class JobCancelled(Exception):
    """The job was cancelled meanwhile."""


class EmbeddingTask(BaseModel):
    """What the process that computes a cache entry is given."""

    key: EmbeddingKey
    table: Table
    destination: Path  # a folder
    threads: int


def prepare(
    key: EmbeddingKey, table: Table, settings: Settings, is_cancelled: Callable[[], bool]
) -> None:
    cache = settings.embeddings_folder(table.id)
    file, model = key.file(cache), key.model_folder(cache)
    with _acquire(FileLock(settings.folder("locks") / f"{table.id}-{file.stem}"), is_cancelled):
        if file.exists() and (key.kind != "images" or model.exists()):
            return
        with scratch_folder(settings) as scratch:
            threads = PretrainedModels.of(settings, table.id).threads
            task = EmbeddingTask(key=key, table=table, destination=scratch, threads=threads)
            given, log = scratch / "task.json", scratch / "log"
            given.write_text(task.model_dump_json(), "utf-8")
            command = [sys.executable, "-P", "-m", f"{__package__}.compute", str(given)]
            if status := _run(command, log, is_cancelled):
                _, has_cause, cause = log.read_text("utf-8", "replace").rpartition(ERROR_MARK)
                cause = cause.strip()[:500] if has_cause else f"It ended with status {status}."
                raise Unavailable(f"The pretrained model {key.model} cannot be run: {cause}")
            cache.mkdir(exist_ok=True)
            if key.kind == "images":
                file.unlink(missing_ok=True)
                shutil.rmtree(model, ignore_errors=True)
                for each in key.model_folder(scratch).iterdir():
                    flush_to_disk(each)
                key.model_folder(scratch).replace(model)
            # Last, since this file marks the entry as whole.
            flush_to_disk(key.file(scratch))
            key.file(scratch).replace(file)


def supplied(examples: Examples, keys: list[EmbeddingKey], cache: Path) -> Examples:
    features = {each.column.name: each for each in examples.schema.features}
    names = [each.column.name for each in examples.schema.text_features]
    texts = dict(zip(names, examples.inputs.texts, strict=True))
    inputs = examples.inputs
    for key in keys:
        name, arrays = key.column, load_arrays(key.file(cache))
        if key.kind != "thesaurus":
            vectors = arrays["vectors"][examples.source_rows]
            features[name] = replace(features[name], revision=str(arrays["revision"]) or None)
            if key.kind == "images":
                inputs = replace(inputs, image_vectors=vectors)
            else:
                texts[name] = replace(texts[name], vectors=vectors)
        else:
            words, is_near = [f" {word}" for word in arrays["words"]], arrays["similar"] >= 0
            similar = Ragged.of_lengths(arrays["similar"][is_near], is_near.sum(axis=1))
            texts[name] = replace(texts[name], thesaurus=Thesaurus(as_characters(words), similar))
    schema = replace(examples.schema, features=tuple(features.values()))
    inputs = replace(inputs, texts=tuple(texts.values()))
    return replace(examples, schema=schema, inputs=inputs)


def _acquire(lock: FileLock, is_cancelled: Callable[[], bool]) -> AbstractContextManager[object]:
    """Wait for another job that is computing the same entry."""
    while True:
        with suppress(Timeout):
            return lock.acquire(POLL_SECONDS)
        if is_cancelled():
            raise JobCancelled


def _run(command: list[str], log: Path, is_cancelled: Callable[[], bool]) -> int:
    with log.open("wb") as output, subprocess.Popen(command, stderr=output) as process:
        while True:
            try:
                return process.wait(POLL_SECONDS)
            except subprocess.TimeoutExpired:
                if is_cancelled():
                    process.kill()
                    raise JobCancelled from None
