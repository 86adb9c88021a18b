"""The last fit: a chosen trial's members go on from their weights, with the rows they were denied.

A member still stops on its validation rows, and keeps its old weights unless new ones score better
there. So its validation predictions stay out of fold, while its test predictions mean nothing.
"""

import math
from dataclasses import replace

import numpy as np

from .arrays import Arrays
from .config import TrainConfig
from .data import Rows
from .splits import Splits


def wants_last_fit(splits: Splits) -> bool:
    """Whether it is worth its time.

    Without a holdout the estimate cannot see the gain, which is small there since the folds are
    many. A split by time needs it regardless: no rotation has trained on the latest rows.
    """
    return splits.by_time or len(splits.holdout) > 0


def witnesses(splits: Splits) -> range:
    """The members that never get the holdout's rows, and so can still be scored on them."""
    last = len(splits.rotations) - 1
    # In a split by time, the last member alone is delivered.
    return range(last, last + 1) if splits.by_time else range(last, -1, -2)


def last_fit_rows(splits: Splits) -> list[Rows]:
    """For each member, the rows that it trains on."""
    allowed = np.ones((len(splits.rotations), len(splits.units)), dtype=bool)
    for member, rotation in enumerate(splits.rotations):
        allowed[member, rotation.validation] = False
    for member in witnesses(splits):
        allowed[member, splits.holdout] = False
    return [np.flatnonzero(each).astype(np.int32) for each in allowed]


def last_fit_config(config: TrainConfig, networks: Arrays) -> TrainConfig:
    """Members that peaked early get a short, gentle anneal; those still learning get a full one."""
    epochs, progress = (float(networks[f"best/{name}"].mean()) for name in ("epoch", "progress"))
    return replace(
        config,
        epochs=max(1, math.ceil(epochs * (0.4 + progress**2))),
        learning_rate=config.learning_rate * (0.3 + 0.7 * progress),
        schedule="cosine",
        # Scores get worse before they get better.
        patience=None,
        restarts=0,
    )
