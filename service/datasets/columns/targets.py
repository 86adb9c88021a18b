"""The column to predict: which task it sets, and its classes or numbers."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.trainers.data.cell_parsing import category_key
from foldwise.trainers.data.columns import Column, Label, Values
from foldwise.trainers.data.messages import listed, quoted
from foldwise.trainers.data.types import DataError, Targets, TaskType

from ...schemas.warnings import JobWarning
from ..readers import limits
from .categories import Categories, spells_codes
from .labels import read_classes
from .name_hints import AMOUNTS, CLASSES, mentions
from .number_codes import are_balanced

MAX_CLASS_CODES, MAX_BALANCED_CLASS_CODES = 20, 100
MIN_ROWS_PER_CLASS, MIN_ROWS_PER_BALANCED_CLASS = 3, 20
# A dip in a histogram is no accident if the peaks beside it pass it by this factor and these rows.
MIN_DIP_RATIO, MIN_DIP_ROWS = 4, 12
_POSITIVE = {"1", "yes", "y", "true", "t", "positive", "pos"}
_NEGATIVE = {"0", "no", "n", "false", "negative", "neg"}


def infer_task(
    column: Column, cells: pl.Series, has_images: bool
) -> tuple[TaskType, list[JobWarning]]:
    is_amount = mentions(column.name, AMOUNTS)
    numbers = column.values(cells) if column.kind == "number" else np.empty(0)
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    are_labels = not is_amount and _is_written_as_labels(column, cells, counts)
    if column.kind != "number" or len(values) == 2 or are_labels:
        return "binary" if len(read_classes(column, cells).values) == 2 else "multiclass", []
    if len(values) < 2 or counts.mean() < MIN_ROWS_PER_CLASS:
        return "regression", []
    are_whole = not (values % 1).any()
    is_named = mentions(column.name, CLASSES) and not is_amount
    if is_named and (are_whole or len(values) <= MAX_CLASS_CODES):
        return "multiclass", []
    if not are_whole:
        return "regression", []
    # Codes run up from 0 or 1 and are balanced, while counts and ratings thin out at the ends.
    is_run = values[0] in (-1, 0, 1) and values[-1] - values[0] == len(values) - 1
    is_balanced = len(values) <= 4 or are_balanced(counts)
    limit = limits.MAX_CLASSES if has_images else MAX_CLASS_CODES
    if is_run and is_balanced and counts.min() >= MIN_ROWS_PER_BALANCED_CLASS:
        limit = max(limit, MAX_BALANCED_CLASS_CODES)
    if len(values) > limit:
        return "regression", []
    is_jagged = len(values) <= MAX_CLASS_CODES and _has_dip(values, counts)
    are_classes = (is_jagged or (is_run and (is_balanced or has_images))) and not is_amount
    if are_classes and has_images and is_balanced:
        return "multiclass", []
    taken, other = ("classes", "regression") if are_classes else ("amounts", "multiclass")
    message = (
        f"The target {column.name!r} has {len(values)} different whole numbers, which were taken "
        f"for {taken}. Set `task` to {other} if they are not."
    )
    warning = JobWarning(code="task", column=column.name, message=message)
    return "multiclass" if are_classes else "regression", [warning]


def _is_written_as_labels(column: Column, cells: pl.Series, counts: NDArray[np.intp]) -> bool:
    """As 01 and 02 are, 250.1 beside 250.10, and a few values such as 10,000+."""
    if not column.is_verbatim or cells.dtype != pl.String or not len(counts):
        return False
    if counts.mean() < MIN_ROWS_PER_CLASS:
        return False
    is_text = bool(column.declared) or (column.notation not in ("", "boolean") and not column.unit)
    is_padded = cells.str.contains(r"^0\d").any() and not column.notation
    return is_padded or (is_text and len(counts) <= MAX_CLASS_CODES) or spells_codes(cells)


def _has_dip(values: Values, counts: NDArray[np.intp]) -> bool:
    """Whether common values have a rare or absent one between them, as 5 and 7 have without a 6.

    The histogram of an amount has one peak, apart from any at zero.
    """
    steps = np.diff(values)
    holes = np.flatnonzero(steps > steps.min()) + 1
    heights = np.insert(counts, holes, 0)[int(values[0] == 0 and 1 not in holes) :]
    left, right = np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1]
    return bool((np.minimum(left, right) >= MIN_DIP_RATIO * heights + MIN_DIP_ROWS).any())


def read_amounts(column: Column, cells: pl.Series) -> Values:
    values, unreadable = replace(column, kind="number").read(cells)
    if len(unreadable):
        row = int(unreadable[0])
        raise DataError(
            f"Regression needs numbers, but the target {column.name!r} has {quoted(cells[row])} "
            f"in row {row + 1}. Correct the cell, or make this column the only target and leave "
            "`task` out."
        )
    return values


def regression_targets(names: list[str], values: Values) -> Targets:
    for name, column in zip(names, values.T, strict=True):
        if column.min() == column.max():
            raise _nothing_to_learn(name, f"{column[0]:g}")
    return Targets("regression", values, 0)


def class_targets(
    name: str, task: TaskType, classes: Categories
) -> tuple[Targets, tuple[Label, ...]]:
    """`classes` has the kept rows only, among which some values may no longer occur."""
    present, codes, counts = np.unique(classes.codes, return_inverse=True, return_counts=True)
    labels = [classes.values[code] for code in present]
    if len(labels) == 1:
        raise _nothing_to_learn(name, labels[0])
    if len(labels) > limits.MAX_CLASSES:
        raise limits.TooLarge(
            f"The target {name!r} has {len(labels):,} classes; the limit is "
            f"{limits.MAX_CLASSES:,}. Merge rare classes, or set `task` to regression for numbers."
        )
    if len(labels) > max(10, len(codes) / 2):
        raise DataError(
            f"The target {name!r} has {len(labels):,} classes in {len(codes):,} rows "
            f"({listed(labels, 3)}), too many to learn. Choose another target, or set `task` to "
            "regression for numbers."
        )
    if task == "binary" and len(labels) > 2:
        raise DataError(
            f"task=binary needs two classes, but the target {name!r} has {len(labels)}: "
            f"{listed(labels)}. Set `task` to multiclass, or leave it out."
        )
    if task == "binary" and _first_is_positive(labels, counts.tolist()):
        labels, codes = labels[::-1], 1 - codes
    return Targets(task, codes.astype(np.int64), len(labels)), tuple(labels)


def _first_is_positive(labels: list[Label], counts: list[int]) -> bool:
    keys = map(category_key, labels)
    first, second = ((key in _POSITIVE) - (key in _NEGATIVE) for key in keys)
    return first > second if first != second else counts[0] < counts[1]


def _nothing_to_learn(name: str, value: Label) -> DataError:
    return DataError(
        f"The target {name!r} is {quoted(value)} in every row, so there is nothing to learn. "
        "Choose another target, or add rows with other values."
    )
