"""LightGBM's fold models, trained one boosting round at a time."""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import lightgbm
import numpy as np

from ...data.npz import Arrays
from ...data.types import Floats, Rows
from ...evaluation.problem import Problem
from ...hyperparameter import Config
from ..iterative.fold_data import FoldData
from ..iterative.fold_model import FoldModel, Parameters
from ..iterative.ngram_features import NgramFeatures
from .features import TreeFeatures, categorical_columns
from .hyperparameters import HISTOGRAM_MEGABYTES, TREE_HYPERPARAMETERS
from .prediction import as_outputs, load_boosters

MAX_CACHED_VOCABULARIES = 4
SECONDS_PER_SAVED_LEAF = 2e-6


class _Datasets(NamedTuple):
    """One booster's rows. The scored ones are a validation set, which LightGBM keeps predicted."""

    train: lightgbm.Dataset
    scored: lightgbm.Dataset


class BoosterFactory:
    def __init__(self, problem: Problem, threads: int) -> None:
        self._problem, self._threads = problem, threads
        self._ngrams = functools.lru_cache(MAX_CACHED_VOCABULARIES)(self._fit_ngrams)
        # Binning takes as long as dozens of rounds, so the latest trial's bins are kept.
        self._binned_for: object = None
        self._binned: dict[int, list[_Datasets]] = {}

    def fit_features(self, config: Config, folds: tuple[FoldData, ...]) -> Arrays:
        return self._ngrams(config["ngrams"], folds)

    def fold_models(
        self, config: Config, features: Arrays, folds: tuple[FoldData, ...], states: list[Arrays]
    ) -> list[FoldModel]:
        if (key := (folds, config["ngrams"], config["max_bin"])) != self._binned_for:
            self._binned_for, self._binned = key, {}
        encoder = TreeFeatures(features)
        models: list[FoldModel] = []
        for fold, state in zip(folds, states, strict=True):
            # A resumed booster starts from its own scores, which LightGBM writes into the dataset.
            binned = [] if state else self._binned.setdefault(fold.index, [])
            params = self._params(config, fold)
            models.append(BoostedFoldModel(self._problem, encoder, fold, params, binned, state))
        return models

    def count_parameters(self, parameters: Parameters) -> tuple[int, int]:
        """A value for each leaf, and a threshold for each split."""
        leaves = [int(n) for text in parameters for n in re.findall(rb"\nnum_leaves=(\d+)", text)]
        count = 2 * sum(leaves) - len(leaves)
        return count, count

    def _fit_ngrams(self, limit: Any, folds: tuple[FoldData, ...]) -> Arrays:
        inputs, targets = self._problem.inputs, self._problem.targets
        return NgramFeatures.fit(inputs, targets, [fold.fitted for fold in folds], limit)

    def _params(self, config: Mapping[str, Any], fold: FoldData) -> dict[str, Any]:
        targets, metric = self._problem.targets, self._problem.metric
        params = {each.name: config[each.name] for each in TREE_HYPERPARAMETERS}
        by_metric = "regression_l1" if metric.name == "mae" else "regression"
        is_regression = targets.task == "regression"
        return params | {
            "objective": (config["objective"] or by_metric) if is_regression else targets.task,
            "num_class": targets.classes if targets.task == "multiclass" else 1,
            # LightGBM fails on a bag with no rows.
            "bagging_fraction": min(1, max(config["bagging_fraction"], 2 / len(fold.train))),
            "bagging_freq": 1,
            "metric": "None",
            "seed": int(np.random.default_rng([self._problem.seed, fold.index]).integers(2**30)),
            # Left to itself, LightGBM chooses a layout by timing both, so results would vary.
            "force_col_wise": not self._problem.inputs.texts,
            "force_row_wise": bool(self._problem.inputs.texts),
            "deterministic": True,
            # Otherwise the bins would depend on min_data_in_leaf, and trials could not share them.
            "feature_pre_filter": False,
            "histogram_pool_size": HISTOGRAM_MEGABYTES,
            "num_threads": self._threads,
            "verbosity": -1,
        }


class BoostedFoldModel:
    """`binned` is shared with other trials. If it is empty, this fills it at its first step."""

    has_converged = False

    def __init__(
        self,
        problem: Problem,
        features: TreeFeatures,
        fold: FoldData,
        params: dict[str, Any],
        binned: list[_Datasets],
        state: Arrays,
    ) -> None:
        self._problem, self._features, self._fold = problem, features, fold
        self._params, self._binned = params, binned
        self._boosters = load_boosters(state["boosters"]) if state else []
        self._best_rounds: list[int] = state["best_rounds"].tolist() if state else []
        self._is_training = False

    def step(self, deadline: float) -> None:
        if self._is_training:
            for booster in self._boosters:
                booster.update()
        else:
            self._boosters, self._is_training = self._first_round(), True

    def outputs(self) -> Floats:
        found: list[Floats] = []

        # A custom metric is LightGBM's one public way to its predictions for a validation set.
        def collect(predicted: Floats, _: lightgbm.Dataset) -> list[tuple[str, float, bool]]:
            found.append(predicted)
            return []

        for booster in self._boosters:
            booster.eval_valid(collect)
        return as_outputs(self._problem.targets.task, found)

    def outputs_of(self, parameters: Parameters) -> Floats:
        x, threads = self._matrix(self._fold.scored), self._params["num_threads"]
        predicted = [each.predict(x, num_threads=threads) for each in load_boosters(parameters)]
        return as_outputs(self._problem.targets.task, predicted)

    def mark_best(self) -> None:
        # Not the number of steps: a round that finds no split adds no tree.
        self._best_rounds = [booster.current_iteration() for booster in self._boosters]

    def state_dict(self) -> Arrays:
        boosters = self._saved([booster.current_iteration() for booster in self._boosters])
        return {"boosters": boosters, "best_rounds": np.array(self._best_rounds)}

    def best_parameters(self) -> Parameters:
        return self._saved(self._best_rounds)

    @property
    def seconds_to_save(self) -> float:
        trees = sum(self._best_rounds) * self._params["num_class"]
        leaves = min(self._params["num_leaves"], len(self._fold.train))
        return trees * leaves * SECONDS_PER_SAVED_LEAF

    def _saved(self, rounds: list[int]) -> Parameters:
        pairs = zip(self._boosters, rounds, strict=True)
        return np.array([each.model_to_string(num_iteration=n).encode() for each, n in pairs])

    def _first_round(self) -> list[lightgbm.Booster]:
        datasets = self._binned or self._datasets()
        boosters = []
        for at, (train, scored) in enumerate(datasets):
            booster = lightgbm.train(
                self._params,
                train,
                num_boost_round=1,
                valid_sets=[scored],
                init_model=self._boosters[at] if self._boosters else None,
                keep_training_booster=True,
            )
            boosters.append(booster)
        self._binned[:] = datasets
        return boosters

    def _datasets(self) -> list[_Datasets]:
        fold, inputs = self._fold, self._problem.inputs
        dataset: Callable[..., lightgbm.Dataset] = functools.partial(
            lightgbm.Dataset, categorical_feature=categorical_columns(inputs), params=self._params
        )
        x, scored_x, datasets = self._matrix(fold.train), self._matrix(fold.scored), []
        for labels in fold.labels(self._problem.targets).T:
            train = dataset(x, np.ascontiguousarray(labels, np.float32))
            datasets.append(_Datasets(train, dataset(scored_x, reference=train)))
        return datasets

    def _matrix(self, rows: Rows) -> Any:
        return self._features.matrix(self._problem.inputs.take(rows), self._fold.index)
