"""Computing a column's embeddings or thesaurus once, and caching them in the home folder."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from filelock import FileLock

from foldwise.trainers.data.npz import load_arrays
from foldwise.trainers.data.ragged import Ragged
from foldwise.trainers.data.text import Thesaurus, as_characters

from ...config import Settings
from ...errors import Unavailable
from ...resources.scratch import scratch_folder
from ..ingest import Table
from ..load import Examples
from .cache_keys import EmbeddingKey

POLL_SECONDS = 0.25


class JobCancelled(Exception):
    """The job was cancelled meanwhile."""


def prepare(
    request: EmbeddingKey, table: Table, settings: Settings, is_cancelled: Callable[[], bool]
) -> None:
    file = request.file(settings, table.id)
    with FileLock(settings.folder("locks") / f"{table.id}-{file.stem}"):
        if file.exists():
            return
        position = [column.name for column in table.info.columns].index(request.column)
        with scratch_folder(settings) as scratch:
            draft, log = scratch / file.name, scratch / "log"
            command = [sys.executable, "-P", "-m", f"{__package__}.compute"]
            command += [json.dumps(asdict(request)), str(table.file), str(position), str(draft)]
            if _run(command, log, is_cancelled):
                cause = log.read_text("utf-8", "replace").strip()[-500:]
                raise Unavailable(f"The text model {request.model} cannot be run: {cause}")
            file.parent.mkdir(exist_ok=True)
            draft.replace(file)


def supplied(examples: Examples, files: dict[EmbeddingKey, Path]) -> Examples:
    features = {each.column.name: each for each in examples.schema.features}
    names = [each.column.name for each in examples.schema.text_features]
    texts = dict(zip(names, examples.inputs.texts, strict=True))
    for request, file in files.items():
        name, arrays = request.column, load_arrays(file)
        if request.kind == "vectors":
            texts[name] = replace(texts[name], vectors=arrays["vectors"][examples.source_rows])
            features[name] = replace(features[name], revision=str(arrays["revision"]) or None)
        else:
            words, is_near = [f" {word}" for word in arrays["words"]], arrays["similar"] >= 0
            similar = Ragged.of_lengths(arrays["similar"][is_near], is_near.sum(axis=1))
            texts[name] = replace(texts[name], thesaurus=Thesaurus(as_characters(words), similar))
    schema = replace(examples.schema, features=tuple(features.values()))
    inputs = replace(examples.inputs, texts=tuple(texts.values()))
    return replace(examples, schema=schema, inputs=inputs)


def _run(command: list[str], log: Path, is_cancelled: Callable[[], bool]) -> int:
    with log.open("wb") as output, subprocess.Popen(command, stderr=output) as process:
        while True:
            try:
                return process.wait(POLL_SECONDS)
            except subprocess.TimeoutExpired:
                if is_cancelled():
                    process.kill()
                    raise JobCancelled from None
