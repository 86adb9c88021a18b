"""scikit-learn estimators. Each fit is a whole search in a temporary home, with no server."""

import tempfile
from collections.abc import Callable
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

from foldwise.trainers.data.column_names import name_key
from foldwise.trainers.data.frame_columns import columns_of_frame, named_columns
from foldwise.trainers.data.schema import Schema
from foldwise.trainers.inference.prediction import Prediction
from foldwise.trainers.inference.saved_model import SavedModel

from ..cli.job_options import with_model
from ..config import Settings
from ..errors import Invalid
from ..jobs.local_search import LocalJobs
from ..plugins.factory import ArchivedFactory
from ..plugins.registry import ModelRegistry
from ..processes.group import ProcessGroup
from ..schemas.responses import Result
from ..schemas.shorthand import with_search
from .frames import are_records, as_frame, to_file

if TYPE_CHECKING:
    from foldwise.trainers.inference.predictor import EnsemblePredictor


class _SearchEstimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are a job's fields. After `fit`, `result_` holds the estimate and warnings.

    `model` is a model's name, a list of names, FILE.py:FACTORY, or a function that returns a
    `torch.nn.Module`.
    """

    def __init__(
        self,
        *,
        model: str | list[str] | Callable[..., Any] | None = None,
        time: float | None = None,
        trials: int | None = None,
        algorithm: str | None = None,
        seed: int = 0,
        metric: str | dict[str, float] | None = None,
        objectives: dict[str, str] | None = None,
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
        self.model, self.objectives = model, objectives

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _search(self, X: Any, targets: pd.DataFrame, task: str) -> Schema:
        check_consistent_length(X, targets)
        frame = _frame(X)
        validate_data(self, frame if hasattr(X, "columns") else X, skip_check_array=True)
        self._names = list(named_columns(frame))
        targets = targets.set_axis(frame.index).rename(columns=str)
        while {*map(name_key, targets.columns)} & {*map(name_key, self._names)}:
            targets = targets.add_prefix("target ")
        targets = targets.set_axis(list(named_columns(targets)), axis=1)
        fields = {name: value for name, value in self.get_params().items() if value is not None}
        model = fields.pop("model", None)
        body = with_search(fields) | {"target": list(targets.columns), "task": task}
        with tempfile.TemporaryDirectory() as home:
            file, env = Path(home) / "table", Settings.from_environment()
            file.write_bytes(to_file(pd.concat([frame, targets], axis=1)))
            settings = Settings(
                Path(home),
                cpus=env.cpus,
                memory=env.memory,
                text_models=env.text_models,
                image_models=env.image_models,
            )
            models = ModelRegistry(settings)
            try:
                body = with_model(body, _register(model, models))
                with ProcessGroup(settings, is_service=False, is_tracked=False) as processes:
                    result = LocalJobs(settings, processes, models).run(file, body)
            except Invalid as error:
                raise ValueError(str(error)) from None
            self.result_: Result = result
            folder = settings.model_folder(result.job)
            self._model_files = {file.name: file.read_bytes() for file in folder.iterdir()}
            self.__dict__.pop("_predictor", None)
            return SavedModel.load(folder).schema

    def __getstate__(self) -> dict[str, Any]:
        """Only plain data, arrays and the model's JSON and .npz files, so classes can be moved."""
        state = {name: v for name, v in super().__getstate__().items() if name != "_predictor"}
        if callable(self.model):
            # pickle would only name the function, which another process may not have.
            state["model"] = ArchivedFactory.of(self.model).archive
        return state | ({"result_": self.result_.model_dump()} if "result_" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"model": None, "objectives": None} | state)  # 0.2.0 had neither
        if isinstance(archive := state.get("model"), bytes):
            self.model = ArchivedFactory(archive)
        if "result_" in state:
            self.result_ = Result.model_validate(state["result_"])

    @cached_property
    def _predictor(self) -> "EnsemblePredictor":
        from foldwise.trainers.inference.predictor import EnsemblePredictor  # which loads torch

        with tempfile.TemporaryDirectory() as folder:
            for name, content in self._model_files.items():
                Path(folder, name).write_bytes(content)
            return EnsemblePredictor(Path(folder))

    def _predict(self, X: Any) -> Prediction:
        check_is_fitted(self)
        schema = self._predictor.schema
        if are_records(X):
            return self._predictor.predict(schema.inputs_from_rows(X))
        frame = _frame(X)
        if not (hasattr(self, "feature_names_in_") and hasattr(X, "columns")):
            validate_data(self, X, reset=False, skip_check_array=True)
            frame = frame.set_axis(self._names, axis=1)
        return self._predictor.predict(schema.inputs_from_columns(columns_of_frame(frame)))


class Classifier(ClassifierMixin, _SearchEstimator):  # type: ignore[misc]
    __doc__, __module__ = _SearchEstimator.__doc__, "foldwise"

    def fit(self, X: Any, y: Any) -> Self:
        (name,) = _target_names(y, 1)
        y = column_or_1d(np.asarray(y), warn=True)
        check_classification_targets(y)
        self.classes_, positions = np.unique(y, return_inverse=True)
        # Pass the labels themselves, so that the positive class is the one `foldwise run` picks.
        labels = self.classes_ if self.classes_.dtype.kind in "biuf" else map(str, self.classes_)
        categories = pd.Categorical.from_codes(positions, list(labels))
        task = "binary" if len(self.classes_) == 2 else "multiclass"
        schema = self._search(X, pd.DataFrame({name: categories}), task)
        # Where each of the model's labels is in `classes_`.
        self._class_positions = categories.categories.get_indexer(list(schema.labels))
        return self

    def predict(self, X: Any) -> np.ndarray:
        positions = self._predict(X).predictions
        return self.classes_[self._class_positions[positions]]

    def predict_proba(self, X: Any) -> np.ndarray:
        probabilities = self._predict(X).probabilities
        assert probabilities is not None
        # A class is absent only if the split set all its rows aside.
        ordered = np.zeros((len(probabilities), len(self.classes_)))
        ordered[:, self._class_positions] = probabilities
        return ordered


class Regressor(RegressorMixin, _SearchEstimator):  # type: ignore[misc]
    __doc__, __module__ = _SearchEstimator.__doc__, "foldwise"

    def fit(self, X: Any, y: Any) -> Self:
        values = np.asarray(y)
        if values.dtype.kind == "m":
            values = values / np.timedelta64(1, "s")
        self._is_flat = values.ndim == 1
        targets = pd.DataFrame(values.astype(float))
        names = _target_names(y, targets.shape[1])
        self._search(X, targets.set_axis(names, axis=1), "regression")
        return self

    def predict(self, X: Any) -> np.ndarray:
        predictions = self._predict(X).predictions
        return predictions[:, 0] if self._is_flat else predictions


def _register(model: Any, models: ModelRegistry) -> str | list[str] | None:
    """Return the name by which a job's space selects the model."""
    if isinstance(model, list | tuple):
        return list(model)
    if model is None or isinstance(model, str):
        return models.add_file(model) if model and ":" in model else model
    factory = ArchivedFactory.of(model)
    models.add_archive(factory.name, factory.archive)
    return factory.name


def _target_names(y: Any, count: int) -> list[str]:
    """What warnings call the targets: their own names, if they have any."""
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    are_usable = len(names) == count and all(isinstance(name, str) and name for name in names)
    return names if are_usable else ["y"] * count


def _frame(X: Any) -> pd.DataFrame:
    """An encoder earlier in a pipeline may hand on a sparse matrix."""
    frame = as_frame(X.toarray() if hasattr(X, "toarray") else X)
    # scikit-learn refuses names that repeat, or of which only some are text.
    has_names = any(isinstance(name, str) for name in frame.columns)
    is_refused = not (frame.columns.is_unique and frame.columns.inferred_type == "string")
    return frame.set_axis(list(named_columns(frame)), axis=1) if has_names and is_refused else frame
