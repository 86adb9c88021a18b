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

from ..config import TrainConfig
from ..data.npz import Arrays
from ..evaluation.splits import Splits

# Among an outcome's networks, this marks members that have trained up to the latest row.
UP_TO_DATE = "best/is_up_to_date"


def starts_afresh(splits: Splits, config: TrainConfig) -> bool:
    """Growth and pruning need validation rows, so such networks keep their shape and weights."""
    return splits.by_time and not config.is_resized


def final_artifacts(splits: Splits, artifacts: Arrays) -> Arrays:
    """Return the part of a trial's artifacts that goes into the final model.

    That is every fold model, except in a split by time with no refit. There only the last fold's
    is kept, since the others trained on less of the history.
    """
    if splits.by_time and UP_TO_DATE not in artifacts:
        return {name: array[-1:] for name, array in artifacts.items()}
    return artifacts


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
