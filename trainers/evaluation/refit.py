"""Which rows a refit may use. A refit trains a chosen trial on rows that the search held out."""

import numpy as np

from ..data.types import Rows
from .splits import Splits


def needs_refit(splits: Splits) -> bool:
    """Return whether a refit is worth its time.

    Without a holdout the estimate cannot see the gain, which is small there since the folds are
    many. A split by time needs it regardless: no fold model has trained on the latest rows.
    """
    return splits.by_time or len(splits.holdout) > 0


def holdout_free_folds(splits: Splits) -> range:
    """Return the folds whose refit never trains on the holdout, and so can still be scored on it.

    That is every second fold, or all of them if the holdout is the latest rows or the user's own.
    """
    last = len(splits.folds) - 1
    return range(last, -1, -1 if splits.by_time or splits.is_holdout_reserved else -2)


def refit_rows(splits: Splits) -> list[Rows]:
    """Return the rows that each fold's model trains on in a refit."""
    allowed = np.ones((len(splits.folds), len(splits.groups)), dtype=bool)
    if not splits.by_time:
        for index, fold in enumerate(splits.folds):
            allowed[index, fold.validation] = False
    for index in holdout_free_folds(splits):
        allowed[index, splits.holdout] = False
    return [np.flatnonzero(each).astype(np.int32) for each in allowed]
