"""The learner for the linear model."""

import math
from collections.abc import Mapping
from typing import Any

from ...data.npz import Arrays
from ...data.schema import Schema
from ...evaluation.problem import Problem
from ...evaluation.splits import Splits
from ...hyperparameter import Config, Hyperparameter
from ...training.refit import final_artifacts
from ..base import Predictor, StartFit
from ..iterative.fit import iterative_fits
from ..iterative.fold_model import Schedule
from .hyperparameters import DEFAULTS, HYPERPARAMETERS, ITERATIONS_PER_EPOCH, MODEL

PATIENCE = 3  # epochs


class LinearLearner:
    models: tuple[str, ...] = (MODEL,)
    hyperparameters: Mapping[str, tuple[Hyperparameter, ...]] = {
        "The linear model": HYPERPARAMETERS
    }
    requirements: tuple[str, ...] = ("scipy", "torch")

    def rung_epochs(self, config: Config) -> list[int]:
        """None, since most fits converge within a few epochs."""
        return []

    def prepare(self, problem: Problem, threads: int) -> StartFit:
        from .training import LinearFactory

        return iterative_fits(problem, LinearFactory(problem, threads), DEFAULTS, _schedule)

    def finalize(self, splits: Splits, config: Config, artifacts: Arrays) -> tuple[Config, Arrays]:
        return DEFAULTS | config, final_artifacts(splits, artifacts)

    def load(
        self, schema: Schema, config: Config, artifacts: Arrays, code: Mapping[str, bytes]
    ) -> Predictor:
        from .prediction import LinearPredictor

        return LinearPredictor(schema.task, artifacts)


def _schedule(config: Mapping[str, Any]) -> Schedule:
    return Schedule(math.ceil(config["max_iter"] / ITERATIONS_PER_EPOCH), PATIENCE)
