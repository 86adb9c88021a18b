"""Files to predict for, and predictions as a file."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from numpy.typing import NDArray

from foldwise.service.tables.conventions import Conventions, describe_doubt
from foldwise.service.tables.formats import RawTable, open_table
from foldwise.service.tables.grid import BATCH_CELLS
from foldwise.service.tables.layout import default_name
from foldwise.service.tables.options import ReadOptions
from foldwise.trainers.data import DataError, Inputs
from foldwise.trainers.schema import Feature, Label, Schema

_BATCH_ROWS, _BATCH_IMAGES = 65_536, 1_024
_FORMULA = re.compile(r"\s*(?![+-]?\d*\.?\d*$)[=+\-@]|[\t\r]")


def read_inputs(
    source: Path, schema: Schema, options: ReadOptions
) -> Iterator[tuple[Inputs, list[str]]]:
    """A row for each row of data, in order, with their names if they are image files.

    A file with a header and no rows gives no batch.
    """
    with open_table(source, options, [column.name for column in schema.columns]) as table:
        if not table.layout.has_header:
            table = _name_by_position(table, schema)
        names = schema.find_columns(table.layout.positions)
        schema = _as_written(schema, table, names, Conventions.of(table, options))

        done, step = 0, min(_BATCH_ROWS, BATCH_CELLS // max(len(table.grid.schema), schema.outputs))
        step = min(step, _BATCH_IMAGES) if schema.image_name else step
        for start in range(0, table.grid.height, step):
            inputs = schema.inputs_from_columns(table.rows(start, step), done)
            if len(inputs):
                yield inputs, table.files[done : done + len(inputs)]
            done += len(inputs)


def _name_by_position(table: RawTable, schema: Schema) -> RawTable:
    """Without a header, the columns must lie as in the training file, with or without targets."""
    names = [default_name(position) for position in range(schema.table_width)]
    places = list(table.layout.positions.values())
    if len(places) < len(names):
        names = [name for name in names if name not in schema.targets]
    if len(places) != len(names):
        raise DataError(
            f"The file has no header and {len(places)} columns, but the training file had "
            f"{schema.table_width}. Give the same columns, with or without the target, or add a "
            "header."
        )
    positions = dict(zip(names, places, strict=True))
    return replace(table, layout=replace(table.layout, positions=positions))


def _as_written(
    schema: Schema, table: RawTable, names: dict[str, str], conventions: Conventions
) -> Schema:
    """With this file's decimal marks and date orders, which need not be training's."""
    features = {each.column.name: each for each in schema.features}
    places = {name: table.layout.positions[names[name]] for name in features}
    types = table.grid.schema.dtypes()
    spelt = [name for name in features if types[places[name]] == pl.String]
    numbers = [name for name in spelt if features[name].column.kind == "number"]
    unsettled = [name for name in spelt if features[name].column.kind == "date"]
    has_commas = table.grid.columns([places[name] for name in numbers], _has_a_comma)
    # A data frame says nothing of its marks, so training's hold unless its cells prove otherwise.
    own = {
        name: replace(conventions, decimal=features[name].column.decimal)
        if table.has_types
        else conventions
        for name in spelt
    }
    for name, has_comma in zip(numbers, has_commas, strict=True):
        if has_comma.item() or own[name].doubts_points:
            unsettled.append(name)
        else:  # so the column need not be read whole
            features[name] = _settled(features[name], pl.Series(dtype=pl.String), own[name])
    for name, cells in zip(unsettled, table.columns([names[n] for n in unsettled]), strict=True):
        features[name] = _settled(features[name], cells, own[name])
    return replace(schema, features=tuple(features.values()))


def _has_a_comma(position: int) -> pl.Expr:
    return pl.nth(position).str.contains(",", literal=True).any()


def _settled(feature: Feature, cells: pl.Series, conventions: Conventions) -> Feature:
    trained = feature.column
    column, doubt = conventions.settle(trained, cells)
    if doubt is None:
        return replace(feature, column=column)
    if column == trained or (trained.kind == "date" and trained.day_first is not None):
        return feature
    option = "day_first" if trained.kind == "date" else "decimal"
    raise DataError(f"{describe_doubt(column, doubt)} Set the `{option}` option to settle it.")


def prediction_columns(
    schema: Schema,
    predictions: NDArray[Any],
    probabilities: NDArray[Any] | None,
    files: Sequence[str] = (),
) -> list[pl.Series]:
    """`predictions` are class positions (rows,) or numbers (rows, targets)."""
    if schema.task == "regression":
        amounts = predictions.reshape(-1, len(schema.targets)).T
        columns = [pl.Series(n, each) for n, each in zip(schema.targets, amounts, strict=True)]
    else:
        columns = [pl.Series(schema.targets[0], schema.labels, strict=False).gather(predictions)]
    if probabilities is not None:
        by_label = zip(schema.labels, probabilities.T, strict=True)
        columns += [pl.Series(f"probability_{_spelt(label)}", each) for label, each in by_label]
    return columns + ([pl.Series("file", files)] if files else [])


def as_csv(columns: list[pl.Series], schema: Schema, *, header: bool) -> bytes:
    top = io.StringIO()
    if header:
        csv.writer(top, lineterminator="\n").writerow(_as_text(each.name) for each in columns)
    cells = {str(position): each for position, each in enumerate(columns)}
    if schema.labels:
        labels = pl.Series(schema.labels, strict=False)
        spelt = [_as_text(_spelt(label)) for label in schema.labels]
        cells["0"] = columns[0].alias("").replace_strict(labels, spelt, return_dtype=pl.String)
    if len(columns) > 1 and columns[-1].dtype == pl.String:
        cells[str(len(columns) - 1)] = pl.Series([_as_text(name) for name in columns[-1]])
    return (top.getvalue() + pl.DataFrame(cells).write_csv(include_header=False)).encode()


def _spelt(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def _as_text(text: str) -> str:
    """A spreadsheet would run a cell such as =1+1, unless an apostrophe comes first."""
    return "'" + text if _FORMULA.match(text) else text
