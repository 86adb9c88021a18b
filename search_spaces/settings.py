"""The one definition of every training setting."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from .distributions import Value


@dataclass(frozen=True)
class Need:
    """A setting has an effect only while another, defined before it, passes this test."""

    setting: str
    holds: Callable[[Value], bool]
    text: str


@dataclass(frozen=True)
class Setting:
    name: str
    meaning: str
    default: Value
    number: Literal["integer", "real"] | None = None
    low: float = 0
    high: float = math.inf
    excludes_low: bool = False
    words: tuple[Value, ...] = ()  # allowed values other than numbers
    need: Need | None = None

    @property
    def allowed(self) -> str:
        words = ["null" if word is None else str(word) for word in self.words]
        if self.number is None:
            return "one of " + ", ".join(words)
        noun = "an integer" if self.number == "integer" else "a number"
        start = f"above {self.low:g}" if self.excludes_low else f"from {self.low:g}"
        end = "" if self.high == math.inf else f" to {self.high:,.10g}"
        return ", or ".join([f"{noun} {start}{end}", *words])


_HIDDEN_LAYER = Need("layers", lambda layers: layers != 0, "layers is above 0")
_SGD = Need("optimizer", lambda optimizer: optimizer == "sgd", "optimizer is sgd")

_ALL = (
    Setting("layers", "Hidden layers. 0 is a linear model.", 2, "integer", 0, 32),
    Setting("units", "Units in each hidden layer.", 128, "integer", 1, 16_384, need=_HIDDEN_LAYER),
    Setting(
        "activation",
        "The hidden units' function.",
        "relu",
        words=("relu", "sigmoid", "tanh", "silu", "gelu"),
        need=_HIDDEN_LAYER,
    ),
    Setting("optimizer", "How a gradient becomes a step.", "adam", words=("adam", "sgd")),
    Setting("learning_rate", "The step size.", 0.001, "real", excludes_low=True),
    Setting(
        "momentum", "The share of the last step added to this one.", 0.0, "real", 0, 1, need=_SGD
    ),
    Setting(
        "schedule",
        "How the learning rate moves over the epochs.",
        "constant",
        words=("constant", "cosine"),
    ),
    Setting(
        "l2",
        "Adds l2/2 * sum(w^2) over the weights, not the biases, to the loss.",
        0.0,
        "real",
        0,
        1e6,
    ),
    Setting("batch_size", "Rows in each step.", 64, "integer", 1, words=("full",)),
    Setting("epochs", "The most passes over the training rows.", 100, "integer", 1, 1_000_000),
    Setting(
        "patience",
        "Epochs without a better validation score before a member stops. null trains every epoch.",
        10,
        "integer",
        1,
        words=(None,),
    ),
)
SETTINGS = {setting.name: setting for setting in _ALL}
DEFAULTS = {setting.name: setting.default for setting in _ALL}
