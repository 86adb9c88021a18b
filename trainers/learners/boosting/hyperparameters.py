"""LightGBM's hyperparameters, by its own names. docs/hyperparameters.md is written from these."""

from dataclasses import replace

from ...hyperparameter import Hyperparameter, when_one_of
from ..network_hyperparameters import HYPERPARAMETERS as NETWORK

MODEL = "lightgbm"
MAX_COUNT = 1_000_000_000  # LightGBM's integers have 32 bits
# LightGBM keeps a histogram for each leaf, and recomputes those that do not fit in this.
HISTOGRAM_MEGABYTES = 32

# These go to LightGBM as they are, and have its defaults.
TREE_HYPERPARAMETERS = (
    Hyperparameter(
        "learning_rate", "Each tree's output is scaled by this.", 0.1, "real", 0, 10, True
    ),
    Hyperparameter("num_leaves", "The most leaves in a tree.", 31, "integer", 2, 131_072),
    Hyperparameter(
        "max_depth", "The most levels in a tree; -1 is no limit.", -1, "integer", -1, 1000
    ),
    Hyperparameter("min_data_in_leaf", "The fewest rows in a leaf.", 20, "integer", 1, MAX_COUNT),
    Hyperparameter(
        "min_sum_hessian_in_leaf",
        "The least sum of the loss's second derivatives in a leaf.",
        0.001,
        "real",
        excludes_low=True,
    ),
    Hyperparameter("min_gain_to_split", "The least gain for which a leaf is split.", 0.0, "real"),
    Hyperparameter(
        "feature_fraction", "The share of features that each tree may use.", 1.0, "real", 0, 1, True
    ),
    Hyperparameter(
        "bagging_fraction",
        "The share of rows that each tree trains on, drawn anew in every round.",
        1.0,
        "real",
        0,
        1,
        excludes_low=True,
    ),
    Hyperparameter("lambda_l1", "The L1 penalty on the leaves' values.", 0.0, "real"),
    Hyperparameter("lambda_l2", "The L2 penalty on the leaves' values.", 0.0, "real"),
    Hyperparameter(
        "extra_trees",
        "Try one random threshold for each feature, which gives a smoother model.",
        False,
        choices=(False, True),
    ),
    Hyperparameter("max_bin", "The most bins for each number.", 255, "integer", 2, 65_535),
    Hyperparameter(
        "max_cat_to_onehot",
        "A column with up to this many categories is split one against the rest, and any other "
        "into two sets.",
        4,
        "integer",
        1,
        MAX_COUNT,
    ),
    Hyperparameter(
        "min_data_per_group",
        "The fewest rows in a set of categories.",
        100,
        "integer",
        1,
        MAX_COUNT,
    ),
    Hyperparameter(
        "cat_smooth",
        "Shrinks the statistics by which categories are sorted, as if by this many rows. Rarer "
        "categories stay together.",
        10.0,
        "real",
    ),
)

_OTHERS = (
    Hyperparameter(
        "num_iterations",
        "The most boosting rounds. Each adds a tree, or one for each class or target.",
        1000,
        "integer",
        1,
        1_000_000,
    ),
    Hyperparameter(
        "early_stopping_round",
        "A fold model stops after this many rounds with no better validation score or loss; null "
        "is never.",
        50,
        "integer",
        1,
        choices=(None,),
    ),
    Hyperparameter(
        "objective",
        "For regression: the squared, absolute or Huber loss of the standardised target. null is "
        "regression_l1 if the metric is mae, and otherwise regression.",
        None,
        choices=(None, "regression", "regression_l1", "huber"),
    ),
    replace(NETWORK["ngrams"], default=2048),
)

HYPERPARAMETERS = tuple(
    replace(each, condition=when_one_of("model", MODEL))
    for each in (*_OTHERS[:2], *TREE_HYPERPARAMETERS, *_OTHERS[2:])
)
DEFAULTS = {each.name: each.default for each in HYPERPARAMETERS}
# What LightGBM's scikit-learn interface calls them.
ALIASES = {
    "n_estimators": "num_iterations",
    "min_child_samples": "min_data_in_leaf",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_split_gain": "min_gain_to_split",
    "colsample_bytree": "feature_fraction",
    "subsample": "bagging_fraction",
    "reg_alpha": "lambda_l1",
    "reg_lambda": "lambda_l2",
}
