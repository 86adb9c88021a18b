"""The size, memory and time of a job's trials, estimated before it runs."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from foldwise.search_spaces.auto import DatasetProfile
from foldwise.search_spaces.auto.cost_model import (
    SECONDS_PER_ABLATED_VALUE,
    SECONDS_PER_TRIAL,
    CnnSize,
    CostModel,
    cnn_size,
)
from foldwise.search_spaces.distributions import Choice, Config, Distribution, Value
from foldwise.search_spaces.families import plain_name
from foldwise.search_spaces.samplers.base import RandomSampler
from foldwise.search_spaces.space import Space
from foldwise.trainers.config import (
    MAX_CACHED_BYTES,
    MAX_INPUTS_PER_TABLE,
    MAX_NEWTON_WEIGHTS,
    MAX_SAMPLED_TRAINING_ROWS,
    MAX_WEIGHTS,
    TrainConfig,
)
from foldwise.trainers.evaluation.splits import Splits
from foldwise.trainers.learners.network_hyperparameters import BINNED_ENCODINGS
from foldwise.trainers.learners.registry import BUILT_IN_MODELS, is_network

from ...errors import Invalid
from ...resources.cluster import WORKER_BYTES, Cluster, ResourceSpec
from ...schemas.requests import Resources
from . import family_cost

MAX_VALUES_PER_BATCH = 1_000_000_000
# Over all fold models, in values and in values times rows: a step cannot be interrupted.
MAX_HESSIAN_VALUES, MAX_HESSIAN_WORK = 100_000_000, 30_000_000_000
# L-BFGS keeps its history beside each weight, and so needs this many times the memory.
LBFGS_MEMORY = 10
# Measured peaks. A weight also has its gradient, two moments, its average and its best value, and
# a checkpoint copies them all on its way to the runner.
BYTES_PER_WEIGHT, BYTES_PER_ACTIVATION, BYTES_PER_PREDICTION = 100, 12, 30
BYTES_PER_INPUT = 4
# A step's cost in gradients; Newton's is one for each weight.
GRADIENTS_PER_STEP = {"levenberg_marquardt": 30, "lbfgs": 4}
TYPICAL_PRUNING_ROUNDS = 8
SAMPLED_CONFIGS = 32
# The choices that make a network or its batch larger.
_WIDE_CHOICES = {
    "number_encoding": BINNED_ENCODINGS,
    "category_encoding": ("embedding",),
    "target_encoding": ("bins",),
    "batch_size": ("full",),
    "early_stopping_round": (None,),
}
# LightGBM then grows more trees, or more leaves.
_LARGER_WHEN_LOW = ("learning_rate", "min_data_in_leaf")


def check_size(space: Space, profile: DatasetProfile, splits: Splits) -> None:
    """Refuse a space whose largest network is over a limit."""
    for config in _largest_networks(space):
        models, rows = _models_and_rows(config, splits)
        if config.optimizer == "newton":
            _check_newton(config, models, _weights(config, profile), rows)
        _check_memory(config, profile, models, rows)


def trial_resources(
    resources: Resources, space: Space, profile: DatasetProfile, splits: Splits, cluster: Cluster
) -> tuple[ResourceSpec, str]:
    """Return what to reserve so that the largest trial fits, and advice on needing less memory."""
    by_config = [_memory_parts(config, profile, splits) for config in _largest_networks(space)]
    by_config += [
        family_cost.memory_parts(config, profile, splits)
        for config in _largest_configs(space)
        if not is_network(config.get("model"))
    ]
    parts = max(by_config, key=lambda parts: sum(parts.values()))
    memory, advice = WORKER_BYTES + sum(parts.values()), max(parts, key=parts.__getitem__)
    return cluster.trial_resources(resources.cpus, resources.gpus, memory), advice


def estimate_trial_seconds(space: Space, profile: DatasetProfile, splits: Splits) -> float:
    """Return the mean time of a trial that is not stopped early."""
    drawn = itertools.islice(iter(RandomSampler(space, 0).ask, None), SAMPLED_CONFIGS)
    return statistics.fmean(
        _seconds(_train_config(config), profile, splits)
        if is_network(config.get("model"))
        else family_cost.trial_seconds(config, profile, splits)
        for config in drawn
    )


def _seconds(config: TrainConfig, profile: DatasetProfile, splits: Splits) -> float:
    (models, rows), weights = _models_and_rows(config, splits), _weights(config, profile)
    batch = min(config.batch_rows or rows, rows)
    gradients = (GRADIENTS_PER_STEP | {"newton": weights}).get(config.optimizer, 1)
    # A forward pass costs about a third of a step.
    validation_steps = len(splits.folds[-1].validation) / batch / 3
    cost = CostModel(profile, models, rows, batch, validation_steps, gradients)
    if config.model == "cnn":
        epoch = cost.cnn_seconds(weights + _trunk(config, profile).multiplications)
    else:
        epoch = cost.mlp_seconds(weights) if config.model == "mlp" else cost.custom_seconds()
    seconds = SECONDS_PER_TRIAL + _epochs(config) * epoch
    if (config.pruning, config.prune) == ("ablation", "weights"):
        # Each row goes through the rest of the network once for each weight.
        values = models * min(rows, MAX_SAMPLED_TRAINING_ROWS) * _ablated(config, profile)
        seconds += TYPICAL_PRUNING_ROUNDS * values * SECONDS_PER_ABLATED_VALUE
    return seconds


def _models_and_rows(config: TrainConfig, splits: Splits) -> tuple[int, int]:
    return len(splits.folds) * (1 + config.restarts), len(splits.folds[-1].train)


def _check_newton(config: TrainConfig, models: int, weights: int, rows: int) -> None:
    fix = "Use optimizer: levenberg_marquardt or lbfgs, which take any size, or lower"
    if weights > MAX_NEWTON_WEIGHTS:
        raise Invalid(
            f"space.optimizer=newton inverts the whole Hessian, so it takes at most "
            f"{MAX_NEWTON_WEIGHTS:,} weights, and {_describe(config)} makes {weights:,}. "
            f"{fix} units or layers."
        )
    limit = math.isqrt(min(MAX_HESSIAN_VALUES, MAX_HESSIAN_WORK // rows) // models)
    if weights > limit:
        raise Invalid(
            f"space.optimizer=newton computes {models:,} Hessian(s) on {rows:,} rows in each "
            f"step, so here it takes at most {limit:,} weights, and {_describe(config)} makes "
            f"{weights:,}. {fix} units, restarts or validation.folds."
        )


def _check_memory(config: TrainConfig, profile: DatasetProfile, models: int, rows: int) -> None:
    weights = models * _weights(config, profile)
    limit = MAX_WEIGHTS // (LBFGS_MEMORY if config.optimizer == "lbfgs" else 1)
    if weights > limit:
        raise Invalid(
            f"{_describe(config)} makes {weights:,} weights over a trial's {models:,} network(s), "
            f"and the limit is {limit:,}. Lower units, layers, restarts or validation.folds."
        )
    if _activations(config, profile, models, rows) > MAX_VALUES_PER_BATCH:
        batch = min(config.batch_rows or rows, rows)
        cause, fix = f"space.batch_size of {batch:,} rows", "Lower batch_size"
        if config.batch_rows is None and config.batch_size != "full":
            cause = f"space.optimizer={config.optimizer} steps on all {batch:,} rows, and"
            fix = "Use adam or sgd, or lower restarts"
        raise Invalid(
            f"{cause} would hold more than {MAX_VALUES_PER_BATCH:,} activations at once. "
            f"{fix} or units."
        )


def _memory_parts(config: TrainConfig, profile: DatasetProfile, splits: Splits) -> dict[str, int]:
    """Return bytes of memory, keyed by the advice that would lower them."""
    models, rows = _models_and_rows(config, splits)
    weights = models * _weights(config, profile) * BYTES_PER_WEIGHT
    encoded = BYTES_PER_INPUT * models * rows * _widths(config, profile)[0]
    predictions = (profile.rows + models * len(splits.holdout)) * profile.outputs
    return {
        f"Most of it is for the weights of {_describe(config)}, so lower those, restarts or "
        "validation.folds": weights * (LBFGS_MEMORY // 4 if config.optimizer == "lbfgs" else 1),
        "Most of it is for one batch, so lower batch_size or units": BYTES_PER_ACTIVATION
        * _activations(config, profile, models, rows),
        family_cost.TABLE_ADVICE: (
            BYTES_PER_INPUT * profile.rows * (profile.numbers + profile.image_embedding)
            + min(encoded, MAX_CACHED_BYTES)
            + BYTES_PER_PREDICTION * predictions
        ),
    }


def _activations(config: TrainConfig, profile: DatasetProfile, models: int, rows: int) -> int:
    """Count the activations of one batch."""
    per_row = models * sum(_widths(config, profile)) + _trunk(config, profile).activations
    return min(config.batch_rows or rows, rows) * per_row


def _largest_networks(space: Space) -> list[TrainConfig]:
    configs = _largest_configs(space)
    return [_train_config(config) for config in configs if is_network(config.get("model"))]


def _largest_configs(space: Space) -> list[Config]:
    """Return the largest configuration for each optimizer, with each model and each `when`."""

    def largest(when: Mapping[str, Sequence[Value]], optimizer: Value) -> Config:
        pinned = {name: values[-1] for name, values in when.items()} | {"optimizer": optimizer}
        return space.build(lambda name, each: pinned.get(name, _largest(name, each)))

    conditions = [entry.when for entry in space.entries.values() if entry.when]
    conditions += [{"model": (model,)} for model in space.extremes("model")]
    return [largest(when, each) for each in space.extremes("optimizer") for when in conditions]


def _largest(name: str, distribution: Distribution) -> Value:
    name = plain_name(name)
    if not isinstance(distribution, Choice):
        return distribution.low if name in _LARGER_WHEN_LOW else distribution.high
    wide = [value for value in distribution.options if value in _WIDE_CHOICES.get(name, ())]
    end = min if name in _LARGER_WHEN_LOW else max
    return end(wide or distribution.options, key=lambda v: v if isinstance(v, int | float) else 0)


def _train_config(config: dict[str, Any]) -> TrainConfig:
    """A custom model's size is unknown, so it counts as the smallest: a linear model."""
    is_custom = config.get("model", "mlp") not in BUILT_IN_MODELS
    return TrainConfig.of(config | ({"layers": 0, "units": 1} if is_custom else {}))


def _describe(config: TrainConfig) -> str:
    if config.model == "cnn":
        return f"space.channels={config.channels} with space.depth={config.depth}"
    units = f"space.units={config.units} with " if config.layers else ""
    return f"{units}space.layers={config.layers}"


def _epochs(config: TrainConfig) -> float:
    sizes = 1 + math.log2(config.units) * config.growth
    rounds = TYPICAL_PRUNING_ROUNDS * (config.pruning != "none")
    return config.epochs * sizes + config.retraining_epochs * rounds


def _widths(config: TrainConfig, profile: DatasetProfile) -> list[int]:
    """Return the dense layers' widths, as if every numeric column filled all its bins."""
    is_binned = config.number_encoding in BINNED_ENCODINGS
    numbers = profile.numbers * (config.bins if is_binned else 1)
    inputs = min(numbers, profile.numbers + MAX_INPUTS_PER_TABLE) + profile.levels
    inputs += profile.embedded + min(config.ngrams, int(profile.rows * profile.characters))
    inputs += _trunk(config, profile).features
    embedded = [inputs] * (config.category_encoding == "embedding")
    outputs = profile.outputs * (config.target_bins if config.target_encoding == "bins" else 1)
    return [inputs, *embedded, *[config.units] * config.layers, outputs]


def _ablated(config: TrainConfig, profile: DatasetProfile) -> int:
    widths = _widths(config, profile)
    return sum(widths[i] * widths[i + 1] * sum(widths[i + 2 :], 1) for i in range(len(widths) - 1))


def _weights(config: TrainConfig, profile: DatasetProfile) -> int:
    dense = sum((a + 1) * b for a, b in itertools.pairwise(_widths(config, profile)))
    return dense + _trunk(config, profile).weights


def _trunk(config: TrainConfig, profile: DatasetProfile) -> CnnSize:
    if config.model == "cnn" and profile.image:
        return cnn_size(profile.image, config.depth, config.channels)
    pixels = 0 if profile.image_embedding and config.model == "mlp" else profile.pixels
    return CnnSize(0, 0, 0, pixels + profile.image_embedding)
