"""The rows of each fold model, and the scale of its outputs."""

from dataclasses import dataclass

import numpy as np

from ...config import MAX_SAMPLED_TRAINING_ROWS, MAX_STOPPING_ROWS
from ...data.types import Floats, Rows, Targets, sample_rows
from ...evaluation.magnitudes import safe_std
from ...evaluation.problem import Problem
from ...evaluation.refit import holdout_free_folds, refit_rows

# A class that a fold model never saw gets the probability of this many of its training rows.
ROWS_OF_UNSEEN_CLASS = 0.5


@dataclass(frozen=True, eq=False)
class FoldData:
    """Hashed by identity, so that it can key a cache. A prediction is `shift + scale * output`."""

    index: int
    train: Rows
    fitted: Rows  # on which its features and the scale of its outputs are fitted
    train_sample: Rows
    stopping: Rows
    predicts_holdout: bool
    scored: Rows  # every row that it has to predict, in ascending order
    shift: Floats
    scale: Floats

    def labels(self, targets: Targets) -> Floats:
        """Of its training rows, (rows, 1 or targets): class positions or standardised numbers."""
        values = targets.values[self.train]
        if targets.task == "regression":
            return (values - self.shift) / self.scale
        return values[:, None].astype(np.float64)

    def predictions(self, outputs: Floats, rows: Rows) -> Floats:
        """For some of the `scored` rows, from the outputs for all of them."""
        return self.shift + self.scale * outputs[self.scored.searchsorted(rows)]


def fold_data(problem: Problem, is_refit: bool) -> tuple[FoldData, ...]:
    """One for each fold. A refit by time has just one, since all would train on the same rows."""
    splits, count = problem.splits, len(problem.splits.folds)
    if is_refit and splits.by_time:
        train = refit_rows(splits)[-1]
        others = [rows for fold in splits.folds for rows in (fold.validation, fold.test)]
        # No later row is left, so it keeps the step that fits its training rows best.
        stopping = sample_rows(train, MAX_SAMPLED_TRAINING_ROWS, problem.seed)
        return (_fold(problem, 0, train, train, stopping, True, others),)
    if is_refit:
        trains, on_holdout = refit_rows(splits), holdout_free_folds(splits)
    else:
        trains = [fold.train for fold in splits.folds]
        on_holdout = range(count - 1 if splits.by_time else 0, count)
    return tuple(
        _fold(
            problem,
            index,
            train,
            fold.train,
            sample_rows(fold.validation, MAX_STOPPING_ROWS, problem.seed),
            index in on_holdout,
            [fold.validation, fold.test],
        )
        for index, (fold, train) in enumerate(zip(splits.folds, trains, strict=True))
    )


def _fold(
    problem: Problem,
    index: int,
    train: Rows,
    fitted: Rows,
    stopping: Rows,
    predicts_holdout: bool,
    others: list[Rows],
) -> FoldData:
    sample = sample_rows(train, MAX_SAMPLED_TRAINING_ROWS, problem.seed)
    is_scored = np.zeros(len(problem.inputs), bool)
    for rows in (sample, *others, *[problem.splits.holdout] * predicts_holdout):
        is_scored[rows] = True
    scored, scaling = np.flatnonzero(is_scored), _output_scaling(problem.targets, fitted)
    return FoldData(index, train, fitted, sample, stopping, predicts_holdout, scored, *scaling)


def _output_scaling(targets: Targets, rows: Rows) -> tuple[Floats, Floats]:
    values = targets.values[rows]
    if targets.task == "regression":
        std = safe_std(values)
        return values.mean(axis=0), np.where(std > 0, std, 1.0)
    is_unseen = np.bincount(values.astype(np.intp), minlength=targets.classes) == 0
    unseen = ROWS_OF_UNSEEN_CLASS * is_unseen
    shift = unseen / (len(rows) + unseen.sum())
    return shift, np.full(targets.classes, 1 - shift.sum())
