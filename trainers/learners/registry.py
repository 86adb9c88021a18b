"""Every learner, and the hyperparameters that they declare between them."""

from .network_hyperparameters import (
    GROUPS,
    IMAGE_HYPERPARAMETERS,
    NETWORK_MODELS,
    TEXT_HYPERPARAMETERS,
)

BUILT_IN_MODELS = NETWORK_MODELS
HYPERPARAMETERS = {each.name: each for group in GROUPS.values() for each in group}
# A space has these only if it names them, as planning does for the data that they suit.
OPTIONAL = {"model", *(each.name for each in (*IMAGE_HYPERPARAMETERS, *TEXT_HYPERPARAMETERS))}
