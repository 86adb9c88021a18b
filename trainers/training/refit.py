"""The last fit: a chosen trial's members train on the rows that they were denied.

In a random or grouped split, a member goes on from its weights. It still stops on its validation
rows, and keeps its old weights unless new ones score better there. So its validation predictions
stay out of fold, while its test predictions mean nothing.

In a split by time, every member starts afresh on all rows, with encodings fitted to them, since the
latest rows hold the newest categories and levels. No later row is left to score it on, so its
trial's validation settles how long it trains and what weight it gets.
"""

import math
from dataclasses import replace

import numpy as np

from ..config import TrainConfig
from ..data.npz import Arrays
from ..data.types import Rows
from ..evaluation.splits import Splits

# Among an outcome's networks, this marks members that have trained up to the latest row.
UP_TO_DATE = "best/is_up_to_date"


def wants_refit(splits: Splits) -> bool:
    """Whether it is worth its time.

    Without a holdout the estimate cannot see the gain, which is small there since the folds are
    many. A split by time needs it regardless: no rotation has trained on the latest rows.
    """
    return splits.by_time or len(splits.holdout) > 0


def starts_afresh(splits: Splits, config: TrainConfig) -> bool:
    """Growth and pruning need validation rows, so such networks keep their shape and weights."""
    return splits.by_time and not config.is_resized


def witnesses(splits: Splits) -> range:
    """The members that never get the holdout's rows, and so can still be scored on them."""
    last = len(splits.folds) - 1
    return range(last, -1, -1 if splits.by_time or splits.is_holdout_reserved else -2)


def delivered_members(splits: Splits, networks: Arrays) -> slice:
    """By time and without a last fit, only the last rotation: the others know less of the past."""
    return slice(-1, None) if splits.by_time and UP_TO_DATE not in networks else slice(None)


def refit_rows(splits: Splits) -> list[Rows]:
    """For each member, the rows that it trains on."""
    allowed = np.ones((len(splits.folds), len(splits.groups)), dtype=bool)
    if not splits.by_time:
        for model, fold in enumerate(splits.folds):
            allowed[model, fold.validation] = False
    for model in witnesses(splits):
        allowed[model, splits.holdout] = False
    return [np.flatnonzero(each).astype(np.int32) for each in allowed]


def refit_config(splits: Splits, config: TrainConfig, networks: Arrays) -> TrainConfig:
    epochs, progress = (float(networks[f"best/{name}"].mean()) for name in ("epoch", "progress"))
    # Scores get worse before they get better.
    config = replace(config, patience=None, restarts=0)
    if starts_afresh(splits, config):
        # A whole anneal has half the mean rate of its beginning.
        epochs *= 1 if config.schedule == "constant" else 2
        return replace(config, epochs=min(config.epochs, math.ceil(epochs)))
    # Members that peaked early get a short, gentle anneal; those still learning get a full one.
    return replace(
        config,
        epochs=max(1, math.ceil(epochs * (0.4 + progress**2))),
        learning_rate=config.learning_rate * (0.3 + 0.7 * progress),
        schedule="cosine",
    )
