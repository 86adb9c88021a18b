"""How large and how slow a job's networks can be."""

import itertools
from typing import Any

from foldwise.search_spaces.auto import Situation
from foldwise.search_spaces.distributions import Choice
from foldwise.search_spaces.searchers import RandomSearcher
from foldwise.search_spaces.settings import DEFAULTS
from foldwise.search_spaces.space import Space
from foldwise.trainers.splits import Splits

from ..errors import Invalid

# Over all of a trial's members. Training holds about 20 bytes for each.
MOST_WEIGHTS = 200_000_000
MOST_VALUES_A_BATCH = 1_000_000_000
# One core of a recent server, roughly.
SECONDS_A_STEP, OPERATIONS_A_SECOND, SECONDS_A_TRIAL = 2e-4, 8e10, 0.02
SAMPLED_CONFIGS = 32


def check_size(space: Space, situation: Situation, splits: Splits) -> None:
    members, rows = len(splits.rotations), len(splits.rotations[-1].train)
    largest = {name: _largest(space, name, rows) for name in ("layers", "units", "batch_size")}
    weights = members * _weights(largest, situation)
    if weights > MOST_WEIGHTS:
        raise Invalid(
            f"space.units={largest['units']} with space.layers={largest['layers']} makes "
            f"{weights:,} weights over the {members} rotation(s), and the limit is "
            f"{MOST_WEIGHTS:,}. Lower units, layers or validation.folds."
        )
    batch = min(largest["batch_size"], rows)
    if members * batch * sum(_widths(largest, situation)) > MOST_VALUES_A_BATCH:
        raise Invalid(
            f"space.batch_size of {batch:,} rows would hold more than {MOST_VALUES_A_BATCH:,} "
            "activations at once. Lower batch_size or units."
        )


def guess_trial_seconds(space: Space, situation: Situation, splits: Splits) -> float:
    """The mean for a trial that nothing stops early."""
    members, rows = len(splits.rotations), len(splits.rotations[-1].train)
    drawn = itertools.islice(iter(RandomSearcher(space, 0).ask, None), SAMPLED_CONFIGS)
    seconds = []
    for config in drawn:
        full: dict[str, Any] = DEFAULTS | config
        steps = 1 if full["batch_size"] == "full" else -(-rows // full["batch_size"])
        arithmetic = 7 * members * rows * _weights(full, situation) / OPERATIONS_A_SECOND
        seconds.append(
            SECONDS_A_TRIAL + full["epochs"] * ((steps + 2) * SECONDS_A_STEP + arithmetic)
        )
    return sum(seconds) / len(seconds)


def _largest(space: Space, name: str, rows: int) -> int:
    distribution = space.entries[name].distribution
    if isinstance(distribution, Choice):
        return max(value if isinstance(value, int) else rows for value in distribution.options)
    return int(distribution.high)


def _widths(config: dict[str, Any], situation: Situation) -> list[int]:
    hidden = [config["units"]] * config["layers"]
    return [situation.numbers + situation.levels, *hidden, situation.outputs]


def _weights(config: dict[str, Any], situation: Situation) -> int:
    return sum((a + 1) * b for a, b in itertools.pairwise(_widths(config, situation)))
