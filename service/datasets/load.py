"""A stored table and a job's fields, turned into the arrays that a search trains on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.trainers.data.column_names import match_names
from foldwise.trainers.data.columns import Column, Label, Values
from foldwise.trainers.data.messages import listed, quoted, suggestion
from foldwise.trainers.data.schema import Feature, Schema
from foldwise.trainers.data.types import DataError, Inputs, Targets, TaskType

from ..schemas.warnings import JobWarning
from .columns import targets as target_columns
from .columns.categories import find_categories
from .columns.features import ColumnOverride, as_codes, choose_feature
from .columns.labels import read_classes
from .ingest import TableInfo
from .readers.chunked import BATCH_CELLS, ChunkedTable
from .readers.raw_rows import Mask


@dataclass(frozen=True)
class Examples:
    schema: Schema
    inputs: Inputs
    targets: Targets
    source_rows: NDArray[np.intp]  # each example's place among the file's rows of data, from 0
    groups: NDArray[np.int64] | None
    times: Values | None
    warnings: list[JobWarning]
    is_test: Mask | None = None  # whether each example lay in the zip's test folder


class _ColumnReader:
    """A stored table's columns by name, read in batches so that memory stays bounded."""

    def __init__(self, parquet: Path, info: TableInfo) -> None:
        self.columns = {column.name: column for column in info.columns}
        self._positions = {name: at for at, name in enumerate(self.columns)}
        self._grid = ChunkedTable(parquet)
        self._step = max(1, BATCH_CELLS // info.rows)
        self._loaded: dict[int, pl.Series] = {}

    def find(self, field: str, name: str) -> Column:
        if found := match_names([name], self.columns):
            return self.columns[found[name]]
        hint = suggestion(name, self.columns)
        raise DataError(f"{field}={name!r} is not a column of the table. {hint}")

    def cells(self, column: Column) -> pl.Series:
        position = self._positions[column.name]
        if position not in self._loaded:
            start = position - position % self._step
            block = range(start, min(start + self._step, len(self.columns)))
            self._loaded = dict(zip(block, self._grid.columns(block), strict=True))
        return self._loaded[position]


def load_examples(
    parquet: Path,
    info: TableInfo,
    *,
    target: str | list[str],
    task: TaskType | None,
    overrides: Mapping[str, ColumnOverride],
    group: str | None,
    time: str | None,
    keeps_undated: bool = False,
) -> Examples:
    """The warnings are about this job's use of the table; the upload's own are in `info`."""
    table = _ColumnReader(parquet, info)
    overrides = {table.find("columns", name).name: each for name, each in overrides.items()}
    for name, override in overrides.items():
        if override.kind or override.order:  # which keeps what looked like outliers
            table.columns[name] = replace(table.columns[name], bounds=None)
    names = [target] if isinstance(target, str) else target
    outputs = [_as_target(table, table.find("target", name)) for name in names]
    group_column = None if group is None else table.find("validation.group", group)
    time_column = None if time is None else table.find("validation.time", time)
    _check_targets(outputs, task, overrides, group_column, time_column)

    warnings: list[JobWarning] = []
    keep, times = np.ones(info.rows, bool), None
    if time_column:
        times = _read_times(time_column, table.cells(time_column), overrides)
        if keeps_undated:  # as the earliest rows, which are trained on and never scored
            times = np.where(np.isnan(times), -np.inf, times)
        else:
            keep = _set_aside(keep, np.isnan(times), "time", time_column, warnings)
    targets, labels, keep = _read_targets(table, outputs, task, overrides, keep, warnings)
    rows = np.flatnonzero(keep)

    reserved = {column.name for column in (*outputs, group_column) if column}
    features = _choose_features(table, reserved, overrides, rows, targets, warnings)
    target_names = tuple(column.name for column in outputs)
    schema = Schema(targets.task, target_names, labels, features, len(info.columns))
    inputs = schema.encode((table.cells(each.column) for each in features), info.rows, embeds=False)

    groups = None
    if group_column:  # rows with no group may be of one entity, so they stay together
        codes = find_categories(group_column, table.cells(group_column)).codes
        groups = np.unique(codes[rows], return_inverse=True)[1]
    return Examples(
        schema=schema,
        inputs=inputs if keep.all() else inputs.take(rows),
        targets=targets,
        source_rows=rows,
        groups=groups,
        times=None if times is None else times[rows],
        warnings=warnings,
    )


def _as_target(table: _ColumnReader, column: Column) -> Column:
    """A few dates that recur, such as quarters, were stored as written in case they are labels."""
    if column.kind == "date" and not column.gaps and table.cells(column).dtype == pl.String:
        return replace(column, kind="category")
    return column


def _check_targets(
    outputs: list[Column],
    task: TaskType | None,
    overrides: Mapping[str, ColumnOverride],
    group: Column | None,
    time: Column | None,
) -> None:
    names = [column.name for column in outputs]
    if not names or len(set(names)) < len(names):
        raise DataError(f"target={names} must name at least one column, and each only once.")
    if len(names) > 1 and task not in (None, "regression"):
        raise DataError(f"task={task} takes one target, not {listed(names)}. Choose one.")
    for field, key in (("group", group), ("time", time)):
        if key and (key.kind == "image" or key.name in names):
            cause = "holds images" if key.kind == "image" else "is the target"
            raise DataError(f"validation.{field}={key.name!r} {cause}. Choose another column.")
    for column in outputs:
        if column.name in overrides and overrides[column.name].drop:
            raise DataError(f"columns.{column.name} drops the target. Remove that entry.")
        if column.kind == "image":
            raise DataError(f"The target {column.name!r} holds images. Choose their labels.")
        if column.kind == "date":
            raise DataError(
                f"The target {column.name!r} holds dates. Predict a number, such as the days "
                "until then, or a class."
            )


def _set_aside(
    keep: Mask, missing: Mask, role: str, column: Column, warnings: list[JobWarning]
) -> Mask:
    if not (keep & ~missing).any():
        raise DataError(f"The {role} {column.name!r} has no values. Choose another column.")
    if count := int((keep & missing).sum()):
        message = (
            f"{count:,} row(s) have no value for the {role} {column.name!r} and were set aside. "
            "If NA, null or ? is a real value there, upload the file with `keep_na`."
        )
        warnings.append(JobWarning(code=f"missing_{role}", column=column.name, message=message))
    return keep & ~missing


def _read_times(
    column: Column, cells: pl.Series, overrides: Mapping[str, ColumnOverride]
) -> Values:
    override = overrides.get(column.name)
    if override and override.order:
        feature, _ = choose_feature(column, cells, override)
        assert feature is not None
        ranks = feature.codes(cells)
        return np.where(ranks < 0, np.nan, ranks)
    times, unreadable = column.read(cells)
    if len(unreadable):
        raise DataError(
            f"validation.time={column.name!r} needs dates or numbers, but row {unreadable[0] + 1} "
            f"has {quoted(cells[int(unreadable[0])])}. Choose another column, or give this one an "
            "`order` under `columns`."
        )
    return times


def _read_targets(
    table: _ColumnReader,
    outputs: list[Column],
    task: TaskType | None,
    overrides: Mapping[str, ColumnOverride],
    keep: Mask,
    warnings: list[JobWarning],
) -> tuple[Targets, tuple[Label, ...], Mask]:
    first = outputs[0]
    override = overrides.get(first.name, ColumnOverride())
    is_category = override.kind == "category" or bool(override.order)
    if is_category and first.gaps:
        first = replace(first, kind="category")
    if task is None and (len(outputs) > 1 or override.kind == "number"):
        task = "regression"
    if task is None:
        as_read = replace(first, kind="category") if is_category else first
        has_images = any(column.frame for column in table.columns.values())
        task, guesses = target_columns.infer_task(as_read, table.cells(first), has_images)
        warnings += guesses

    if task == "regression":
        amounts = [target_columns.read_amounts(each, table.cells(each)) for each in outputs]
        for column, values in zip(outputs, amounts, strict=True):
            keep = _set_aside(keep, np.isnan(values), "target", column, warnings)
        names = [column.name for column in outputs]
        return target_columns.regression_targets(names, np.column_stack(amounts)[keep]), (), keep
    classes = read_classes(first, table.cells(first))
    keep = _set_aside(keep, classes.codes < 0, "target", first, warnings)
    kept = replace(classes, codes=classes.codes[keep])
    return *target_columns.class_targets(first.name, task, kept), keep


def _choose_features(
    table: _ColumnReader,
    reserved: set[str],
    overrides: Mapping[str, ColumnOverride],
    rows: NDArray[np.intp],
    targets: Targets,
    warnings: list[JobWarning],
) -> tuple[Feature, ...]:
    features, reasons = [], []
    for name, column in table.columns.items():
        override = overrides.get(name) or ColumnOverride()
        if name in reserved or override.drop:
            continue
        cells = table.cells(column)
        feature, found = choose_feature(column, cells, override)
        if feature and not (override.kind or override.order):
            feature, more = as_codes(feature, cells, rows, targets)
            found += more
        warnings += found
        if feature:
            features.append(feature)
        else:
            reasons.append(found[0].message)
    if not features:
        advice = " ".join(reasons[:3]) or "If the file has more, set the `delimiter` option."
        raise DataError(f"No column is left to learn from. Add or keep at least one. {advice}")
    if len(images := [each.column.name for each in features if each.column.frame]) > 1:
        raise DataError(
            f"A model reads one column of images, and the table has {listed(images)}. Set `drop` "
            "for the others under `columns`."
        )
    return tuple(features)
