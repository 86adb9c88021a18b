"""The one definition of every training setting."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from .distributions import Value


@dataclass(frozen=True)
class Condition:
    """A setting has an effect only while each of these others passes its test."""

    tests: Mapping[str, Callable[[Value], bool]]
    text: str

    def __and__(self, other: "Condition") -> "Condition":
        return Condition({**self.tests, **other.tests}, f"{self.text}, and {other.text}")


@dataclass(frozen=True)
class Hyperparameter:
    name: str
    meaning: str
    default: Value
    number: Literal["integer", "real"] | None = None
    low: float = 0
    high: float = math.inf
    excludes_low: bool = False
    words: tuple[Value, ...] = ()  # allowed values other than numbers
    need: Condition | None = None
    reason: str = ""  # for limits that are not obvious

    @property
    def allowed(self) -> str:
        words = [word if isinstance(word, str) else json.dumps(word) for word in self.words]
        if self.number is None:
            return "one of " + ", ".join(words)
        noun = "an integer" if self.number == "integer" else "a number"
        if self.low == -math.inf:
            return ", or ".join([noun, *words])
        start = f"above {self.low:g}" if self.excludes_low else f"from {self.low:g}"
        end = "" if self.high == math.inf else f" to {self.high:,.10g}"
        return ", or ".join([f"{noun} {start}{end}", *words])


def when_one_of(setting: str, *words: str) -> Condition:
    listed = " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
    return Condition({setting: words.__contains__}, f"{setting} is {listed}")


def _share(
    name: str, meaning: str, default: float, need: Condition | None, high: float = 1
) -> Hyperparameter:
    return Hyperparameter(name, meaning, default, "real", 0, high, need=need)


def _choice(
    name: str, meaning: str, *words: Value, need: Condition | None = None
) -> Hyperparameter:
    """The first word is the default."""
    return Hyperparameter(name, meaning, words[0], words=words, need=need)


BATCHED_OPTIMIZERS = ("adam", "adamw", "sgd")
SECOND_ORDER_OPTIMIZERS = ("newton", "levenberg_marquardt", "lbfgs")
BINNED_ENCODINGS = ("piecewise_linear", "bins_one_hot", "bins_thermometer")

BUILT_IN_MODELS = ("mlp", "cnn")

_MLP, _CNN = when_one_of("model", "mlp"), when_one_of("model", "cnn")
_BUILT_IN = when_one_of("model", *BUILT_IN_MODELS)
_HAS_LAYERS = Condition({"layers": lambda layers: layers != 0}, "layers is above 0")
_HIDDEN_LAYER, _HIDDEN_MLP_LAYER = _BUILT_IN & _HAS_LAYERS, _MLP & _HAS_LAYERS
_MINIBATCH = Condition({"batch_size": lambda size: size != "full"}, "batch_size is not full")
_BATCHED = when_one_of("optimizer", *BATCHED_OPTIMIZERS)
_FIRST_ORDER = when_one_of("optimizer", *BATCHED_OPTIMIZERS, "delta_bar_delta")
_DELTA_BAR_DELTA = when_one_of("optimizer", "delta_bar_delta")
_PRUNED = when_one_of("pruning", "obd", "ablation", "magnitude")

_INPUTS_AND_OUTPUTS = (
    _choice(
        "number_encoding",
        "How a number becomes inputs. robust centres it on the median and bounds its outliers; "
        "piecewise_linear adds to that a ramp over each quantile bin. bins_one_hot replaces it "
        "with a bit for its bin, and bins_thermometer with a bit for each edge that it reaches.",
        "standard",
        "robust",
        *BINNED_ENCODINGS,
    ),
    Hyperparameter(
        "bins",
        "The most quantile bins for each number.",
        16,
        "integer",
        2,
        256,
        need=when_one_of("number_encoding", *BINNED_ENCODINGS),
    ),
    Hyperparameter(
        "cuts",
        "The most step inputs added for each number, at the thresholds where the target changes.",
        0,
        "integer",
        0,
        256,
    ),
    _choice(
        "category_encoding",
        "A bit for each level, or a learned vector. A missing or unseen level is all zeros, and a "
        "column with an order always gets a thermometer code.",
        "one_hot",
        "embedding",
        need=_MLP,
    ),
    Hyperparameter(
        "embedding_size",
        "The length of each level's vector.",
        4,
        "integer",
        1,
        64,
        need=when_one_of("category_encoding", "embedding"),
    ),
    _choice(
        "target_encoding",
        "For regression: a linear output for the standardised target or for the target as it is, "
        "or a softmax over its quantile ranges. Scores and predictions are in the target's units.",
        "standard",
        "none",
        "bins",
    ),
    Hyperparameter(
        "target_bins",
        "Ranges for each target.",
        16,
        "integer",
        2,
        256,
        need=when_one_of("target_encoding", "bins"),
    ),
)

_NETWORK = (
    _choice(
        "model",
        "A multilayer perceptron, a convolutional network for images, or the name of an own model.",
        *BUILT_IN_MODELS,
    ),
    Hyperparameter(
        "layers",
        "Hidden layers, after any convolutions. 0 in an mlp is a linear model.",
        2,
        "integer",
        0,
        32,
        need=_BUILT_IN,
    ),
    Hyperparameter(
        "units", "Units in each hidden layer.", 128, "integer", 1, 16_384, need=_HIDDEN_LAYER
    ),
    _choice(
        "activation",
        "The hidden units' function.",
        *("relu", "sigmoid", "tanh", "silu", "gelu"),
        need=_HIDDEN_LAYER,
    ),
    Hyperparameter(
        "input_gain_rate",
        "Gives each input a learned gain, which moves this many times faster than a weight. "
        "0 gives none.",
        0.0,
        "real",
        0,
        100,
        need=_FIRST_ORDER & _MLP,
    ),
    _choice(
        "init",
        "The initial weights. fan_in is uniform within 1 / sqrt(inputs), as in torch; he is normal "
        "with variance 2 / inputs; xavier is uniform with variance 2 / (inputs + outputs).",
        *("fan_in", "he", "xavier", "normal", "uniform"),
        need=_MLP,
    ),
    Hyperparameter(
        "init_scale",
        "The standard deviation of normal initial weights, or the bound of uniform ones.",
        0.1,
        "real",
        0,
        1000,
        excludes_low=True,
        need=when_one_of("init", "normal", "uniform"),
        reason="Units that all start at 0 get the same gradient, and never come to differ.",
    ),
    Hyperparameter(
        "restarts",
        "Extra networks for each rotation, from other initial weights. Validation picks one.",
        0,
        "integer",
        0,
        1000,
    ),
)

_TRAINING = (
    _choice(
        "loss",
        "For classes: log loss, or half the squared error of sigmoid outputs.",
        "log_loss",
        "squared_error",
    ),
    _choice(
        "optimizer",
        "How a gradient becomes a step. delta_bar_delta and the second-order methods after it take "
        "one step an epoch, on all training rows.",
        *BATCHED_OPTIMIZERS,
        "delta_bar_delta",
        *SECOND_ORDER_OPTIMIZERS,
    ),
    Hyperparameter(
        "learning_rate",
        "The step size. With delta_bar_delta, each weight's first one.",
        0.001,
        "real",
        excludes_low=True,
        need=_FIRST_ORDER,
    ),
    Hyperparameter(
        "layer_rate_ratio",
        "Each earlier layer's learning rate is the next one's times this.",
        1.0,
        "real",
        0,
        1000,
        excludes_low=True,
        need=_FIRST_ORDER & _HIDDEN_MLP_LAYER,
    ),
    _choice(
        "schedule",
        "How the learning rate moves over the epochs, or over the time left if that ends sooner.",
        "constant",
        "cosine",
        need=_FIRST_ORDER,
    ),
    _share(
        "momentum",
        "The share of the last step added to this one.",
        0.0,
        when_one_of("optimizer", "sgd"),
    ),
    _share(
        "beta2",
        "How much of Adam's mean squared gradient each step keeps.",
        0.999,
        when_one_of("optimizer", "adam", "adamw"),
        high=0.999999,
    ),
    Hyperparameter(
        "dbd_kappa",
        "Added to a weight's rate when its gradient and their running average agree in sign.",
        0.01,
        "real",
        0,
        1e6,
        need=_DELTA_BAR_DELTA,
    ),
    _share("dbd_gamma", "The share of that rate lost when they differ.", 0.2, _DELTA_BAR_DELTA),
    _share("dbd_beta", "How much of that average each epoch keeps.", 0.7, _DELTA_BAR_DELTA, 0.9999),
    Hyperparameter(
        "damping",
        "Added to the curvature's diagonal at first. It falls after a step that lowers the loss, "
        "and rises until one does.",
        0.1,
        "real",
        0,
        1e6,
        need=when_one_of("optimizer", "newton", "levenberg_marquardt"),
    ),
    Hyperparameter(
        "batch_size",
        "Rows in each step. 1 is incremental descent, and full is true gradient descent.",
        64,
        "integer",
        1,
        words=("full",),
        need=_BATCHED,
    ),
    _choice(
        "sampling",
        "The order of the training rows in an epoch.",
        *("shuffle", "in_order", "with_replacement"),
        need=_BATCHED & _MINIBATCH,
    ),
    Hyperparameter(
        "epochs",
        "The most passes over the training rows. Growth has as many for each size.",
        100,
        "integer",
        1,
        1_000_000,
    ),
)

_RESTRAINT = (
    Hyperparameter(
        "patience",
        "Epochs without a better validation score before a member stops. null trains every epoch.",
        10,
        "integer",
        1,
        words=(None,),
    ),
    Hyperparameter(
        "l2",
        "Adds l2/2 * sum(w^2) over the weights, not the biases, to the loss.",
        0.0,
        "real",
        0,
        1e6,
    ),
    _share(
        "weight_decay",
        "The share of each weight that a step subtracts. It follows the schedule, but is not "
        "scaled by the learning rate.",
        0.0,
        _FIRST_ORDER,
    ),
    Hyperparameter(
        "adamw_decay",
        "Each step subtracts this times the learning rate of each weight, as torch's AdamW does.",
        0.01,
        "real",
        0,
        1000,
        need=when_one_of("optimizer", "adamw"),
    ),
    _share(
        "dropout",
        "The share of hidden units silenced for each training row.",
        0.0,
        _FIRST_ORDER & _HIDDEN_LAYER,
        high=0.95,
    ),
    Hyperparameter(
        "averaging",
        "Members are scored and delivered as a moving average of their weights, over about this "
        "share of the steps so far. null is 0 at a constant rate and 0.1 under a schedule.",
        None,
        "real",
        0,
        1,
        words=(None,),
        need=_FIRST_ORDER,
    ),
)

_RESIZING = (
    _choice(
        "growth",
        "Start with one unit a layer and double them, up to units, while validation improves.",
        False,
        True,
        need=_HIDDEN_MLP_LAYER,
    ),
    _choice(
        "pruning",
        "After training, remove what matters least, retrain, and repeat. obd (Optimal Brain "
        "Damage) judges by curvature, ablation by the loss without it, and magnitude by its size.",
        *("none", "obd", "ablation", "magnitude"),
        need=_MLP,
    ),
    _choice(
        "prune",
        "What is removed. Removed units leave the exported model.",
        "weights",
        "units",
        need=_PRUNED & _HAS_LAYERS,
    ),
    Hyperparameter(
        "prune_tolerance",
        "Pruning ends, with the last good network, once the validation loss is worse than the "
        "unpruned one by more than this share of it.",
        0.05,
        "real",
        0,
        1e9,
        need=_PRUNED,
    ),
    _share(
        "prune_share",
        "Of what is left, the share removed each round: one at least. It is halved, twice at "
        "most, when a round passes the tolerance.",
        0.2,
        _PRUNED,
    ),
    _share("prune_limit", "The largest share to remove in all.", 1.0, _PRUNED),
    Hyperparameter(
        "prune_epochs",
        "The most epochs of retraining after each removal. null is a quarter of epochs.",
        None,
        "integer",
        0,
        1_000_000,
        words=(None,),
        need=_PRUNED,
    ),
)

IMAGE_SETTINGS = (
    Hyperparameter(
        "depth",
        "3 x 3 convolutions (the first is 5 x 5), each with batch normalisation. As many as it "
        "takes halve the image, down to 4 x 4.",
        3,
        "integer",
        1,
        32,
        need=_CNN,
    ),
    Hyperparameter(
        "channels",
        "Of the first convolution. They double at each of the next three halvings.",
        32,
        "integer",
        1,
        1024,
        need=_CNN,
    ),
    _share("flip", "The share of training images that are mirrored left to right.", 0.0, None),
    _share("rotate", "The most degrees by which a training image is turned.", 0.0, None, 180),
    _share(
        "crop",
        "A training image is seen through a window up to this share smaller or larger, and moved "
        "by up to half this share of its side.",
        0.0,
        None,
        0.9,
    ),
    _share("brightness", "The most that its brightness changes, as a share.", 0.0, None),
    _share(
        "recolor",
        "The same for its saturation, and half as much for each channel. In a grey image, for its "
        "contrast.",
        0.0,
        None,
    ),
)

_HAS_NGRAMS = Condition({"ngrams": lambda count: count != 0}, "ngrams is above 0")
TEXT_SETTINGS = (
    Hyperparameter(
        "ngrams",
        "The most words, pairs of words and runs of four characters that become inputs, over all "
        "columns of text.",
        8192,
        "integer",
        0,
        131_072,
    ),
    _share(
        "misspell",
        "The share of words in a training row that get a slip of the keyboard.",
        0.0,
        _HAS_NGRAMS,
    ),
    _share(
        "similar_words",
        "The share of words in a training row that give way to a similar word, where the table "
        "has one. It needs a pretrained model.",
        0.0,
        _HAS_NGRAMS,
    ),
)

GROUPS = {
    "Inputs and outputs": _INPUTS_AND_OUTPUTS,
    "The network": _NETWORK,
    "Training": _TRAINING,
    "Against overfitting": _RESTRAINT,
    "Growing and pruning": _RESIZING,
    "Images": IMAGE_SETTINGS,
    "Text": TEXT_SETTINGS,
}
SETTINGS = {setting.name: setting for group in GROUPS.values() for setting in group}
# A space has these only if it names them, as planning does for the data that they suit.
OPTIONAL = frozenset({"model", *(setting.name for setting in (*IMAGE_SETTINGS, *TEXT_SETTINGS))})
DEFAULTS = {name: setting.default for name, setting in SETTINGS.items() if name not in OPTIONAL}
