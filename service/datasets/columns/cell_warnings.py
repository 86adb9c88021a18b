"""An upload's warnings about cells that were ambiguous or could not be used."""

import numpy as np
import polars as pl

from foldwise.trainers.data.columns import Column, Values
from foldwise.trainers.data.messages import listed, quoted
from foldwise.trainers.data.types import Rows

from ...schemas.warnings import JobWarning
from .locale import describe_doubt

MAX_ROWS_NAMED = 5


def guess_warning(column: Column, cell: str) -> JobWarning:
    if column.kind == "date":
        guess = f"the {'day' if column.day_first else 'month'} first. Set `day_first`"
    else:
        guess = f"{column.decimal!r} as the decimal mark. Set `decimal`"
    message = f"{describe_doubt(column, cell)} It was read with {guess} if that is wrong."
    return JobWarning(code="ambiguous", column=column.name, message=message)


def gaps_warning(column: Column, rows: Rows) -> JobWarning:
    message = (
        f"{len(rows):,} cell(s) of column {column.name!r} are not {column.kind}s"
        f"{' in ' * bool(column.unit)}{column.unit} and count as missing: "
        f"{listed(column.gaps, 3)}, first in row {rows[0] + 1}. Correct them, or set the column's "
        "kind to category."
    )
    return JobWarning(code="unreadable", column=column.name, message=message)


def mixed_warning(column: Column, rows: Rows, gaps: pl.Series) -> JobWarning:
    message = (
        f"Column {column.name!r} was not read as {column.kind}s, since {len(rows):,} of its cells "
        f"are something else, such as {quoted(gaps[0])} in row {rows[0] + 1}. If it holds "
        f"{column.kind}s, correct or blank those cells."
    )
    return JobWarning(code="unreadable", column=column.name, message=message)


def outlier_warning(column: Column, values: Values) -> JobWarning:
    assert column.bounds
    rows = np.flatnonzero((values < column.bounds[0]) | (values > column.bounds[1]))
    first = values[rows[0]]
    value = (
        np.datetime64(int(first), "s").astype("M8[D]") if column.kind == "date" else f"{first:.15g}"
    )
    others = "".join(f", row {row + 1}" for row in rows[1:MAX_ROWS_NAMED])
    message = (
        f"{len(rows):,} cell(s) of column {column.name!r} lie far beyond all the others and count "
        f"as missing: {value} in row {rows[0] + 1}{others}. Correct them, or set the column's kind "
        f"to {column.kind} to keep them."
    )
    return JobWarning(code="outlier", column=column.name, message=message)
