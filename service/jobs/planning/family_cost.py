"""The memory and time of a trial of LightGBM or of the linear model, estimated before it runs."""

from collections.abc import Mapping
from typing import Any

from foldwise.search_spaces.auto import DatasetProfile
from foldwise.search_spaces.auto.boosting import round_seconds
from foldwise.search_spaces.auto.cost_model import SECONDS_PER_TRIAL
from foldwise.search_spaces.auto.linear import fit_seconds, linear_inputs
from foldwise.trainers.config import MAX_CACHED_BYTES, MAX_SAMPLED_TRAINING_ROWS
from foldwise.trainers.evaluation.splits import Splits
from foldwise.trainers.learners.boosting import hyperparameters as boosting
from foldwise.trainers.learners.linear import hyperparameters as linear

# Early stopping comes at about this sum of learning rates, or sooner. Memory allows for far more.
TYPICAL_TOTAL_RATE, MAX_TOTAL_RATE = 30, 300
# A leaf is held by the booster, and several times as text on its way to the runner.
BYTES_PER_LEAF, BYTES_PER_BIN, BYTES_PER_TRAINED_OUTPUT = 600, 16, 32
BYTES_PER_INPUT, BYTES_PER_CHARACTER, BYTES_PER_PREDICTION = 4, 12, 50
# L-BFGS-B keeps 25 numbers for each weight, of one fold model at a time, and twice that with L1.
BYTES_PER_SOLVED_WEIGHT, BYTES_PER_WEIGHT = 600, 50
TABLE_ADVICE = "Most of it is for the table, so use fewer rows, columns or classes"


def trial_seconds(config: Mapping[str, Any], profile: DatasetProfile, splits: Splits) -> float:
    rows = len(splits.folds[-1].train)
    if config["model"] == linear.MODEL:
        one_fold = fit_seconds(profile, rows, {**linear.DEFAULTS, **config})
    else:
        config = {**boosting.DEFAULTS, **config}
        one_fold = _rounds(config, TYPICAL_TOTAL_RATE) * round_seconds(profile, rows, config)
    return SECONDS_PER_TRIAL + len(splits.folds) * one_fold


def memory_parts(
    config: Mapping[str, Any], profile: DatasetProfile, splits: Splits
) -> dict[str, int]:
    """Return bytes of memory, keyed by the advice that would lower them."""
    last = splits.folds[-1]
    scored = len(last.validation) + len(last.test) + len(splits.holdout)
    scored += min(len(last.train), MAX_SAMPLED_TRAINING_ROWS)
    if config["model"] == linear.MODEL:
        parts = _linear_memory({**linear.DEFAULTS, **config}, profile, len(splits.folds))
    else:
        parts = _boosting_memory({**boosting.DEFAULTS, **config}, profile, len(splits.folds))
    parts[TABLE_ADVICE] += BYTES_PER_INPUT * profile.rows * profile.columns
    parts[TABLE_ADVICE] += BYTES_PER_PREDICTION * len(splits.folds) * scored * profile.outputs
    return {advice: int(size) for advice, size in parts.items()}


def _rounds(config: Mapping[str, Any], total_rate: float) -> float:
    patience = config["early_stopping_round"] or config["num_iterations"]
    return min(config["num_iterations"], total_rate / config["learning_rate"] + patience)


def _boosting_memory(
    config: Mapping[str, Any], profile: DatasetProfile, folds: int
) -> dict[str, float]:
    rows, outputs = profile.rows, profile.outputs
    boosters = folds * (outputs if profile.is_regression else 1)
    leaves = max(2, min(config["num_leaves"], rows // config["min_data_in_leaf"]))
    trees = folds * outputs * _rounds(config, MAX_TOTAL_RATE)
    bins = profile.columns * min(rows, config["max_bin"]) + 2 * profile.ngrams(config["ngrams"])
    histograms = min(leaves * bins * BYTES_PER_BIN, boosting.HISTOGRAM_MEGABYTES * 2**20)
    binned = profile.columns * (1 + (config["max_bin"] > 256)) + 4 * profile.characters
    # One fold's rows are copied twice on their way into bins.
    copied = 2 * (BYTES_PER_INPUT * profile.columns + BYTES_PER_CHARACTER * profile.characters)
    per_row = boosters * binned + copied + folds * outputs * BYTES_PER_TRAINED_OUTPUT
    return {
        "Most of it is for LightGBM's trees, so lower num_leaves, num_iterations or "
        "validation.folds": trees * leaves * BYTES_PER_LEAF + boosters * histograms,
        TABLE_ADVICE: rows * per_row,
    }


def _linear_memory(
    config: Mapping[str, Any], profile: DatasetProfile, folds: int
) -> dict[str, float]:
    dense, sparse = linear_inputs(profile, config)
    per_weight = BYTES_PER_SOLVED_WEIGHT + folds * BYTES_PER_WEIGHT
    per_row = BYTES_PER_INPUT * dense + BYTES_PER_CHARACTER * (
        profile.characters + profile.categories
    )
    encoded = profile.rows * per_row
    return {
        "Most of it is for the linear model's weights, so lower ngrams, bins or validation.folds": (
            dense + sparse
        )
        * profile.outputs
        * per_weight,
        # A fold is encoded while the cache still holds the previous one.
        TABLE_ADVICE: max(2 * encoded, min(folds * encoded, MAX_CACHED_BYTES))
        + profile.rows * profile.outputs * BYTES_PER_TRAINED_OUTPUT,
    }
