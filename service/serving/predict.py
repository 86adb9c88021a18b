"""Predicting with a job's model. This loads torch, so the API runs it in another process."""

import functools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pydantic_core

from foldwise.trainers.inference.prediction import Prediction
from foldwise.trainers.inference.predictor import EnsemblePredictor

from ..datasets.readers.options import ReadOptions
from ..resources.memory import check_response_size
from ..schemas.requests import PredictRequest
from ..schemas.validation import parse_json
from .prediction_files import as_csv, prediction_columns, read_inputs

MAX_CACHED_MODELS = 8
MAX_BATCH_VALUES = 500_000  # inputs or outputs; as Python objects, each takes about 100 bytes


def predict_rows(folder: Path, body: bytes) -> bytes:
    """From the request's JSON to the response's."""
    model, rows = _model(folder), parse_json(PredictRequest, body).rows
    check_response_size(len(rows), len(model.schema.labels or model.schema.targets))
    return b"".join(_json_chunks(model, rows))


def _json_chunks(model: EnsemblePredictor, rows: list[dict[str, Any]]) -> Iterator[bytes]:
    schema, keys = model.schema, model.schema.label_names
    step = max(1, MAX_BATCH_VALUES // max(len(schema.features), schema.outputs))
    predictions, probabilities = [], []
    for start in range(0, len(rows), step):
        prediction = model.predict(schema.inputs_from_rows(rows[start : start + step], start))
        predictions.append(_items(prediction.values.tolist(), start))
        if prediction.probabilities is not None:
            by_label = [
                dict(zip(keys, row, strict=True)) for row in prediction.probabilities.tolist()
            ]
            probabilities.append(_items(by_label, start))
    yield from (b'{"predictions":[', *predictions)
    if schema.labels:
        yield from (b'],"probabilities":[', *probabilities)
    yield b"]}"


def _items(values: list[Any], start: int) -> bytes:
    """Some items of a JSON array, without the brackets."""
    return (b"," if start else b"") + pydantic_core.to_json(values)[1:-1]


def predict_file(folder: Path, source: Path, options: ReadOptions) -> Iterator[bytes]:
    """CSV, in chunks of bounded size."""
    for position, (prediction, files) in enumerate(_predict_batches(folder, source, options)):
        yield as_csv(prediction, files, header=position == 0)


def write_csv(folder: Path, source: Path, options: ReadOptions, destination: Path) -> None:
    with destination.open("wb") as file:
        file.writelines(predict_file(folder, source, options))


def write_parquet(folder: Path, source: Path, options: ReadOptions, destination: Path) -> None:
    parts = []
    for position, (prediction, files) in enumerate(_predict_batches(folder, source, options)):
        parts.append(destination.with_suffix(f".{position}"))
        pl.DataFrame(prediction_columns(prediction, files)).write_ipc(parts[-1])
    whole = pl.scan_ipc(parts, glob=False) if parts else pl.LazyFrame()
    whole.sink_parquet(destination, compression="uncompressed", statistics=False)


def _predict_batches(
    folder: Path, source: Path, options: ReadOptions
) -> Iterator[tuple[Prediction, list[str]]]:
    model = _model(folder)
    for inputs, files in read_inputs(source, model.schema, options):
        yield model.predict(inputs), files


def write_model_zip(folder: Path, scratch: Path) -> Path:
    from .export.package import export_model

    export_model(folder, scratch / "model")
    return Path(shutil.make_archive(str(scratch / "model"), "zip", scratch / "model"))


@functools.lru_cache(MAX_CACHED_MODELS)
def _model(folder: Path) -> EnsemblePredictor:
    """Safe to cache, since a model's folder never changes."""
    return EnsemblePredictor(folder)
