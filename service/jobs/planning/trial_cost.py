"""How large and how slow a job's networks can be."""

import itertools
import math
from typing import Any

from foldwise.search_spaces.auto import DatasetProfile
from foldwise.search_spaces.auto.cost_model import CnnSize, cnn_size
from foldwise.search_spaces.distributions import Choice, Distribution, Value
from foldwise.search_spaces.samplers.base import RandomSampler
from foldwise.search_spaces.space import Space
from foldwise.trainers.config import (
    MAX_INPUTS_PER_TABLE,
    MAX_NEWTON_WEIGHTS,
    MAX_SAMPLED_TRAINING_ROWS,
    MAX_WEIGHTS,
    TrainConfig,
)
from foldwise.trainers.evaluation.splits import Splits
from foldwise.trainers.learners.network_hyperparameters import BINNED_ENCODINGS, DEFAULTS
from foldwise.trainers.learners.registry import BUILT_IN_MODELS

from ...errors import Invalid
from ...resources.cluster import WORKER_BYTES, Cluster, ResourceSpec
from ...resources.memory import MIB
from ...schemas.requests import Resources

MAX_VALUES_PER_BATCH = 1_000_000_000
# Over all members, in values and in values times rows: a step cannot be interrupted.
MAX_HESSIAN_VALUES, MAX_HESSIAN_WORK = 100_000_000, 30_000_000_000
# L-BFGS keeps its history beside each weight, and so needs this many times the memory.
LBFGS_MEMORY = 10
# Measured peaks. A weight also has its gradient, two moments, its average and its best value, and
# a checkpoint copies them all on its way to the runner.
BYTES_PER_WEIGHT, BYTES_PER_ACTIVATION, BYTES_PER_PREDICTION = 100, 12, 30
BYTES_PER_INPUT, MAX_INPUT_CACHE_BYTES = 4, 256 * MIB
# One core of a recent server, roughly.
SECONDS_PER_STEP, OPERATIONS_PER_SECOND, SECONDS_PER_TRIAL = 2e-4, 8e10, 0.02
# An epoch's cost in gradients; Newton's is one for each weight.
GRADIENTS_PER_EPOCH = {"levenberg_marquardt": 30, "lbfgs": 4}
DEFAULT_PRUNING_ROUNDS, SECONDS_PER_ABLATED_VALUE = 8, 2e-9
SAMPLED_CONFIGS = 32
_WIDE_WORDS = {
    "number_encoding": BINNED_ENCODINGS,
    "category_encoding": ("embedding",),
    "target_encoding": ("bins",),
    "batch_size": ("full",),
}


def check_size(space: Space, profile: DatasetProfile, splits: Splits) -> None:
    folds, rows = len(splits.folds), len(splits.folds[-1].train)
    for optimizer in space.extremes("optimizer"):
        for config in _largest_configs(space, optimizer):
            models, weights = folds * (1 + config.restarts), _weights(config, profile)
            if optimizer == "newton":
                _check_newton(config, models, weights, rows)
            _check_memory(config, profile, models, rows)


def trial_resources(
    resources: Resources, space: Space, profile: DatasetProfile, splits: Splits, cluster: Cluster
) -> tuple[ResourceSpec, str]:
    """What to reserve for each trial, so that the largest fits, and how to need less memory."""
    parts = max(
        (
            _memory_parts(config, profile, splits)
            for optimizer in space.extremes("optimizer")
            for config in _largest_configs(space, optimizer)
        ),
        key=lambda parts: sum(parts.values()),
    )
    shape = cluster.trial_resources(
        resources.cpus, resources.gpus, WORKER_BYTES + sum(parts.values())
    )
    return shape, max(parts, key=parts.__getitem__)


def estimate_trial_seconds(space: Space, profile: DatasetProfile, splits: Splits) -> float:
    """The mean for a trial that nothing stops early."""
    folds, rows = len(splits.folds), len(splits.folds[-1].train)
    drawn = itertools.islice(iter(RandomSampler(space, 0).ask, None), SAMPLED_CONFIGS)
    seconds = []
    for config in map(_complete, drawn):
        weights, models = _weights(config, profile), folds * (1 + config.restarts)
        work = weights + _trunk(config, profile).multiplications
        steps = math.ceil(rows / (config.batch_rows or rows))
        arithmetic = 7 * models * rows * work / OPERATIONS_PER_SECOND
        gradients = (GRADIENTS_PER_EPOCH | {"newton": weights}).get(config.optimizer, 1)
        an_epoch = gradients * (steps * SECONDS_PER_STEP + arithmetic) + 2 * SECONDS_PER_STEP
        seconds.append(SECONDS_PER_TRIAL + _epochs(config) * an_epoch)
        if (config.pruning, config.prune) == ("ablation", "weights"):
            # Each row goes through the rest of the network once for each weight.
            values = models * min(rows, MAX_SAMPLED_TRAINING_ROWS) * _ablated(config, profile)
            seconds[-1] += DEFAULT_PRUNING_ROUNDS * values * SECONDS_PER_ABLATED_VALUE
    return sum(seconds) / len(seconds)


def _check_newton(config: TrainConfig, models: int, weights: int, rows: int) -> None:
    fix = "Use optimizer: levenberg_marquardt or lbfgs, which take any size, or lower"
    if weights > MAX_NEWTON_WEIGHTS:
        raise Invalid(
            f"space.optimizer=newton inverts the whole Hessian, so it takes at most "
            f"{MAX_NEWTON_WEIGHTS:,} weights, and {_shape(config)} makes {weights:,}. "
            f"{fix} units or layers."
        )
    most = math.isqrt(min(MAX_HESSIAN_VALUES, MAX_HESSIAN_WORK // rows) // models)
    if weights > most:
        raise Invalid(
            f"space.optimizer=newton works out {models:,} Hessian(s) on {rows:,} rows in each "
            f"step, so here it takes at most {most:,} weights, and {_shape(config)} makes "
            f"{weights:,}. {fix} units, restarts or validation.folds."
        )


def _check_memory(config: TrainConfig, profile: DatasetProfile, models: int, rows: int) -> None:
    weights = models * _weights(config, profile)
    most = MAX_WEIGHTS // (LBFGS_MEMORY if config.optimizer == "lbfgs" else 1)
    if weights > most:
        raise Invalid(
            f"{_shape(config)} makes {weights:,} weights over a trial's {models:,} network(s), "
            f"and the limit is {most:,}. Lower units, layers, restarts or validation.folds."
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
    """Bytes, by the advice that would lower them."""
    models, rows = len(splits.folds) * (1 + config.restarts), len(splits.folds[-1].train)
    weights = models * _weights(config, profile) * BYTES_PER_WEIGHT
    encoded = BYTES_PER_INPUT * models * rows * _widths(config, profile)[0]
    predictions = (profile.rows + models * len(splits.holdout)) * profile.outputs
    return {
        f"Most of it is for the weights of {_shape(config)}, so lower those, restarts or "
        "validation.folds": weights * (LBFGS_MEMORY // 4 if config.optimizer == "lbfgs" else 1),
        "Most of it is for one batch, so lower batch_size or units": BYTES_PER_ACTIVATION
        * _activations(config, profile, models, rows),
        "Most of it is for the table, so use fewer rows, columns or classes": (
            BYTES_PER_INPUT * profile.rows * profile.numbers
            + min(encoded, MAX_INPUT_CACHE_BYTES)
            + BYTES_PER_PREDICTION * predictions
        ),
    }


def _activations(config: TrainConfig, profile: DatasetProfile, models: int, rows: int) -> int:
    """In one batch."""
    per_row = models * sum(_widths(config, profile)) + _trunk(config, profile).activations
    return min(config.batch_rows or rows, rows) * per_row


def _largest_configs(space: Space, optimizer: Value) -> list[TrainConfig]:
    """With this optimiser: the largest of everything, and of each entry that has a condition."""

    def largest(pinned: dict[str, Value]) -> TrainConfig:
        return _complete(space.build(lambda name, each: pinned.get(name, _largest(name, each))))

    conditions = [entry.when for entry in space.entries.values() if entry.when]
    conditions += [{"model": (model,)} for model in space.extremes("model")]
    return [
        largest({name: values[-1] for name, values in when.items()} | {"optimizer": optimizer})
        for when in conditions
    ]


def _largest(name: str, distribution: Distribution) -> Value:
    if not isinstance(distribution, Choice):
        return distribution.high
    return max(
        distribution.options,
        key=lambda value: (
            value in _WIDE_WORDS.get(name, ()),
            value if isinstance(value, int | float) else 0,
        ),
    )


def _complete(config: dict[str, Any]) -> TrainConfig:
    """Of an own model nothing is known, so it counts as the least: a linear one."""
    is_own = config.get("model", "mlp") not in BUILT_IN_MODELS
    return TrainConfig.of(DEFAULTS | config | ({"layers": 0, "units": 1} if is_own else {}))


def _shape(config: TrainConfig) -> str:
    if config.model == "cnn":
        return f"space.channels={config.channels} with space.depth={config.depth}"
    units = f"space.units={config.units} with " if config.layers else ""
    return f"{units}space.layers={config.layers}"


def _epochs(config: TrainConfig) -> float:
    sizes = 1 + math.log2(config.units) * config.growth
    rounds = DEFAULT_PRUNING_ROUNDS * (config.pruning != "none")
    return config.epochs * sizes + config.retraining_epochs * rounds


def _widths(config: TrainConfig, profile: DatasetProfile) -> list[int]:
    """As if every number had values enough for all its bins."""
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
    return CnnSize(0, 0, 0, profile.pixels)
