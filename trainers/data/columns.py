"""What is known about a column, and reading all its cells at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .cell_parsing import Notation, parse_date, parse_notation, parse_number, text_of, unit_of
from .images import ImageFormat
from .messages import quoted
from .types import DataError

Kind = Literal["number", "category", "date", "text", "image"]
Cells = pl.Series | NDArray[Any] | Sequence[Any]
Values = NDArray[np.float64]
Label = str | int | float | bool

MAX_EXACT_INTEGER = 2**53  # in a float
_FEW_CELLS = 2_000  # below this a Python loop beats the fixed cost of several Polars calls
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")


@dataclass(frozen=True)
class Column:
    """Datasets and models store these fields. Older ones lack some, and get the defaults."""

    name: str
    kind: Kind
    missing: int = 0
    decimal: Literal[".", ","] = "."  # decides numbers such as 1,234
    day_first: bool | None = None  # decides dates such as 01/02/2024
    unit: str = ""  # written after its numbers, such as kg
    gaps: tuple[str, ...] = ()  # words among its numbers or dates, which count as missing
    frame: ImageFormat | None = None  # of its images
    notation: Notation = ""
    bounds: tuple[float, float] | None = None  # values beyond them are outliers, and are missing
    order: tuple[Label, ...] = ()  # of its categories, if their file declares one
    is_verbatim: bool = False  # its stored cells keep their type and spelling; only null is missing
    declared: Literal["", "text", "category"] = ""  # its type in a typed file such as Parquet

    def values(self, cells: Cells, first_row: int = 0) -> Values:
        """Numbers, or dates as seconds since 1970, with NaN for missing. Refuses anything else."""
        values, unreadable = self.read(cells)
        if not len(unreadable):
            return values
        row = int(unreadable[0])
        fix = "a date such as 2024-01-31" if self.kind == "date" else "a number"
        raise DataError(
            f"Column {self.name!r} holds {self.kind}s, but row {first_row + row + 1} has "
            f"{quoted(cells[row])}. Write {fix} there, or leave the cell blank."
        )

    def read(self, cells: Cells) -> tuple[Values, NDArray[np.intp]]:
        """The values, and the rows that are NaN because they cannot be read."""
        values, unreadable = self._read_unbounded(cells)
        if self.bounds:
            values[(values < self.bounds[0]) | (values > self.bounds[1])] = np.nan
        return values, unreadable

    def _read_unbounded(self, cells: Cells) -> tuple[Values, NDArray[np.intp]]:
        values = self._read_plain(cells)
        if values is None:
            values, rows = np.empty(len(cells)), np.arange(len(cells))
        elif isinstance(cells, pl.Series) and cells.dtype == pl.String:
            rows = np.flatnonzero(np.isnan(values))
            cells = cells.gather(rows)
        else:
            return values, np.empty(0, np.intp)
        distinct, positions = factorize(cells)
        parsed = [self.parse(cell) for cell in distinct]
        values[rows] = np.array(parsed, np.float64)[positions]
        return values, rows[np.array([value is None for value in parsed], bool)[positions]]

    def parse(self, cell: Any) -> float | None:
        """One cell's value: NaN if it is missing, None if it cannot be read."""
        if self.kind == "date":
            value = parse_date(cell, self.day_first)
        else:
            value = parse_number(cell, self.decimal, self.unit)
        if value is not None:
            return value
        text = text_of(cell) or ""
        if text in self.gaps:
            return np.nan
        value = parse_notation(text, self.notation, self.decimal, self.unit)
        return np.nan if value is None and unit_of(text) in self._other_units else value

    @cached_property
    def _other_units(self) -> set[str]:
        """Such as km/kg among kmpl. Any number in one of them is missing, as in training."""
        return set(map(unit_of, self.gaps)) - {""} if self.unit else set()

    def _read_plain(self, cells: Cells) -> Values | None:
        """What the libraries can read without a Python loop, if anything."""
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf" and self.kind != "date":
            values = cells.astype(np.float64)
        elif isinstance(cells, np.ndarray) and cells.dtype.kind == "M" and self.kind == "date":
            values = (cells - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        elif isinstance(cells, pl.Series):
            plain = _plain_dates(cells) if self.kind == "date" else self._plain_numbers(cells)
            if plain is None:
                return None
            values = plain.to_numpy(writable=True)
        else:
            return None
        values[np.isinf(values)] = np.nan
        return values

    def _plain_numbers(self, cells: pl.Series) -> pl.Series | None:
        if cells.dtype == pl.String and self.decimal == ",":
            # A point may separate thousands here, so such cells are made to fail the cast.
            cells = cells.alias("").str.replace_many([".", ","], ["?", "."])
        if cells.dtype == pl.Duration:
            return cells.dt.total_seconds(fractional=True)
        if cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean):
            return cells.cast(pl.Float64, strict=False)
        return None


def _plain_dates(cells: pl.Series) -> pl.Series | None:
    cells = cells.alias("")
    if cells.dtype == pl.String and len(cells) > _FEW_CELLS:
        # Polars would take the 01 of 01-02-03 for a year.
        iso = pl.when(pl.first().str.contains(r"^\d{4}-")).then(pl.first())
        readings = [iso.str.to_datetime(each, strict=False) for each in _ISO_FORMATS]
        cells = cells.to_frame().select(pl.coalesce(readings)).to_series()
    if cells.dtype in (pl.Date, pl.Datetime):
        return pl.Series(cells.dt.epoch("us").to_numpy() / 1e6)
    return None


def factorize(cells: Cells) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct cells, and each row's position among them, so that each is parsed once."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biufmM":
        unique, inverse = np.unique(cells, return_inverse=True)
        return list(unique) if cells.dtype.kind in "mM" else unique.tolist(), inverse
    if isinstance(cells, pl.Series) and cells.dtype == pl.String and len(cells) > _FEW_CELLS:
        known = cells.drop_nulls().unique(maintain_order=True)
        codes = cells.cast(pl.Enum(known)).to_physical().cast(pl.Int64).fill_null(len(known))
        return [*known.to_list(), None], codes.to_numpy()
    if isinstance(cells, pl.Series):
        cells = cells.to_list()
    items = cells.tolist() if isinstance(cells, np.ndarray) else list(cells)
    # True, 1 and 1.0 are equal in Python, but may be three categories.
    is_mixed = len({bool, int, float}.intersection(map(type, items))) > 1
    keys = list(zip(map(type, items), items, strict=True)) if is_mixed else items
    try:
        seen = {key: position for position, key in enumerate(dict.fromkeys(keys))}
    except TypeError:  # nested JSON
        return factorize([cell if np.isscalar(cell) else text_of(cell) for cell in items])
    distinct = [cell for _, cell in seen] if is_mixed else list(seen)
    return distinct, np.fromiter(map(seen.__getitem__, keys), np.intp, len(keys))


def map_cells(function: Callable[[Any], Any], cells: Cells, dtype: type) -> NDArray[Any]:
    distinct, positions = factorize(cells)
    return np.array([function(cell) for cell in distinct], dtype)[positions]


def as_strings(cells: Cells) -> pl.Series:
    """Trimmed, with an empty string for whatever is blank."""
    distinct, positions = factorize(cells)
    # JSON can hold half of a surrogate pair, which UTF-8 cannot.
    texts = [(text_of(cell) or "").encode(errors="replace").decode() for cell in distinct]
    return pl.Series(texts, dtype=pl.String).gather(positions)
