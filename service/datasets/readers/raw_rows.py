"""Looking at a grid's rows of text before it is known which of them are the table."""

import math
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.trainers.data.cell_parsing import PADDING, date_readings, parse_number, unit_of
from foldwise.trainers.data.messages import quoted

from .chunked import ChunkedTable

Row = list[str]
Mask = NDArray[np.bool_]

MAX_ROWS_SHOWN = 5


def trimmed(position: int) -> pl.Expr:
    return pl.nth(position).fill_null("").str.strip_chars(PADDING)


def is_filled(position: int) -> pl.Expr:
    return trimmed(position) != ""


def tidy_row(cells: tuple[str | None, ...]) -> Row:
    return [(cell or "").strip(PADDING) for cell in cells]


def rows_at(grid: ChunkedTable, rows: NDArray[np.intp]) -> list[Row]:
    # Read in runs, as any number of empty rows may lie between two filled ones.
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return [tidy_row(row) for run in runs for row in grid.rows(int(run[0]), len(run)).rows()]


@lru_cache(maxsize=4096)
def is_value(cell: str) -> bool | None:
    """True for a number or date, False for a word, None for a blank."""
    number = parse_number(cell, unit=unit_of(cell) if " " in cell else "")
    if number is not None and math.isnan(number):
        return None
    return number is not None or bool(date_readings(cell))


def holds_values(cells: Row) -> bool:
    kinds = list(map(is_value, cells))
    return kinds.count(True) > 2 * kinds.count(False)


def quoted_rows(rows: list[Row]) -> str:
    return ", ".join(quoted(" ".join(filter(None, row))) for row in rows[:MAX_ROWS_SHOWN])
