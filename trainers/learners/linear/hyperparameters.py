"""The linear model's hyperparameters, named as in scikit-learn's ElasticNet."""

from dataclasses import replace

from ...hyperparameter import Hyperparameter, when_one_of
from ..network_hyperparameters import HYPERPARAMETERS as NETWORK

MODEL = "linear"
ITERATIONS_PER_EPOCH = 20

_IS_LINEAR = when_one_of("model", MODEL)
_DECLARED = (
    Hyperparameter(
        "alpha",
        "Adds alpha * (l1_ratio * sum(abs(w)) + (1 - l1_ratio) / 2 * sum(w^2)) to the mean log "
        "loss, or to half the mean squared error of the standardised target.",
        0.001,
        "real",
        0,
        1e6,
    ),
    Hyperparameter(
        "l1_ratio", "0 is ridge, and 1 is lasso, which sets weights to zero.", 0.0, "real", 0, 1
    ),
    Hyperparameter(
        "max_iter",
        f"The most L-BFGS iterations, rounded up to epochs of {ITERATIONS_PER_EPOCH}.",
        1000,
        "integer",
        1,
        1_000_000,
    ),
    *(NETWORK[name] for name in ("number_encoding", "bins", "cuts")),
    replace(NETWORK["ngrams"], default=32_768),
)

HYPERPARAMETERS = tuple(
    replace(each, condition=_IS_LINEAR & each.condition if each.condition else _IS_LINEAR)
    for each in _DECLARED
)
DEFAULTS = {each.name: each.default for each in HYPERPARAMETERS}
