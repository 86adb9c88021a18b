"""How large and how slow a job's networks can be."""

import itertools
import math
from typing import Any

from foldwise.search_spaces.auto import Situation
from foldwise.search_spaces.distributions import Choice, Distribution, Value
from foldwise.search_spaces.searchers import RandomSearcher
from foldwise.search_spaces.settings import BINNED_ENCODINGS, BUILT_IN_MODELS, DEFAULTS
from foldwise.search_spaces.sizing import CnnSize, cnn_size
from foldwise.search_spaces.space import Space
from foldwise.trainers.config import (
    MOST_INPUTS_A_TABLE,
    MOST_NEWTON_WEIGHTS,
    MOST_SAMPLED_TRAINING_ROWS,
    MOST_WEIGHTS,
    TrainConfig,
)
from foldwise.trainers.splits import Splits

from ..cluster import WORKER_BYTES, Cluster, Shape
from ..errors import Invalid
from ..memory import MIB
from ..spec import Resources

MOST_VALUES_A_BATCH = 1_000_000_000
# Over all members, in values and in values times rows: a step cannot be interrupted.
MOST_HESSIAN_VALUES, MOST_HESSIAN_WORK = 100_000_000, 30_000_000_000
# L-BFGS keeps its history beside each weight, and so needs this many times the memory.
LBFGS_MEMORY = 10
# Measured peaks. A weight also has its gradient, two moments, its average and its best value, and
# a checkpoint copies them all on its way to the runner.
BYTES_PER_WEIGHT, BYTES_PER_ACTIVATION, BYTES_PER_PREDICTION = 100, 12, 30
BYTES_PER_INPUT, MAX_INPUT_CACHE_BYTES = 4, 256 * MIB
# One core of a recent server, roughly.
SECONDS_A_STEP, OPERATIONS_A_SECOND, SECONDS_A_TRIAL = 2e-4, 8e10, 0.02
# An epoch's cost in gradients; Newton's is one for each weight.
GRADIENTS_AN_EPOCH = {"levenberg_marquardt": 30, "lbfgs": 4}
USUAL_PRUNING_ROUNDS, SECONDS_AN_ABLATED_VALUE = 8, 2e-9
SAMPLED_CONFIGS = 32
_WIDE_WORDS = {
    "number_encoding": BINNED_ENCODINGS,
    "category_encoding": ("embedding",),
    "target_encoding": ("bins",),
    "batch_size": ("full",),
}


def check_size(space: Space, situation: Situation, splits: Splits) -> None:
    rotations, rows = len(splits.rotations), len(splits.rotations[-1].train)
    for optimizer in space.extremes("optimizer"):
        for config in _largest_configs(space, optimizer):
            members, weights = rotations * (1 + config.restarts), _weights(config, situation)
            if optimizer == "newton":
                _check_newton(config, members, weights, rows)
            _check_memory(config, situation, members, rows)


def trial_shape(
    resources: Resources, space: Space, situation: Situation, splits: Splits, cluster: Cluster
) -> tuple[Shape, str]:
    """What to reserve for each trial, so that the largest fits, and how to need less memory."""
    parts = max(
        (
            _memory_parts(config, situation, splits)
            for optimizer in space.extremes("optimizer")
            for config in _largest_configs(space, optimizer)
        ),
        key=lambda parts: sum(parts.values()),
    )
    shape = cluster.shape(resources.cpus, resources.gpus, WORKER_BYTES + sum(parts.values()))
    return shape, max(parts, key=parts.__getitem__)


def guess_trial_seconds(space: Space, situation: Situation, splits: Splits) -> float:
    """The mean for a trial that nothing stops early."""
    rotations, rows = len(splits.rotations), len(splits.rotations[-1].train)
    drawn = itertools.islice(iter(RandomSearcher(space, 0).ask, None), SAMPLED_CONFIGS)
    seconds = []
    for config in map(_complete, drawn):
        weights, members = _weights(config, situation), rotations * (1 + config.restarts)
        work = weights + _trunk(config, situation).multiplications
        steps = math.ceil(rows / (config.batch_rows or rows))
        arithmetic = 7 * members * rows * work / OPERATIONS_A_SECOND
        gradients = (GRADIENTS_AN_EPOCH | {"newton": weights}).get(config.optimizer, 1)
        an_epoch = gradients * (steps * SECONDS_A_STEP + arithmetic) + 2 * SECONDS_A_STEP
        seconds.append(SECONDS_A_TRIAL + _epochs(config) * an_epoch)
        if (config.pruning, config.prune) == ("ablation", "weights"):
            # Each row goes through the rest of the network once for each weight.
            values = members * min(rows, MOST_SAMPLED_TRAINING_ROWS) * _ablated(config, situation)
            seconds[-1] += USUAL_PRUNING_ROUNDS * values * SECONDS_AN_ABLATED_VALUE
    return sum(seconds) / len(seconds)


def _check_newton(config: TrainConfig, members: int, weights: int, rows: int) -> None:
    fix = "Use optimizer: levenberg_marquardt or lbfgs, which take any size, or lower"
    if weights > MOST_NEWTON_WEIGHTS:
        raise Invalid(
            f"space.optimizer=newton inverts the whole Hessian, so it takes at most "
            f"{MOST_NEWTON_WEIGHTS:,} weights, and {_shape(config)} makes {weights:,}. "
            f"{fix} units or layers."
        )
    most = math.isqrt(min(MOST_HESSIAN_VALUES, MOST_HESSIAN_WORK // rows) // members)
    if weights > most:
        raise Invalid(
            f"space.optimizer=newton works out {members:,} Hessian(s) on {rows:,} rows in each "
            f"step, so here it takes at most {most:,} weights, and {_shape(config)} makes "
            f"{weights:,}. {fix} units, restarts or validation.folds."
        )


def _check_memory(config: TrainConfig, situation: Situation, members: int, rows: int) -> None:
    weights = members * _weights(config, situation)
    most = MOST_WEIGHTS // (LBFGS_MEMORY if config.optimizer == "lbfgs" else 1)
    if weights > most:
        raise Invalid(
            f"{_shape(config)} makes {weights:,} weights over a trial's {members:,} network(s), "
            f"and the limit is {most:,}. Lower units, layers, restarts or validation.folds."
        )
    if _activations(config, situation, members, rows) > MOST_VALUES_A_BATCH:
        batch = min(config.batch_rows or rows, rows)
        cause, fix = f"space.batch_size of {batch:,} rows", "Lower batch_size"
        if config.batch_rows is None and config.batch_size != "full":
            cause = f"space.optimizer={config.optimizer} steps on all {batch:,} rows, and"
            fix = "Use adam or sgd, or lower restarts"
        raise Invalid(
            f"{cause} would hold more than {MOST_VALUES_A_BATCH:,} activations at once. "
            f"{fix} or units."
        )


def _memory_parts(config: TrainConfig, situation: Situation, splits: Splits) -> dict[str, int]:
    """Bytes, by the advice that would lower them."""
    members, rows = len(splits.rotations) * (1 + config.restarts), len(splits.rotations[-1].train)
    weights = members * _weights(config, situation) * BYTES_PER_WEIGHT
    encoded = BYTES_PER_INPUT * members * rows * _widths(config, situation)[0]
    predictions = (situation.rows + members * len(splits.holdout)) * situation.outputs
    return {
        f"Most of it is for the weights of {_shape(config)}, so lower those, restarts or "
        "validation.folds": weights * (LBFGS_MEMORY // 4 if config.optimizer == "lbfgs" else 1),
        "Most of it is for one batch, so lower batch_size or units": BYTES_PER_ACTIVATION
        * _activations(config, situation, members, rows),
        "Most of it is for the table, so use fewer rows, columns or classes": (
            BYTES_PER_INPUT * situation.rows * situation.numbers
            + min(encoded, MAX_INPUT_CACHE_BYTES)
            + BYTES_PER_PREDICTION * predictions
        ),
    }


def _activations(config: TrainConfig, situation: Situation, members: int, rows: int) -> int:
    """In one batch."""
    per_row = members * sum(_widths(config, situation)) + _trunk(config, situation).activations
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
    rounds = USUAL_PRUNING_ROUNDS * (config.pruning != "none")
    return config.epochs * sizes + config.retraining_epochs * rounds


def _widths(config: TrainConfig, situation: Situation) -> list[int]:
    """As if every number had values enough for all its bins."""
    is_binned = config.number_encoding in BINNED_ENCODINGS
    numbers = situation.numbers * (config.bins if is_binned else 1)
    inputs = min(numbers, situation.numbers + MOST_INPUTS_A_TABLE) + situation.levels
    inputs += situation.embedded + min(config.ngrams, int(situation.rows * situation.characters))
    inputs += _trunk(config, situation).features
    embedded = [inputs] * (config.category_encoding == "embedding")
    outputs = situation.outputs * (config.target_bins if config.target_encoding == "bins" else 1)
    return [inputs, *embedded, *[config.units] * config.layers, outputs]


def _ablated(config: TrainConfig, situation: Situation) -> int:
    widths = _widths(config, situation)
    return sum(widths[i] * widths[i + 1] * sum(widths[i + 2 :], 1) for i in range(len(widths) - 1))


def _weights(config: TrainConfig, situation: Situation) -> int:
    dense = sum((a + 1) * b for a, b in itertools.pairwise(_widths(config, situation)))
    return dense + _trunk(config, situation).weights


def _trunk(config: TrainConfig, situation: Situation) -> CnnSize:
    if config.model == "cnn" and situation.image:
        return cnn_size(situation.image, config.depth, config.channels)
    return CnnSize(0, 0, 0, situation.pixels)
