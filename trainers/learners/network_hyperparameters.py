"""The hyperparameters of the neural networks. docs/hyperparameters.md is written from these."""

from ..hyperparameter import Condition, Hyperparameter, Value, when_one_of


def _fraction(
    name: str, meaning: str, default: float, condition: Condition | None, high: float = 1
) -> Hyperparameter:
    return Hyperparameter(name, meaning, default, "real", 0, high, condition=condition)


def _choice(
    name: str, meaning: str, *choices: Value, condition: Condition | None = None
) -> Hyperparameter:
    """The first choice is the default."""
    return Hyperparameter(name, meaning, choices[0], choices=choices, condition=condition)


BATCHED_OPTIMIZERS = ("adam", "adamw", "sgd")
SECOND_ORDER_OPTIMIZERS = ("newton", "levenberg_marquardt", "lbfgs")
BINNED_ENCODINGS = ("piecewise_linear", "bins_one_hot", "bins_thermometer")

NETWORK_MODELS = ("mlp", "cnn")

_MLP, _CNN = when_one_of("model", "mlp"), when_one_of("model", "cnn")
_BUILT_IN = when_one_of("model", *NETWORK_MODELS)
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
        "with a one-hot code of its bin, and bins_thermometer with a 1 for each bin edge below it.",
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
        condition=when_one_of("number_encoding", *BINNED_ENCODINGS),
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
        "One-hot, or a learned vector for each category. A missing or unseen one is all zeros. A "
        "column with an order always gets a 1 for each level up to its own.",
        "one_hot",
        "embedding",
        condition=_MLP,
    ),
    Hyperparameter(
        "embedding_size",
        "The length of each category's vector.",
        4,
        "integer",
        1,
        64,
        condition=when_one_of("category_encoding", "embedding"),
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
        "The number of quantile ranges for each target.",
        16,
        "integer",
        2,
        256,
        condition=when_one_of("target_encoding", "bins"),
    ),
)

_NETWORK = (
    _choice(
        "model",
        "A multilayer perceptron, a convolutional network for images, boosted trees, a linear "
        "model, or a custom model's name.",
        *NETWORK_MODELS,
    ),
    Hyperparameter(
        "layers",
        "Hidden layers, after any convolutions. 0 in an mlp is a linear model.",
        2,
        "integer",
        0,
        32,
        condition=_BUILT_IN,
    ),
    Hyperparameter(
        "units", "Units in each hidden layer.", 128, "integer", 1, 16_384, condition=_HIDDEN_LAYER
    ),
    _choice(
        "activation",
        "The hidden units' activation function.",
        *("relu", "sigmoid", "tanh", "silu", "gelu"),
        condition=_HIDDEN_LAYER,
    ),
    Hyperparameter(
        "input_gain_rate",
        "Gives each input a learned gain, which moves this many times faster than a weight. "
        "0 gives none.",
        0.0,
        "real",
        0,
        100,
        condition=_FIRST_ORDER & _MLP,
    ),
    _choice(
        "init",
        "The initial weights. fan_in is uniform within 1 / sqrt(inputs), as in torch; he is normal "
        "with variance 2 / inputs; xavier is uniform with variance 2 / (inputs + outputs).",
        *("fan_in", "he", "xavier", "normal", "uniform"),
        condition=_MLP,
    ),
    Hyperparameter(
        "init_scale",
        "The standard deviation of normal initial weights, or the bound of uniform ones.",
        0.1,
        "real",
        0,
        1000,
        excludes_low=True,
        condition=when_one_of("init", "normal", "uniform"),
        reason="Units that all start at 0 get the same gradient, and never come to differ.",
    ),
    Hyperparameter(
        "restarts",
        "Extra networks for each fold, from other initial weights. Validation picks one.",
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
        condition=_FIRST_ORDER,
    ),
    Hyperparameter(
        "layer_rate_ratio",
        "Each earlier layer's learning rate is the next one's times this.",
        1.0,
        "real",
        0,
        1000,
        excludes_low=True,
        condition=_FIRST_ORDER & _HIDDEN_MLP_LAYER,
    ),
    _choice(
        "schedule",
        "How the learning rate moves over the epochs, or over the time left if that ends sooner.",
        "constant",
        "cosine",
        condition=_FIRST_ORDER,
    ),
    _fraction(
        "momentum",
        "The fraction of the previous step that is added to each step.",
        0.0,
        when_one_of("optimizer", "sgd"),
    ),
    _fraction(
        "beta2",
        "The decay rate of Adam's running average of squared gradients.",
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
        condition=_DELTA_BAR_DELTA,
    ),
    _fraction(
        "dbd_gamma",
        "The fraction of a weight's rate lost when those signs differ.",
        0.2,
        _DELTA_BAR_DELTA,
    ),
    _fraction(
        "dbd_beta",
        "The decay rate of the gradients' running average.",
        0.7,
        _DELTA_BAR_DELTA,
        0.9999,
    ),
    Hyperparameter(
        "damping",
        "Added to the curvature's diagonal at first. It falls after a step that lowers the loss, "
        "and rises until one does.",
        0.1,
        "real",
        0,
        1e6,
        condition=when_one_of("optimizer", "newton", "levenberg_marquardt"),
    ),
    Hyperparameter(
        "batch_size",
        "Rows in each step. 1 is online learning, and full is full-batch gradient descent.",
        64,
        "integer",
        1,
        choices=("full",),
        condition=_BATCHED,
    ),
    _choice(
        "sampling",
        "The order of the training rows in an epoch.",
        *("shuffle", "in_order", "with_replacement"),
        condition=_BATCHED & _MINIBATCH,
    ),
    Hyperparameter(
        "epochs",
        "The most passes over the training rows. With growth, this is for each size.",
        100,
        "integer",
        1,
        1_000_000,
    ),
)

_REGULARIZATION = (
    Hyperparameter(
        "patience",
        "A fold model stops after this many epochs with no better validation score; null is never.",
        10,
        "integer",
        1,
        choices=(None,),
    ),
    Hyperparameter(
        "l2",
        "Adds l2/2 * sum(w^2) over the weights, not the biases, to the loss.",
        0.0,
        "real",
        0,
        1e6,
    ),
    _fraction(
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
        condition=when_one_of("optimizer", "adamw"),
    ),
    _fraction(
        "dropout",
        "The share of hidden units dropped for each training row.",
        0.0,
        _FIRST_ORDER & _HIDDEN_LAYER,
        high=0.95,
    ),
    Hyperparameter(
        "averaging",
        "Fold models are scored and delivered as a moving average of their weights, over about "
        "this share of the steps so far. null is 0 at a constant rate and 0.1 under a schedule.",
        None,
        "real",
        0,
        1,
        choices=(None,),
        condition=_FIRST_ORDER,
    ),
)

_RESIZING = (
    _choice(
        "growth",
        "Start with one unit a layer and double them, up to units, while validation improves.",
        False,
        True,
        condition=_HIDDEN_MLP_LAYER,
    ),
    _choice(
        "pruning",
        "After training, remove what matters least, retrain, and repeat. obd (Optimal Brain "
        "Damage) judges by curvature, ablation by the loss without it, and magnitude by its size.",
        *("none", "obd", "ablation", "magnitude"),
        condition=_MLP,
    ),
    _choice(
        "prune",
        "What is removed. Removed units leave the exported model.",
        "weights",
        "units",
        condition=_PRUNED & _HAS_LAYERS,
    ),
    Hyperparameter(
        "prune_tolerance",
        "Pruning ends, with the last good network, once the validation loss is worse than the "
        "unpruned one by more than this share of it.",
        0.05,
        "real",
        0,
        1e9,
        condition=_PRUNED,
    ),
    _fraction(
        "prune_share",
        "The share of what is left that each round removes. A round that exceeds the tolerance is "
        "tried again with half the share, up to two times.",
        0.2,
        _PRUNED,
    ),
    _fraction("prune_limit", "The largest share to remove in all.", 1.0, _PRUNED),
    Hyperparameter(
        "prune_epochs",
        "The most epochs of retraining after each removal. null is a quarter of epochs.",
        None,
        "integer",
        0,
        1_000_000,
        choices=(None,),
        condition=_PRUNED,
    ),
)

IMAGE_HYPERPARAMETERS = (
    Hyperparameter(
        "depth",
        "3 x 3 convolutions (the first is 5 x 5), each with batch normalisation. The image is "
        "halved between them, until it is about 4 x 4.",
        3,
        "integer",
        1,
        32,
        condition=_CNN,
    ),
    Hyperparameter(
        "channels",
        "The first convolution's output channels. They double at each of the next three halvings.",
        32,
        "integer",
        1,
        1024,
        condition=_CNN,
    ),
    _fraction("flip", "The share of training images that are mirrored left to right.", 0.0, None),
    _fraction("rotate", "The most degrees by which a training image is rotated.", 0.0, None, 180),
    _fraction(
        "crop",
        "A training image is cropped to a window up to this share smaller or larger, and moved "
        "by up to half this share of its side.",
        0.0,
        None,
        0.9,
    ),
    _fraction("brightness", "The most that its brightness changes, as a share.", 0.0, None),
    _fraction(
        "recolor",
        "The most that its saturation changes, and half of that for each channel. If grey, its "
        "contrast.",
        0.0,
        None,
    ),
)

_HAS_NGRAMS = Condition({"ngrams": lambda count: count != 0}, "ngrams is above 0")
TEXT_HYPERPARAMETERS = (
    Hyperparameter(
        "ngrams",
        "The most words, pairs of words and runs of four characters that become inputs, over all "
        "columns of text.",
        8192,
        "integer",
        0,
        131_072,
    ),
    _fraction(
        "misspell",
        "The share of words in a training row that get a typing error.",
        0.0,
        _HAS_NGRAMS,
    ),
    _fraction(
        "similar_words",
        "The share of words in a training row that are replaced by a similar word, where the table "
        "has one. It needs a pretrained model.",
        0.0,
        _HAS_NGRAMS,
    ),
)

GROUPS = {
    "Inputs and outputs": _INPUTS_AND_OUTPUTS,
    "The network": _NETWORK,
    "Training": _TRAINING,
    "Regularisation": _REGULARIZATION,
    "Growing and pruning": _RESIZING,
    "Images": IMAGE_HYPERPARAMETERS,
    "Text": TEXT_HYPERPARAMETERS,
}
HYPERPARAMETERS = {each.name: each for group in GROUPS.values() for each in group}
DEFAULTS = {name: each.default for name, each in HYPERPARAMETERS.items()}
