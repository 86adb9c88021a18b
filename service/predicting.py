"""Answering with a delivered model. This loads torch, so the API runs it in another process."""

import functools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pydantic_core

from foldwise.trainers.model import Model

from .spec import Rows
from .strict import parse_json
from .tables.options import ReadOptions
from .tables.predictions import as_csv, prediction_columns, read_inputs

MAX_CACHED_MODELS = 8
MAX_BATCH_VALUES = 500_000  # inputs or outputs; as Python objects, each takes about 100 bytes


def predict_rows(folder: Path, body: bytes) -> bytes:
    """From the request's JSON to the response's."""
    return b"".join(_json_pieces(_model(folder), parse_json(Rows, body).rows))


def _json_pieces(model: Model, rows: list[dict[str, Any]]) -> Iterator[bytes]:
    schema = model.schema
    keys = [
        label if isinstance(label, str) else pydantic_core.to_json(label).decode()
        for label in schema.labels
    ]
    step = max(1, MAX_BATCH_VALUES // max(len(schema.features), schema.outputs))
    predictions, probabilities = [], []
    for start in range(0, len(rows), step):
        answer = model.predict(schema.inputs_from_rows(rows[start : start + step], start))
        if answer.probabilities is None:
            numbers = answer.predictions[:, 0] if len(schema.targets) == 1 else answer.predictions
            predictions.append(_items(numbers.tolist(), start))
        else:
            labels = [schema.labels[position] for position in answer.predictions.tolist()]
            predictions.append(_items(labels, start))
            by_label = [dict(zip(keys, row, strict=True)) for row in answer.probabilities.tolist()]
            probabilities.append(_items(by_label, start))
    yield from (b'{"predictions":[', *predictions)
    if schema.labels:
        yield from (b'],"probabilities":[', *probabilities)
    yield b"]}"


def _items(values: list[Any], start: int) -> bytes:
    """A stretch of a JSON array, without the brackets."""
    return (b"," if start else b"") + pydantic_core.to_json(values)[1:-1]


def predict_file(folder: Path, source: Path, options: ReadOptions) -> Iterator[bytes]:
    """CSV, in pieces of bounded size."""
    model = _model(folder)
    for position, columns in enumerate(_predict_batches(model, source, options)):
        yield as_csv(columns, model.schema, header=position == 0)


def write_csv(folder: Path, source: Path, options: ReadOptions, destination: Path) -> None:
    with destination.open("wb") as file:
        file.writelines(predict_file(folder, source, options))


def write_parquet(folder: Path, source: Path, options: ReadOptions, destination: Path) -> None:
    parts = []
    for position, columns in enumerate(_predict_batches(_model(folder), source, options)):
        parts.append(destination.with_suffix(f".{position}"))
        pl.DataFrame(columns).write_ipc(parts[-1])
    whole = pl.scan_ipc(parts, glob=False) if parts else pl.LazyFrame()
    whole.sink_parquet(destination, compression="uncompressed", statistics=False)


def _predict_batches(model: Model, source: Path, options: ReadOptions) -> Iterator[list[pl.Series]]:
    for inputs, files in read_inputs(source, model.schema, options):
        answer = model.predict(inputs)
        yield prediction_columns(model.schema, answer.predictions, answer.probabilities, files)


def write_model_zip(folder: Path, scratch: Path) -> Path:
    from .export.package import export_model

    export_model(folder, scratch / "model")
    return Path(shutil.make_archive(str(scratch / "model"), "zip", scratch / "model"))


@functools.lru_cache(MAX_CACHED_MODELS)
def _model(folder: Path) -> Model:
    """A model's folder never changes."""
    return Model(folder)
