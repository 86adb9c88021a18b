"""scikit-learn estimators. Each fit is a whole search in a temporary home, with no server."""

import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from foldwise.trainers.model_files import SavedModel

from .errors import Invalid
from .frames import as_frame, to_file
from .local import LocalSearch
from .processes.engine import Engine
from .records import Result
from .settings import Settings
from .shorthand import with_search

if TYPE_CHECKING:
    from foldwise.trainers.model import Answer, Model


class _Search(BaseEstimator):  # type: ignore[misc]
    """The parameters are a job's fields. After `fit`, `result_` holds the estimate and warnings."""

    def __init__(
        self,
        *,
        time: float | None = None,
        trials: int | None = None,
        algorithm: str | None = None,
        seed: int = 0,
        metric: str | dict[str, float] | None = None,
        preset: str | None = None,
        space: dict[str, Any] | None = None,
        scheduler: str = "asha",
        validation: dict[str, Any] | None = None,
        columns: dict[str, Any] | None = None,
        ensemble: bool | None = None,
        baselines: bool = True,
        resources: dict[str, float] | None = None,
        precision: str = "auto",
    ) -> None:
        self.time, self.trials, self.algorithm, self.seed = time, trials, algorithm, seed
        self.metric, self.preset, self.space, self.scheduler = metric, preset, space, scheduler
        self.validation, self.columns, self.ensemble = validation, columns, ensemble
        self.baselines, self.resources, self.precision = baselines, resources, precision

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _search(self, X: Any, y: np.ndarray, task: str) -> Self:
        check_consistent_length(X, y)
        validate_data(self, X, skip_check_array=True)
        frame = _frame(X)
        self._names = list(frame.columns)
        # Names that no input has, and that say nothing about the kind of target.
        stem = "y" * (1 + max(map(len, self._names)))
        targets = pd.DataFrame(y).add_prefix(stem).set_axis(frame.index)
        fields = {name: value for name, value in self.get_params().items() if value is not None}
        body = with_search(fields) | {"target": list(targets.columns), "task": task}
        with tempfile.TemporaryDirectory() as home:
            file, usual = Path(home) / "table", Settings.from_environment()
            file.write_bytes(to_file(pd.concat([frame, targets], axis=1)))
            settings = Settings(Path(home), cpus=usual.cpus, text_models=usual.text_models)
            with Engine(settings, is_service=False, is_tracked=False) as engine:
                try:
                    result = LocalSearch(settings, engine, file, {}, body).run_quietly()
                except Invalid as error:
                    raise ValueError(str(error)) from None
            self.result_: Result = result
            self._saved = SavedModel.load(settings.model_folder(result.job))
        self.__dict__.pop("_model", None)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_model"}

    @cached_property
    def _model(self) -> "Model":
        from foldwise.trainers.model import Model

        return Model(self._saved)

    def _answer(self, X: Any) -> "Answer":
        check_is_fitted(self)
        frame = _frame(X)
        if not (hasattr(self, "feature_names_in_") and hasattr(X, "columns")):
            validate_data(self, X, reset=False, skip_check_array=True)
            frame = frame.set_axis(self._names, axis=1)
        columns = {name: column.to_numpy() for name, column in frame.items()}
        return self._model.predict(self._saved.schema.inputs_from_columns(columns))


class Classifier(ClassifierMixin, _Search):  # type: ignore[misc]
    __doc__ = _Search.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, positions = np.unique(y, return_inverse=True)
        return self._search(X, positions, "binary" if len(self.classes_) == 2 else "multiclass")

    def predict(self, X: Any) -> np.ndarray:
        positions = self._answer(X).predictions
        return self.classes_[np.array(self._saved.schema.labels)[positions]]

    def predict_proba(self, X: Any) -> np.ndarray:
        probabilities = self._answer(X).probabilities
        assert probabilities is not None
        # A class is absent only if the split set all its rows aside.
        ordered = np.zeros((len(probabilities), len(self.classes_)))
        ordered[:, np.array(self._saved.schema.labels)] = probabilities
        return ordered


class Regressor(RegressorMixin, _Search):  # type: ignore[misc]
    __doc__ = _Search.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        y = np.asarray(y, dtype=float)
        self._is_flat = y.ndim == 1
        return self._search(X, y, "regression")

    def predict(self, X: Any) -> np.ndarray:
        predictions = self._answer(X).predictions
        return predictions[:, 0] if self._is_flat else predictions


def _frame(X: Any) -> pd.DataFrame:
    """An encoder earlier in a pipeline may hand on a sparse matrix."""
    return as_frame(X.toarray() if hasattr(X, "toarray") else X)
