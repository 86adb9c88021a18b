"""What MLflow calls to load an exported model. It is copied beside the modules that it needs."""

import importlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

# What pandas' CSV reader, which MLflow's server uses, takes for missing.
MISSING_TO_PANDAS = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>", "#N/A"}


class RawRowsModel:
    def __init__(self, folder: Path) -> None:
        self._model = _module("inference.predictor").EnsemblePredictor(folder)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """Labels or numbers. With `params={"probabilities": True}`, a column for each label."""
        prediction = self._model.predict(self._inputs(_unwrapped(model_input)))
        if prediction.probabilities is not None and params and params.get("probabilities"):
            index = model_input.index if isinstance(model_input, pd.DataFrame) else None
            labels = pd.Index(prediction.schema.labels, object, tupleize_cols=False)
            return pd.DataFrame(prediction.probabilities, index, labels)
        return prediction.values

    def _inputs(self, given: Any) -> Any:
        """From a data frame, rows, one row, columns, or bare images for an image model."""
        schema = self._model.schema
        image = next((each.column for each in schema.features if each.column.frame), None)
        if isinstance(given, dict) and all(_is_cell(each, image) for each in given.values()):
            given = [given]
        if isinstance(given, list) and given and isinstance(given[0], dict):
            return schema.inputs_from_rows([{str(k): row[k] for k in row} for row in given])
        if image and isinstance(given, bytes | np.ndarray | list):
            return self._inputs({image.name: given})
        if image and isinstance(given, dict):
            return schema.inputs_from_columns({str(name): list(given[name]) for name in given})
        columns = _module("data.frame_columns").columns_of_frame(_frame(given))
        columns = _module("data.record_keys").merge_keys(schema, columns)
        return schema.inputs_from_columns(_restore_na_categories(columns, schema))


def _module(name: str) -> Any:
    return importlib.import_module(f".{name}", __package__)


def _frame(given: Any) -> pd.DataFrame:
    # As objects, so that long integers beside a None do not become floats.
    frame = pd.DataFrame(given, dtype=object if isinstance(given, dict) else None)
    # Under a signature, MLflow takes columns of text for one row of lists.
    if len(frame) == 1 and all(isinstance(cell, list) for cell in frame.iloc[0]):
        return pd.DataFrame(frame.iloc[0].to_dict())
    return frame


def _restore_na_categories(columns: dict[str, Any], schema: Any) -> dict[str, Any]:
    """Undo pandas' reading of a category such as "NA" as NaN, if training had no blanks there."""
    names = schema.find_columns(columns)
    for feature in schema.features:
        column, words = feature.column, MISSING_TO_PANDAS.intersection(feature.vocabulary or ())
        if column.is_verbatim and not column.missing and len(words) == 1:
            word, name = words.pop(), names[column.name]
            columns[name] = [word if _is_nan(cell) else cell for cell in columns[name]]
    return columns


def _is_nan(cell: Any) -> bool:
    return isinstance(cell, float) and math.isnan(cell)


def _unwrapped(given: Any, depth: int = 2) -> Any:
    """MLflow's server makes a 0-d array of each value under `inputs` or `instances`."""
    if isinstance(given, np.ndarray) and not given.ndim:
        return given.item()
    if depth and isinstance(given, dict):
        return {name: _unwrapped(each, depth - 1) for name, each in given.items()}
    holds_objects = isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1
    if depth and (holds_objects or isinstance(given, list)):
        return [_unwrapped(each, depth - 1) for each in given]
    return given


def _is_cell(value: Any, image: Any) -> bool:
    """Whether it is one cell, as opposed to a column."""
    if pd.api.types.is_scalar(value):
        return True
    if not (image and len(value)):
        return False
    # One image with its channels first could as well be a few grey ones, and is taken for those.
    shape = (len(value), *np.shape(next(iter(value))))
    return image.frame.shape in (shape, (*shape, 1))


def _load_pyfunc(data_path: str) -> RawRowsModel:
    return RawRowsModel(Path(data_path))
