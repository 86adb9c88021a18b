"""Every learner, and the hyperparameters that they declare between them."""

from ..hyperparameter import Config
from .base import Learner
from .network_hyperparameters import IMAGE_HYPERPARAMETERS, TEXT_HYPERPARAMETERS
from .networks import NetworkLearner

LEARNERS: tuple[Learner, ...] = (NetworkLearner(),)
BUILT_IN_MODELS = tuple(model for learner in LEARNERS for model in learner.models)
GROUPS = {title: group for each in LEARNERS for title, group in each.hyperparameters.items()}
HYPERPARAMETERS = {each.name: each for group in GROUPS.values() for each in group}
# A space has these only if it names them, as planning does for the data that they suit.
OPTIONAL = {"model", *(each.name for each in (*IMAGE_HYPERPARAMETERS, *TEXT_HYPERPARAMETERS))}


def learner_for(config: Config) -> Learner:
    """A configuration that names no model, or a custom one, is a neural network's."""
    return next((each for each in LEARNERS if config.get("model") in each.models), LEARNERS[0])
