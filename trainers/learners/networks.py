"""The learner for neural networks: the MLP, the CNN and users' custom PyTorch models."""

from collections.abc import Mapping

from ..config import TrainConfig
from ..data.npz import Arrays
from ..data.schema import Schema
from ..evaluation.problem import Problem
from ..evaluation.splits import Splits
from ..hyperparameter import Config, Hyperparameter
from ..models.custom_loader import build_config
from ..training.refit import final_artifacts
from ..training.rungs import rung_epochs
from .base import Predictor, StartFit
from .network_hyperparameters import DEFAULTS, GROUPS, NETWORK_MODELS


class NetworkLearner:
    models: tuple[str, ...] = NETWORK_MODELS
    hyperparameters: Mapping[str, tuple[Hyperparameter, ...]] = GROUPS
    requirements: tuple[str, ...] = ("torch",)

    def rung_epochs(self, config: Config) -> list[int]:
        return rung_epochs(TrainConfig.of(config))

    def prepare(self, problem: Problem, threads: int) -> StartFit:
        from ..training.data_cache import ProblemCache
        from ..training.device import prepare_device
        from ..training.trainer import Trainer

        cache = ProblemCache(problem, prepare_device(threads))
        return lambda config, *rest: Trainer(cache, build_config(config, problem.code), *rest)

    def finalize(self, splits: Splits, config: Config, artifacts: Arrays) -> tuple[Config, Arrays]:
        # The defaults are saved too, so that changing one never changes a saved model.
        return DEFAULTS | config, final_artifacts(splits, artifacts)

    def load(
        self, schema: Schema, config: Config, artifacts: Arrays, code: Mapping[str, bytes]
    ) -> Predictor:
        from ..inference.network_predictor import NetworkPredictor

        return NetworkPredictor(schema, build_config(config, code), artifacts, code)
