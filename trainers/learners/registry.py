"""Every learner, and the hyperparameters that they declare between them."""

from dataclasses import replace

from ..hyperparameter import Config
from .base import Learner
from .boosting.learner import BoostingLearner
from .linear.learner import LinearLearner
from .network_hyperparameters import HYPERPARAMETERS, IMAGE_HYPERPARAMETERS, TEXT_HYPERPARAMETERS
from .networks import NetworkLearner

NETWORKS: Learner = NetworkLearner()
LEARNERS: tuple[Learner, ...] = (NETWORKS, BoostingLearner(), LinearLearner())
BUILT_IN_MODELS = tuple(model for learner in LEARNERS for model in learner.models)
MODEL = replace(HYPERPARAMETERS["model"], choices=BUILT_IN_MODELS)
GROUPS = {title: group for each in LEARNERS for title, group in each.hyperparameters.items()}
# A space has these only if it names them, as planning does for the data that they suit.
OPTIONAL = {"model", "objective"}
OPTIONAL |= {each.name for each in (*IMAGE_HYPERPARAMETERS, *TEXT_HYPERPARAMETERS)}


def learner_for(config: Config) -> Learner:
    """A configuration that names no model, or a custom one, is a neural network's."""
    return next((each for each in LEARNERS if config.get("model") in each.models), NETWORKS)


def is_network(model: object) -> bool:
    return model in NETWORKS.models or model not in BUILT_IN_MODELS
