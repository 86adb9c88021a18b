"""Reading a file of rows to predict, and formatting predictions as a table."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from foldwise.trainers.data.column_names import default_name, match_names
from foldwise.trainers.data.columns import Cells, Column
from foldwise.trainers.data.record_keys import merge_keys
from foldwise.trainers.data.schema import Schema
from foldwise.trainers.data.types import DataError, Inputs
from foldwise.trainers.inference.prediction import Prediction

from ..datasets.columns import locale as marks
from ..datasets.columns.locale import Conventions
from ..datasets.readers.chunked import BATCH_CELLS
from ..datasets.readers.formats import RawTable, open_table
from ..datasets.readers.options import ReadOptions

_BATCH_ROWS, _BATCH_IMAGES = 65_536, 1_024
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# Signs alone, or a sign before a number or a word in lower case, as in +/-, -5% and +ve.
_HARMLESS = re.compile(r"[-+=/]+|[+-](\d*\.?\d+([eE][+-]?\d+)?%?|[a-z]+)")


def read_inputs(
    source: Path, schema: Schema, options: ReadOptions
) -> Iterator[tuple[Inputs, list[str]]]:
    """Batches of inputs in the file's order, each with its file names if they are images.

    A file with a header and no rows gives no batch.
    """
    with open_table(source, options, schema.features) as table:
        if not table.layout.has_header:
            table = _name_by_position(table, schema)
        if not table.is_json:  # whose keys may differ from row to row
            schema.find_columns(table.layout.positions)
        schema = _with_file_formats(schema, Conventions(table, options))

        done, step = 0, min(_BATCH_ROWS, BATCH_CELLS // max(len(table.grid.schema), schema.outputs))
        step = min(step, _BATCH_IMAGES) if schema.image_name else step
        for start in range(0, table.grid.height, step):
            columns: Mapping[str, Cells] = table.rows(start, step)
            if table.is_json:
                columns = merge_keys(schema, columns, done)
            inputs = schema.inputs_from_columns(columns, done)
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


def _with_file_formats(schema: Schema, conventions: Conventions) -> Schema:
    """The schema, with the decimal marks and date orders that this file uses."""
    table, features = conventions.table, {each.column.name: each for each in schema.features}
    names, types = match_names(features, table.layout.positions), table.grid.schema.dtypes()
    places = {name: table.layout.positions[own] for name, own in names.items()}
    strings = [name for name, place in places.items() if types[place] == pl.String]
    numbers = [name for name in strings if features[name].column.kind == "number"]
    ambiguous = [name for name in strings if features[name].column.kind == "date"]
    has_commas = table.grid.columns([places[name] for name in numbers], _has_a_comma)
    for name, has_comma in zip(numbers, has_commas, strict=True):
        is_plain = features[name].column.decimal == "." and not conventions.options.decimal
        # Only these can be ambiguous; the other columns need not be read whole.
        if has_comma.item() or not is_plain or conventions.doubts_points:
            ambiguous.append(name)
    for name, cells in zip(ambiguous, table.columns([names[n] for n in ambiguous]), strict=True):
        column = features[name].column
        resolve = _resolve_date_order if column.kind == "date" else _resolve_decimal_mark
        features[name] = replace(features[name], column=resolve(column, cells, conventions))
    return replace(schema, features=tuple(features.values()))


def _has_a_comma(position: int) -> pl.Expr:
    return pl.nth(position).str.contains(",", literal=True).any()


def _resolve_decimal_mark(trained: Column, cells: pl.Series, conventions: Conventions) -> Column:
    """An ambiguous cell such as 1,234 is read as in training or refused, whatever else is sent."""
    table, doubt = conventions.table, next(marks.two_way_numbers(cells), None)
    if conventions.options.decimal:
        return replace(trained, decimal=conventions.options.decimal)
    if doubt is None or table.has_types:
        return trained
    if table.delimiter is None:  # in JSON or a workbook, a number has a point and text may not
        return trained if "," in doubt else replace(trained, decimal=".")
    column, guessed = conventions.settle(trained, cells)
    if column == trained or (guessed and (trained.decimal == "," or "," not in doubt)):
        return trained
    # Alone in a file with semicolons, 1,234 would be refused, so it has no other reading.
    if table.delimiter == ";" and column.decimal == "," and "," in doubt and not guessed:
        return column
    raise _ambiguity_error(trained, doubt, "decimal")


def _resolve_date_order(trained: Column, cells: pl.Series, conventions: Conventions) -> Column:
    """As for decimal marks, but if training showed no date order, the file's own is used."""
    is_free = trained.day_first is None or conventions.options.day_first is not None
    if not is_free and conventions.table.delimiter is None:  # as with rows sent in JSON
        return trained
    column, guessed = conventions.settle(trained, cells)
    if is_free and not guessed:
        return column
    doubt = next(marks.two_way_dates(cells), None)
    if not is_free and (guessed or doubt is None or column == trained):
        return trained
    raise _ambiguity_error(trained, doubt or guessed or "", "day_first")


def _ambiguity_error(column: Column, cell: str, option: str) -> DataError:
    return DataError(
        f"{marks.describe_doubt(column, cell)} Set the `{option}` option to settle it."
    )


def prediction_columns(prediction: Prediction, files: Sequence[str] = ()) -> list[pl.Series]:
    schema = prediction.schema
    if schema.task == "regression":
        numbers = prediction.predictions.T
        columns = [pl.Series(n, each) for n, each in zip(schema.targets, numbers, strict=True)]
    else:
        labels = pl.Series(schema.targets[0], schema.labels, strict=False)
        # Polars takes 128 bits for the largest, which other readers of Parquet do not know.
        labels = labels.cast(pl.UInt64) if labels.dtype == pl.Int128 else labels
        columns = [labels.gather(prediction.predictions)]
    if prediction.probabilities is not None:
        by_label = zip(schema.label_names, prediction.probabilities.T, strict=True)
        columns += [pl.Series(f"probability_{name}", each) for name, each in by_label]
    return columns + ([pl.Series("file", files)] if files else [])


def as_csv(prediction: Prediction, files: Sequence[str] = (), *, header: bool) -> bytes:
    columns, top = prediction_columns(prediction, list(map(escape_formula, files))), io.StringIO()
    if header:
        csv.writer(top, lineterminator="\n").writerow(escape_formula(each.name) for each in columns)
    if names := prediction.schema.label_names:
        columns[0] = pl.Series(list(map(escape_formula, names))).gather(prediction.predictions)
    cells = {str(position): each for position, each in enumerate(columns)}
    return (top.getvalue() + pl.DataFrame(cells).write_csv(include_header=False)).encode()


def escape_formula(text: str) -> str:
    """A spreadsheet would run a cell such as =1+1, unless an apostrophe comes first."""
    return "'" + text if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text
