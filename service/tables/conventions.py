"""How a file writes what reads two ways: 1,234 and 01/02/2024."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from foldwise.service.tables.formats import RawTable
from foldwise.service.tables.options import ReadOptions
from foldwise.trainers.cells import PADDING, date_readings, decimal_marks
from foldwise.trainers.columns import Column, quoted
from foldwise.trainers.data import DataError

Mark = Literal[".", ","]

_SAMPLE_CELLS = 20_000
_TWO_WAY_NUMBER = r"(^|[^\d.,])[1-9]\d{0,2}[.,]\d{3}($|[^\d.,])"
_YEAR_LAST = r"(^|\s)\d\d?[-/.] ?\d\d?[-/.] ?\d\d"


@dataclass(frozen=True)
class Conventions:
    """The user's word comes first, then a column's own cells, then the other columns'."""

    options: ReadOptions
    delimiter: str | None
    decimal: Mark | None
    day_first: bool | None

    @classmethod
    def of(cls, table: RawTable, options: ReadOptions) -> "Conventions":
        first = int(table.layout.is_data.argmax()) if table.grid.height else 0
        head = table.rows(first, max(2, _SAMPLE_CELLS // len(table.grid.schema))).values()
        texts = {cell for cells in head if cells.dtype == pl.String for cell in cells if cell}
        texts = {text.strip(PADDING) for text in texts}
        marks = Counter(each[0] for each in map(decimal_marks, texts) if len(each) == 1)
        orders = {next(iter(each)) for each in map(date_readings, texts) if len(each) == 1} - {None}
        decimal: Mark | None = None
        if marks:
            decimal = "," if marks[","] > marks["."] else "."
        if table.delimiter is None:  # typed numbers reach us with a point, whatever text cells use
            decimal = "."
        return cls(options, table.delimiter, decimal, orders.pop() if len(orders) == 1 else None)

    @property
    def doubts_points(self) -> bool:
        """Whether a number with no comma in it can still read two ways."""
        return self.decimal == "," or (not self.decimal and self.delimiter == ";")

    def settle(self, column: Column, cells: pl.Series) -> tuple[Column, str | None]:
        """The column as this file writes it, and a cell whose reading is only a guess, if any."""
        if cells.dtype != pl.String:
            return column, None
        if column.kind == "date":
            day_first, doubt = self._day_first(cells)
            return replace(column, day_first=day_first), doubt
        decimal, doubt = self._decimal(cells)
        return replace(column, decimal=decimal), doubt

    def _decimal(self, cells: pl.Series) -> tuple[Mark, str | None]:
        if self.options.decimal:
            return self.options.decimal, None
        if not self.doubts_points and not cells.str.contains(",", literal=True).any():
            return ".", None
        two_way = cells.str.contains(_TWO_WAY_NUMBER)
        for text in _distinct(cells.filter(~two_way), r"[.,]\d"):
            if len(marks := decimal_marks(text)) == 1:
                return "," if marks == [","] else ".", None
        if self.decimal or not two_way.any():
            return self.decimal or ".", None
        doubt = cells.filter(two_way)[0]
        # Semicolons are what spreadsheets put between fields where the comma is taken.
        if self.delimiter == ";":
            has_whole_numbers = cells.str.contains(r"^\s*-?\d+\s*$").any()  # 250 beside 1.250
            return "," if "," in doubt or has_whole_numbers else ".", doubt
        return ".", doubt if "," in doubt else None

    def _day_first(self, cells: pl.Series) -> tuple[bool | None, str | None]:
        proofs: dict[bool | None, str] = {}
        doubt = None
        for text in _distinct(cells.str.extract(f"({_YEAR_LAST}\\d*)"), ""):
            readings = date_readings(text)
            if len(readings) == 1:
                proofs.setdefault(next(iter(readings)), text)
            elif len(set(readings.values())) > 1:
                doubt = doubt or text
        if self.options.day_first is not None:
            return self.options.day_first, None
        if len(proofs) > 1 and doubt:
            raise DataError(
                f"Dates are written both day first ({quoted(proofs[True])}) and month first "
                f"({quoted(proofs[False])}), so {quoted(doubt)} could be either. Write them one "
                "way, or set the `day_first` option."
            )
        if proofs or self.day_first is not None or doubt is None:
            return next(iter(proofs), self.day_first), None
        if "." in doubt:  # nobody writes the month first with points
            return True, None
        return self.delimiter == ";" or self.decimal == ",", doubt


def describe_doubt(column: Column, cell: str) -> str:
    if column.kind == "date":
        return f"In column {column.name!r}, {quoted(cell)} may have the day or the month first."
    return f"In column {column.name!r}, {quoted(cell)} may have decimals or thousands."


def _distinct(cells: pl.Series, pattern: str) -> Iterator[str]:
    """Matching cells a slice at a time, as the first few usually settle the matter."""
    for start in range(0, len(cells), _SAMPLE_CELLS):
        part = cells.slice(start, _SAMPLE_CELLS)
        texts = part.filter(part.str.contains(pattern)).unique(maintain_order=True)
        yield from texts.str.strip_chars(PADDING)
