"""The refit: a chosen trial's fold models train on rows that the search held out from them.

In a random or grouped split, each model continues from its weights. It still stops early on its
validation rows, and keeps its old weights unless new ones score better there. So its validation
predictions stay out of fold, but its test rows are now training rows.

In a split by time, each model starts from scratch on all rows, with encoders fitted on them, since
the latest rows hold the newest categories and ranges. No later row is left to score it on, so the
original trial's validation decides its number of epochs and its weight in the ensemble.
"""

import math
from dataclasses import replace

from ..config import TrainConfig
from ..data.npz import Arrays
from ..evaluation.splits import Splits

# This artifact marks fold models that have trained up to the latest row.
UP_TO_DATE = "best/is_up_to_date"


def refits_from_scratch(splits: Splits, config: TrainConfig) -> bool:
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


def refit_config(splits: Splits, config: TrainConfig, artifacts: Arrays) -> TrainConfig:
    epochs, progress = (float(artifacts[f"best/{name}"].mean()) for name in ("epoch", "progress"))
    # No early stopping: on raising the learning rate, scores get worse before they get better.
    config = replace(config, patience=None, restarts=0)
    if refits_from_scratch(splits, config):
        # Over a whole cosine schedule, the mean learning rate is half that of its early epochs.
        epochs *= 1 if config.schedule == "constant" else 2
        return replace(config, epochs=min(config.epochs, math.ceil(epochs)))
    # Models that peaked early get a short schedule at a low rate; those still learning, a full one.
    return replace(
        config,
        epochs=max(1, math.ceil(epochs * (0.4 + progress**2))),
        learning_rate=config.learning_rate * (0.3 + 0.7 * progress),
        schedule="cosine",
    )
