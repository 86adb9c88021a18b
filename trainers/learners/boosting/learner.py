"""The learner for LightGBM."""

from collections.abc import Mapping
from typing import Any

from ...data.npz import Arrays
from ...data.schema import Schema
from ...evaluation.problem import Problem
from ...evaluation.splits import Splits
from ...hyperparameter import Config, Hyperparameter
from ...training.refit import final_artifacts
from ...training.rungs import rungs_before
from ..base import Predictor, StartFit
from ..iterative.fit import iterative_fits
from ..iterative.fold_model import Schedule
from .hyperparameters import DEFAULTS, HYPERPARAMETERS, MODEL


class BoostingLearner:
    models: tuple[str, ...] = (MODEL,)
    hyperparameters: Mapping[str, tuple[Hyperparameter, ...]] = {"LightGBM": HYPERPARAMETERS}
    requirements: tuple[str, ...] = ("lightgbm", "scipy")

    def rung_epochs(self, config: Config) -> list[int]:
        return list(_schedule(DEFAULTS | config).rungs)

    def prepare(self, problem: Problem, threads: int) -> StartFit:
        from .training import BoosterFactory

        return iterative_fits(problem, BoosterFactory(problem, threads), DEFAULTS, _schedule)

    def finalize(self, splits: Splits, config: Config, artifacts: Arrays) -> tuple[Config, Arrays]:
        return DEFAULTS | config, final_artifacts(splits, artifacts)

    def load(
        self, schema: Schema, config: Config, artifacts: Arrays, code: Mapping[str, bytes]
    ) -> Predictor:
        from .prediction import BoostingPredictor

        return BoostingPredictor(schema.task, artifacts)


def _schedule(config: Mapping[str, Any]) -> Schedule:
    rounds = config["num_iterations"]
    return Schedule(rounds, config["early_stopping_round"], tuple(rungs_before(rounds)))
