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
_ADAM = Need("optimizer", lambda optimizer: optimizer == "adam", "optimizer is adam")
_BINNED = Need(
    "number_encoding",
    lambda encoding: encoding == "piecewise_linear",
    "number_encoding is piecewise_linear",
)

_ALL = (
    Setting(
        "number_encoding",
        "How a number becomes inputs. robust centres it on the median and bounds its outliers; "
        "piecewise_linear adds to that a ramp over each quantile bin.",
        "standard",
        words=("standard", "robust", "piecewise_linear"),
    ),
    Setting("bins", "The most quantile bins for each number.", 16, "integer", 2, 256, need=_BINNED),
    Setting(
        "cuts",
        "The most step inputs added for each number, at the thresholds where the target changes.",
        0,
        "integer",
        0,
        256,
    ),
    Setting(
        "input_gain_rate",
        "Gives each input a learned gain, which moves this many times faster than a weight. "
        "0 gives none.",
        0.0,
        "real",
        0,
        100,
    ),
    Setting("layers", "Hidden layers. 0 is a linear model.", 2, "integer", 0, 32),
    Setting("units", "Units in each hidden layer.", 128, "integer", 1, 16_384, need=_HIDDEN_LAYER),
    Setting(
        "activation",
        "The hidden units' function.",
        "relu",
        words=("relu", "sigmoid", "tanh", "silu", "gelu"),
        need=_HIDDEN_LAYER,
    ),
    Setting(
        "dropout",
        "The share of hidden units silenced for each training row.",
        0.0,
        "real",
        0,
        0.95,
        need=_HIDDEN_LAYER,
    ),
    Setting("optimizer", "How a gradient becomes a step.", "adam", words=("adam", "sgd")),
    Setting(
        "beta2",
        "How much of Adam's mean squared gradient each step keeps.",
        0.999,
        "real",
        0,
        0.999999,
        need=_ADAM,
    ),
    Setting("learning_rate", "The step size.", 0.001, "real", excludes_low=True),
    Setting(
        "momentum", "The share of the last step added to this one.", 0.0, "real", 0, 1, need=_SGD
    ),
    Setting(
        "schedule",
        "How the learning rate moves over the epochs, or over the time left if that ends sooner.",
        "constant",
        words=("constant", "cosine"),
    ),
    Setting(
        "averaging",
        "Members are scored and delivered as a moving average of their weights, over about this "
        "share of the steps so far. null is 0 at a constant rate and 0.1 under a schedule.",
        None,
        "real",
        0,
        1,
        words=(None,),
    ),
    Setting(
        "weight_decay",
        "The share of each weight that a step subtracts. It follows the schedule, but is not "
        "scaled by the learning rate.",
        0.0,
        "real",
        0,
        1,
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
