"""A file's decimal mark and date order, which decide cells such as 1,234 and 01/02/2024."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np
import polars as pl

from foldwise.trainers.data.cell_parsing import PADDING, date_readings, decimal_marks
from foldwise.trainers.data.columns import Column
from foldwise.trainers.data.messages import quoted
from foldwise.trainers.data.types import DataError

from ..readers.formats import RawTable
from ..readers.options import ReadOptions

Mark = Literal[".", ","]

_SAMPLE_CELLS = 20_000
_TWO_WAY_NUMBER = r"(^|[^\d.,])[1-9]\d{0,2}[.,]\d{3}($|[^\d.,])"
_YEAR_LAST = r"(^|\s)\d\d?[-/.] ?\d\d?[-/.] ?\d\d"


@dataclass(frozen=True)
class Conventions:
    """Decided by the read options, or else by a column's own cells, or else by the others'."""

    table: RawTable
    options: ReadOptions

    @cached_property
    def _head(self) -> list[set[str]]:
        """For each column of text, the distinct cells of its first rows."""
        table = self.table
        first = int(table.layout.is_data.argmax()) if table.grid.height else 0
        head = table.rows(first, max(2, _SAMPLE_CELLS // len(table.grid.schema))).values()
        texts = (cells for cells in head if cells.dtype == pl.String)
        return [{cell.strip(PADDING) for cell in cells if cell} for cells in texts]

    @cached_property
    def day_first(self) -> bool | None:
        readings = map(date_readings, set().union(*self._head))
        orders = {next(iter(each)) for each in readings if len(each) == 1} - {None}
        return orders.pop() if len(orders) == 1 else None

    @cached_property
    def _head_marks(self) -> Counter[Mark | None]:
        """How many columns prove each decimal mark in their first rows."""
        return Counter(map(_proven_mark, self._head))

    @cached_property
    def _decimal_of_file(self) -> tuple[Mark, bool]:
        """The one mark for columns that prove none, and whether it is certain."""
        if self.table.delimiter is None:  # typed numbers reach us with a point
            return ".", True
        marks, has_groups = self._head_marks, False
        if self.table.delimiter == ";" and bool(marks["."]) == bool(marks[","]):
            marks = Counter()
            for cells in self.table.columns(list(self.table.layout.positions)):
                marks[_proven_mark(_one_way(cells))] += 1
                has_groups |= _suggests_decimal_commas(cells)
        if marks["."] or marks[","]:
            return "," if marks[","] > marks["."] else ".", not (marks["."] and marks[","])
        return "," if has_groups else ".", False

    @property
    def doubts_points(self) -> bool:
        """Whether a number with no comma in it can still read two ways."""
        delimiter = self.table.delimiter
        return delimiter == ";" or (delimiter is not None and self._head_marks[","] > 0)

    def settle(self, column: Column, cells: pl.Series) -> tuple[Column, str | None]:
        """The column as this file writes it, and a cell whose reading is only a guess, if any."""
        if cells.dtype != pl.String:
            return column, None
        if column.kind == "date":
            day_first, ambiguous = self._day_first(cells)
            return replace(column, day_first=day_first), ambiguous
        decimal, ambiguous = self._decimal(cells)
        return replace(column, decimal=decimal), ambiguous

    def _decimal(self, cells: pl.Series) -> tuple[Mark, str | None]:
        if self.options.decimal:
            return self.options.decimal, None
        if not cells.str.contains(",", literal=True).any() and not self.doubts_points:
            return ".", None
        if mark := _proven_mark(_one_way(cells)):
            return mark, None
        mark, is_certain = self._decimal_of_file
        return mark, None if is_certain else next(two_way_numbers(cells), None)

    def _day_first(self, cells: pl.Series) -> tuple[bool | None, str | None]:
        proofs: dict[bool | None, str] = {}
        ambiguous = None
        for text in _distinct(cells.str.extract(f"({_YEAR_LAST}\\d*)"), ""):
            readings = date_readings(text)
            if len(readings) == 1:
                proofs.setdefault(next(iter(readings)), text)
            elif len(set(readings.values())) > 1:
                ambiguous = ambiguous or text
        if self.options.day_first is not None:
            return self.options.day_first, None
        if len(proofs) > 1 and ambiguous:
            raise DataError(
                f"Dates are written both day first ({quoted(proofs[True])}) and month first "
                f"({quoted(proofs[False])}), so {quoted(ambiguous)} could be either. Write them "
                "one way, or set the `day_first` option."
            )
        if proofs or self.day_first is not None or ambiguous is None:
            return next(iter(proofs), self.day_first), None
        if "." in ambiguous:  # nobody writes the month first with points
            return True, None
        has_commas = self._head_marks[","] > self._head_marks["."]
        return self.table.delimiter == ";" or has_commas or _are_days_first(cells), ambiguous


def two_way_numbers(cells: pl.Series) -> Iterator[str]:
    texts = _distinct(cells, _TWO_WAY_NUMBER)
    return (text for text in texts if len(decimal_marks(text)) == 2)


def two_way_dates(cells: pl.Series) -> Iterator[str]:
    texts = _distinct(cells, _YEAR_LAST)
    return (text for text in texts if len({*date_readings(text).values()}) > 1)


def _one_way(cells: pl.Series) -> Iterator[str]:
    return _distinct(cells, r"[.,]\d", unless=_TWO_WAY_NUMBER)


def _proven_mark(texts: Iterable[str]) -> Mark | None:
    """The decimal mark of the first number that can be read in only one way."""
    for text in islice(texts, _SAMPLE_CELLS):
        # An address such as 192.168.100.200 is no proof of decimal commas.
        if len(marks := decimal_marks(text)) == 1 and (text.count(".") != 3 or "," in text):
            return "," if marks == [","] else "."
    return None


def _suggests_decimal_commas(cells: pl.Series) -> bool:
    """In a file with semicolons, which spreadsheets put between fields where the comma is taken."""
    ambiguous = next(two_way_numbers(cells), None)
    if ambiguous is None or "," in ambiguous:
        return ambiguous is not None
    # 250 beside 1.250, but not 2500, which would have had its point too.
    has = cells.str.contains
    return has(r"^\s*-?\d{1,3}\s*$").any() and not has(r"^\s*-?\d{4,}\s*$").any()


def _are_days_first(cells: pl.Series) -> bool:
    """Whether dates that read both ways are more evenly spaced so, as the 1st of each month is."""
    texts = islice(two_way_dates(cells), _SAMPLE_CELLS)
    readings = np.array([(each[True], each[False]) for each in map(date_readings, texts)])
    if len(readings) < 3:
        return False
    day_first, month_first = (np.diff(np.unique(each)).max(initial=0) for each in readings.T)
    return bool(2 * day_first < month_first)


def describe_doubt(column: Column, cell: str) -> str:
    if column.kind == "date":
        return f"In column {column.name!r}, {quoted(cell)} may have the day or the month first."
    return f"In column {column.name!r}, {quoted(cell)} may have decimals or thousands."


def _distinct(cells: pl.Series, pattern: str, unless: str | None = None) -> Iterator[str]:
    """Matching cells a slice at a time, as the first few usually decide it."""
    for start in range(0, len(cells), _SAMPLE_CELLS):
        part = cells.slice(start, _SAMPLE_CELLS)
        texts = part.filter(part.str.contains(pattern)).unique(maintain_order=True)
        if unless:
            texts = texts.filter(~texts.str.contains(unless))
        yield from texts.str.strip_chars(PADDING)
