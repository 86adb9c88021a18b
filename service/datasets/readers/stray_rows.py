"""Rows inside a table that are not data: titles, and rows whose cells are shifted to the left."""

import math
import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.trainers.data.cell_parsing import parse_number
from foldwise.trainers.data.types import DataError

from ...schemas.warnings import JobWarning
from .chunked import ChunkedTable
from .raw_rows import (
    MAX_ROWS_SHOWN,
    Mask,
    Row,
    holds_values,
    is_filled,
    is_value,
    quoted_rows,
    tidy_row,
)

MAX_EXAMINED_CELLS = 50_000
# With more short rows than this, leaving out empty fields at the end is the file's convention.
MAX_RARE_SHARE, MAX_RARE_ROWS = 0.05, 2
MIN_FULL_ROWS, MIN_ROWS_FOR_A_RANGE = 3, 10


@dataclass(frozen=True)
class _Profile:
    """What a column's cells are like in the table's first full rows."""

    words: frozenset[str] | None  # None if it holds numbers or dates
    is_closed: bool  # the same few words recur
    has_values: bool  # numbers or dates occur in it, even if among words
    low: float = -math.inf  # NaN for dates
    high: float = math.inf

    @classmethod
    def of(cls, cells: Row) -> "_Profile":
        filled = [cell for cell in cells if is_value(cell) is not None]
        if not holds_values(filled):
            is_closed = len(set(filled)) < len(filled) / 4
            return cls(frozenset(filled), is_closed, not filled or any(map(is_value, filled)))
        numbers = [number for number in map(parse_number, filled) if number is not None]
        if 0 < len(numbers) < MIN_ROWS_FOR_A_RANGE:
            return cls(None, False, True)
        low, high = min(numbers, default=math.nan), max(numbers, default=math.nan)
        return cls(None, False, True, low - (high - low), high + (high - low))

    def misfit(self, cell: str) -> float:
        """1 for a cell of the wrong kind, and less for one that is only unusual."""
        if is_value(cell) is None or cell in (self.words or ()):
            return 0
        if self.words is not None:
            return 1 if is_value(cell) and not self.has_values else 0.5 * self.is_closed
        number = parse_number(cell)
        if not is_value(cell) or (number is None) != math.isnan(self.low):
            return 1
        return 0.5 * (number is not None and not self.low <= number <= self.high)


def find_strays(
    grid: ChunkedTable, is_data: Mask, head: list[Row], fields: int, is_to_predict: bool
) -> dict[int, Row]:
    """By their place in the grid. `fields` is how many the header has.

    A file to predict for has none, as its rows keep their places, and a shifted one is refused.
    """
    width = max((len(row) - _count_blanks_at_end(row) for row in head), default=0)
    width = min(width, fields)
    if width < 2:
        return {}
    is_short, suspects = _suspects(grid, is_data, width)
    full = [row for row in head if row[width - 1]]
    if not suspects.any() or len(full) < MIN_FULL_ROWS:
        return {}
    profiles = [_Profile.of(list(cells)) for cells in list(zip(*full, strict=True))[:width]]
    is_rare = is_short.sum() <= max(MAX_RARE_ROWS, MAX_RARE_SHARE * is_data.sum())
    strays = {}
    for at, cells in zip(np.flatnonzero(suspects), grid.take(suspects).rows(), strict=True):
        row = tidy_row(cells)[:width]
        # Cells that fit as well further right count as shifted only where short lines are rare.
        is_odd = bool(is_short[at] and is_rare and not is_to_predict)
        if _is_title(row, profiles, is_odd):
            if not is_to_predict:
                strays[int(at)] = row
            continue
        length = sum(cell is not None for cell in cells) if is_short[at] else None
        in_place, *shifted = _misfits(row[: length or width - _count_blanks_at_end(row)], profiles)
        margin = 1 if is_short[at] else 2
        if in_place >= min(shifted) + margin or (is_odd and in_place >= shifted[-1]):
            if is_to_predict:
                raise DataError(
                    f"Row {is_data[: at + 1].sum()} ({quoted_rows([row])}) lacks fields, and its "
                    "cells are shifted into other columns. Keep the delimiters of empty cells."
                )
            strays[int(at)] = row
    return strays


def warnings(strays: dict[int, Row], is_data: Mask) -> list[JobWarning]:
    places = ", ".join(
        f"{quoted_rows([row])} after row {is_data[:at].sum():,}"
        for at, row in list(strays.items())[:MAX_ROWS_SHOWN]
    )
    message = (
        f"{len(strays):,} row(s) inside the table are titles or lack fields, and were left out: "
        f"{places}. If they are data, give them a field for every column."
    )
    return [JobWarning(code="skipped_rows", message=message)] if strays else []


def _suspects(grid: ChunkedTable, is_data: Mask, width: int) -> tuple[Mask, Mask]:
    """The lines with too few fields, and as many rows with an empty end as can be examined."""
    last = grid.column(width - 1, lambda at: is_filled(at).cast(pl.Int8) - pl.nth(at).is_null())
    is_short, is_blank = is_data & (last < 0).to_numpy(), is_data & (last <= 0).to_numpy()
    if is_blank.sum() * width <= MAX_EXAMINED_CELLS:
        return is_short, is_blank
    lacks_second = ~grid.column(1, is_filled).to_numpy()
    for suspects in (is_short | (is_blank & lacks_second), is_short, is_short & lacks_second):
        if suspects.sum() * width <= MAX_EXAMINED_CELLS:
            return is_short, suspects
    return is_short, np.zeros_like(is_short)


def _count_blanks_at_end(row: Row) -> int:
    return next((count for count, cell in enumerate(reversed(row)) if cell), len(row))


def _is_title(row: Row, profiles: list[_Profile], is_odd: bool) -> bool:
    """One cell of words, which is unlike its column's, or a sentence, or all that its line has."""
    filled = [(cell, profile) for cell, profile in zip(row, profiles, strict=True) if cell]
    if len(filled) != 1 or is_value(filled[0][0]) is not False:
        return False
    cell, profile = filled[0]
    words = profile.words or ()
    is_sentence = bool(re.search(r"^#|:|( \S+){2}", cell[:200]))
    is_unlike = profile.misfit(cell) or (is_sentence and not any(" " in word for word in words))
    return cell not in words and bool(is_odd or (is_unlike and len(row) > 2))


def _misfits(cells: Row, profiles: list[_Profile]) -> list[float]:
    """As the cells lie; then with the gap before the last cell, and so on to the first."""
    absent = len(profiles) - len(cells)
    here = [profile.misfit(cell) for cell, profile in zip(cells, profiles, strict=False)]
    there = [profile.misfit(cell) for cell, profile in zip(cells, profiles[absent:], strict=True)]
    changes = np.subtract(there, here)[::-1].cumsum()
    return [sum(here), *(sum(here) + changes).tolist()]
