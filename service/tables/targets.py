"""The column to predict: which task it sets, and its classes or numbers."""

from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.service.notices import Notice
from foldwise.service.tables import limits
from foldwise.service.tables.categories import Categories, find_categories
from foldwise.service.tables.names import names_amount, names_class
from foldwise.trainers.cells import category_key
from foldwise.trainers.columns import Column, Values, listed, quoted
from foldwise.trainers.data import DataError, Targets, Task
from foldwise.trainers.schema import Label

_POSITIVE = {"1", "yes", "y", "true", "t", "positive", "pos"}
_NEGATIVE = {"0", "no", "n", "false", "negative", "neg"}
_MOST_CLASS_CODES = 20


def infer_task(column: Column, cells: pl.Series, has_images: bool) -> tuple[Task, list[Notice]]:
    if column.kind != "number":
        return "binary" if len(find_categories(column, cells).values) == 2 else "multiclass", []
    numbers = column.values(cells)
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) == 2:
        return "binary", []
    if len(values) < 2 or (values % 1).any() or counts.mean() < 3:
        return "regression", []
    if names_class(column.name) and not names_amount(column.name):
        return "multiclass", []
    if len(values) > (limits.MAX_CLASSES if has_images else _MOST_CLASS_CODES):
        return "regression", []
    # Codes run up from 0 or 1 and are of like frequency; counts and ratings thin out at the ends.
    are_codes = values[0] in (-1, 0, 1) and values[-1] - values[0] == len(values) - 1
    is_even = len(values) <= 4 or counts.min() >= counts.max() / 4
    are_classes = are_codes and (is_even or has_images) and not names_amount(column.name)
    if are_classes and has_images and is_even:
        return "multiclass", []
    taken, other = ("classes", "regression") if are_classes else ("amounts", "multiclass")
    message = (
        f"The target {column.name!r} has {len(values)} different whole numbers, which were taken "
        f"for {taken}. Set `task` to {other} if they are not."
    )
    notice = Notice(code="task", column=column.name, message=message)
    return "multiclass" if are_classes else "regression", [notice]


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


def read_classes(column: Column, cells: pl.Series) -> Categories:
    # Labels such as `36 months` are given back as they were written.
    return find_categories(replace(column, kind="category") if column.unit else column, cells)


def class_targets(name: str, task: Task, classes: Categories) -> tuple[Targets, tuple[Label, ...]]:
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
