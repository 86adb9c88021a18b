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
        conventions = Conventions.of(table, options)
        features = {each.column.name: each for each in schema.features}
        written = [
            name for name, each in features.items() if each.column.kind in ("number", "date")
        ]
        for name, cells in zip(written, table.columns([names[n] for n in written]), strict=True):
            features[name] = _as_written(features[name], cells, conventions)
        schema = replace(schema, features=tuple(features.values()))

        done, step = 0, min(_BATCH_ROWS, BATCH_CELLS // len(table.grid.schema))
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


def _as_written(feature: Feature, cells: pl.Series, conventions: Conventions) -> Feature:
    """The feature with this file's decimal mark and date order, which need not be training's."""
    trained = feature.column
    column, doubt = conventions.settle(trained, cells)
    if doubt is None:
        return replace(feature, column=column)
    if column == trained or (trained.kind == "date" and trained.day_first is not None):
        return feature
    option = "day_first" if trained.kind == "date" else "decimal"
    raise DataError(f"{describe_doubt(column, doubt)} Set the `{option}` option to settle it.")


def predictions_csv(
    schema: Schema,
    predictions: NDArray[Any],
    probabilities: NDArray[Any] | None,
    files: Sequence[str] = (),
    *,
    header: bool,
) -> bytes:
    """`predictions` are class positions (rows,) or numbers (rows, targets)."""
    names = list(schema.targets)
    if schema.task == "regression":
        columns = [pl.Series(each) for each in predictions.reshape(-1, len(names)).T]
    else:
        labels = pl.Series([_as_text(_spelt(label)) for label in schema.labels])
        columns = [labels.gather(predictions)]
    if probabilities is not None:
        names += [f"probability_{_spelt(label)}" for label in schema.labels]
        columns += [pl.Series(each) for each in probabilities.T]
    if files:
        names.append("file")
        columns.append(pl.Series([_as_text(name) for name in files]))
    top = io.StringIO()
    if header:
        csv.writer(top, lineterminator="\n").writerow(map(_as_text, names))
    frame = pl.DataFrame({str(position): each for position, each in enumerate(columns)})
    return (top.getvalue() + frame.write_csv(include_header=False)).encode()


def _spelt(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def _as_text(text: str) -> str:
    """A spreadsheet would run a cell such as =1+1, unless an apostrophe comes first."""
    return "'" + text if _FORMULA.match(text) else text
