"""Hyperparameters that exercise each technique, with a task that suits it."""

_SMALL = {"layers": 1, "units": 4, "activation": "tanh"}
_RETRAINED = {"prune_epochs": 2, "prune_share": 0.4, "prune_tolerance": 0.3}

TECHNIQUES = {
    "plain": ("binary", {}),
    "recipe": (
        "multiclass",
        {"dropout": 0.1, "schedule": "cosine", "input_gain_rate": 3.0, "weight_decay": 0.003},
    ),
    "backprop": (
        "multiclass",
        _SMALL
        | {"loss": "squared_error", "optimizer": "sgd", "momentum": 0.9, "learning_rate": 0.3},
    ),
    "in order": ("binary", {"sampling": "in_order", "optimizer": "adamw", "init": "he"}),
    "with replacement": ("binary", {"sampling": "with_replacement", "layer_rate_ratio": 2.0}),
    "restarts": ("regression", {"restarts": 2, "init": "xavier"}),
    "delta-bar-delta": (
        "binary",
        {"optimizer": "delta_bar_delta", "learning_rate": 0.5, "layers": 1},
    ),
    "newton": ("binary", _SMALL | {"optimizer": "newton", "units": 2, "l2": 0.01}),
    "levenberg-marquardt": ("regression", _SMALL | {"optimizer": "levenberg_marquardt"}),
    "large levenberg-marquardt": ("multiclass", {"optimizer": "levenberg_marquardt", "units": 16}),
    "lbfgs": ("multiclass", _SMALL | {"optimizer": "lbfgs", "restarts": 1, "l2": 0.01}),
    "obd": ("multiclass", _RETRAINED | {"pruning": "obd", "input_gain_rate": 1.0}),
    "obd on units": ("regression", _RETRAINED | {"pruning": "obd", "prune": "units"}),
    "ablation": ("binary", _RETRAINED | {"pruning": "ablation", "layers": 1, "restarts": 1}),
    "pruned second order": (
        "binary",
        _SMALL | _RETRAINED | {"pruning": "magnitude", "optimizer": "lbfgs"},
    ),
    "growth": ("regression", {"growth": True, "activation": "tanh", "dropout": 0.05}),
    "growth, then pruning": ("binary", _SMALL | _RETRAINED | {"growth": True, "pruning": "obd"}),
    "embedding": ("binary", {"category_encoding": "embedding", "embedding_size": 2}),
    "pruned embedding": (
        "regression",
        _RETRAINED | {"category_encoding": "embedding", "pruning": "ablation", "prune": "units"},
    ),
    "one-hot bins": ("binary", {"number_encoding": "bins_one_hot", "bins": 5}),
    "thermometer bins": ("multiclass", {"number_encoding": "bins_thermometer", "bins": 5}),
    "target ranges": ("regression", {"target_encoding": "bins", "target_bins": 6}),
    "raw target": ("regression", {"target_encoding": "none", "learning_rate": 0.1}),
}
