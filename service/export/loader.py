"""What MLflow calls to load an exported model. It is copied beside the modules that it needs."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


class RawRowsModel:
    def __init__(self, folder: Path) -> None:
        self._model = importlib.import_module(".model", __package__).Model(folder)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        """Labels or numbers. With `params={"probabilities": True}`, a column for each label."""
        schema = self._model.schema
        columns = _columns(_unwrapped(model_input), schema)
        answer = self._model.predict(schema.inputs_from_columns(columns))
        if answer.probabilities is None:
            return answer.predictions[:, 0] if len(schema.targets) == 1 else answer.predictions
        if params and params.get("probabilities"):
            index = model_input.index if isinstance(model_input, pd.DataFrame) else None
            return pd.DataFrame(answer.probabilities, index, list(schema.labels))
        return pd.Series(schema.labels).to_numpy()[answer.predictions]


def _unwrapped(given: Any, depth: int = 2) -> Any:
    """MLflow's server makes an array with no axes of each value under `inputs` or `instances`."""
    if isinstance(given, np.ndarray) and not given.ndim:
        return given.item()
    if depth and isinstance(given, dict):
        return {name: _unwrapped(each, depth - 1) for name, each in given.items()}
    holds_objects = isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1
    if depth and (holds_objects or isinstance(given, list)):
        return [_unwrapped(each, depth - 1) for each in given]
    return given


def _columns(given: Any, schema: Any) -> dict[str, Any]:
    """From a data frame, rows, one row, columns, or for a model of images just those."""
    image = next((each.column for each in schema.features if each.column.frame), None)
    if image and isinstance(given, bytes | np.ndarray | list):
        are_rows = isinstance(given, list) and given and isinstance(given[0], dict)
        given = given if are_rows else {image.name: given}
    if isinstance(given, dict) and all(_is_cell(each, image) for each in given.values()):
        given = [given]
    if image and isinstance(given, dict):
        return {str(name): list(cells) for name, cells in given.items()}
    return {str(name): column.to_numpy() for name, column in pd.DataFrame(given).items()}


def _is_cell(value: Any, image: Any) -> bool:
    """As opposed to a column of them."""
    if pd.api.types.is_scalar(value):
        return True
    if not (image and len(value)):
        return False
    # One image with its channels first could as well be a few grey ones, and is taken for those.
    shape = (len(value), *np.shape(next(iter(value))))
    return image.frame.shape in (shape, (*shape, 1))


def _load_pyfunc(data_path: str) -> RawRowsModel:
    return RawRowsModel(Path(data_path))
