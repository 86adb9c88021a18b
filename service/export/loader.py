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
        if isinstance(model_input, dict) and not any(map(np.ndim, model_input.values())):
            model_input = [model_input]
        frame = pd.DataFrame(model_input)
        columns = {str(name): column.to_numpy() for name, column in frame.items()}
        answer = self._model.predict(schema.inputs_from_columns(columns))
        if answer.probabilities is None:
            return answer.predictions[:, 0] if len(schema.targets) == 1 else answer.predictions
        if params and params.get("probabilities"):
            return pd.DataFrame(answer.probabilities, frame.index, list(schema.labels))
        return pd.Series(schema.labels).to_numpy()[answer.predictions]


def _load_pyfunc(data_path: str) -> RawRowsModel:
    return RawRowsModel(Path(data_path))
