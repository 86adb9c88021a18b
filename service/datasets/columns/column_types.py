"""Working out what a column holds, and the form in which it is stored.

Any column may turn out to be the target, so one with few values keeps their type and spelling.
"""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.trainers.data.cell_parsing import PADDING, parse_number, text_of
from foldwise.trainers.data.columns import MAX_EXACT_INTEGER, Column, Values
from foldwise.trainers.data.types import Rows
from foldwise.trainers.data.words import UNSPACED

from ...schemas.warnings import JobWarning
from ..readers import limits
from ..readers.formats import DeclaredType
from . import cell_warnings
from .blanks import without_blanks
from .categories import spells_codes
from .locale import Conventions
from .name_hints import AMOUNTS, mentions, names_code, names_date, words_of
from .number_formats import MAX_FEW_VALUES, are_plain, likely_column
from .outliers import find_bounds

Inferred = tuple[Column, pl.Series, list[JobWarning]]

MAX_CODES = 20  # so few distinct values need no other sign of being categories
MIN_ROWS_PER_CODE = 2.5
_SAMPLE = 200
_MAX_GAPS = 1_000


def infer_column(
    name: str, cells: pl.Series, conventions: Conventions, declared: DeclaredType
) -> Inferred:
    """The column, its cells as they are to be stored, and any warnings."""
    dtype = cells.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        message = f"Column {name!r} holds {dtype} values, which cannot be used and count as blank."
        warning = JobWarning(code="unreadable", column=name, message=message)
        blank = pl.Series(dtype=pl.String).clear(len(cells))
        return Column(name, "text", len(cells)), blank, [warning]
    if dtype in (pl.Date, pl.Datetime):
        return _finish_column(Column(name, "date"), Column(name, "date").values(cells))
    if dtype in (pl.Duration, pl.Time):
        column = Column(name, "number", notation="h:mm")
        return _finish_column(column, column.values(cells))
    if dtype.is_numeric():
        values = Column(name, "number").values(cells)
        is_whole = dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale)
        cells = _integers(cells) if is_whole else pl.Series(values, nan_to_null=True)
        if not (declared.is_category or (is_whole and (abs(values) > MAX_EXACT_INTEGER).any())):
            return _finish_column(Column(name, "number"), values, cells)
    elif dtype != pl.Boolean:
        cells = cells.cast(pl.String)
        # Parquet stores a repeated text once, so its footer does not tell this size.
        size = int(cells.str.len_bytes().cast(pl.Int64).sum())
        limits.check_bytes(size, limits.MAX_UNPACKED_BYTES, f"Column {name!r}, unpacked,")
        if not declared.is_category:
            column, stored, warnings = _from_text(name, cells, conventions, declared)
            return replace(column, declared="text" if declared.is_text else ""), stored, warnings
    column = Column(name, "category", cells.null_count(), order=declared.order, declared="category")
    return column, cells, []


def _integers(cells: pl.Series) -> pl.Series:
    if cells.dtype in (pl.Int128, pl.Decimal):
        narrow = cells.cast(pl.Int64, strict=False)
        return narrow if narrow.null_count() == cells.null_count() else cells.cast(pl.String)
    return cells


def _from_text(
    name: str, raw: pl.Series, conventions: Conventions, declared: DeclaredType
) -> Inferred:
    cells = raw.str.strip_chars(PADDING)
    filled = cells.filter(cells != "")
    spread = filled.gather_every(max(1, len(filled) // _SAMPLE))
    sample = [text for text in map(text_of, spread) if text]
    if len(sample) < MAX_FEW_VALUES < len(spread):  # mostly gaps, such as NA
        sample = [text for text in map(text_of, filled.unique().sort().head(_SAMPLE)) if text]
    column, warnings = likely_column(name, sample), []
    if column and not (declared.has_nulls and _text_holds_codes(name, filled, sample)):
        column, ambiguous = conventions.settle(column, cells)
        values, unreadable = column.read(cells)
        gaps = cells.gather(unreadable).unique(maintain_order=True)
        if _are_typos(column, len(unreadable), len(gaps), values):
            column = replace(column, gaps=tuple(text_of(gap) or "" for gap in gaps))
            warnings += [cell_warnings.guess_warning(column, ambiguous)] if ambiguous else []
            warnings += [cell_warnings.gaps_warning(column, unreadable)] if column.gaps else []
            written = _as_written(column, cells, values, unreadable, declared)
            column, stored, more = _finish_column(column, values, written)
            return column, stored, warnings + more
        if count_distinct(values) > MAX_CODES:
            warnings.append(cell_warnings.mixed_warning(column, unreadable, gaps))
    # In scripts with no spaces, a word is about two characters.
    unspaced = pl.Series(sample, dtype=pl.String).str.count_matches(f"[{UNSPACED}]").sum()
    words = (sum(len(text.split()) for text in sample) + unspaced / 2) / max(1, len(sample))
    if declared.has_nulls:
        cells = raw
    else:
        cells, more = without_blanks(name, cells, sample, conventions.options.keep_na)
        warnings += more
    distinct = cells.n_unique()
    is_prose = words >= 4 and distinct > max(MAX_FEW_VALUES, 0.3 * cells.count())
    is_prose |= words >= 10 and distinct > 100  # however often each is repeated
    return Column(name, "text" if is_prose else "category", cells.null_count()), cells, warnings


def _text_holds_codes(name: str, filled: pl.Series, sample: list[str]) -> bool:
    """Whether digits that a typed file declares to be text recur as categories do."""
    distinct = filled.unique()
    if not 0 < len(distinct) <= min(limits.MAX_CATEGORIES, len(filled) / MIN_ROWS_PER_CODE):
        return False
    if len(distinct) > MAX_CODES:
        return not mentions(name, AMOUNTS) and distinct.str.contains(r"^\d+$").all()
    numbers = [text for text in sample if not math.isnan(parse_number(text) or 0)]
    return not numbers or are_plain(numbers)


def _are_typos(column: Column, cells: int, spellings: int, values: Values) -> bool:
    """Whether unreadable cells are typos among numbers, or show the column to be categories."""
    if cells <= 1:
        return True
    if count_distinct(values) <= MAX_FEW_VALUES:  # such as 1, 2, 3+
        return False
    # Numbers with a unit are amounts for certain, even if many others have another unit.
    share = 0.5 if len(column.unit) > 1 else 0.05
    return spellings <= 3 or (cells <= share * np.isfinite(values).sum() and spellings <= _MAX_GAPS)


def count_distinct(values: Values) -> int:
    return len(np.unique(values[~np.isnan(values)]))


def _has_few(values: Values, limit: float) -> bool:
    """Whether there are at most that many distinct values. The first rows often show more."""
    return all(count_distinct(part) <= limit for part in (values[: 2 * int(limit) + 2], values))


def _as_written(
    column: Column, cells: pl.Series, values: Values, unreadable: Rows, declared: DeclaredType
) -> pl.Series | None:
    """The cells in the plainest type that keeps their spelling, if that can still matter."""
    if column.kind == "date":
        may_be_labels = _has_few(values, min(MAX_CODES, len(values) / 5))
    else:
        may_be_labels = _has_few(values, min(limits.MAX_CLASSES, max(10, len(values) / 2)))
    # Words stay in the file, in case the user calls this column a category after all.
    if not (may_be_labels or column.gaps):
        return None
    is_blank = np.isnan(values)
    is_blank[unreadable] = False
    cells = cells.set(pl.Series(is_blank), None) if is_blank.any() else cells
    if column.kind == "number" and not declared.is_text:
        for dtype in (pl.Int64, pl.Float64):
            typed = cells.cast(dtype, strict=False)
            if typed.cast(pl.String).equals(cells) and (dtype == pl.Int64 or column.decimal == "."):
                return typed
    return cells


def _finish_column(column: Column, values: Values, written: pl.Series | None = None) -> Inferred:
    """Find the codes, serial dates and outliers in parsed values. `written` is stored if given."""
    missing = np.isnan(values)
    column = replace(column, missing=int(missing.sum()))
    if column.kind == "number" and not missing.all():
        low, high = np.nanmin(values), np.nanmax(values)
        is_serial = 20_000 < low <= high < 60_000 or 19e6 < low <= high < 21e6  # or YYYYMMDD
        if is_serial and names_date(column.name):
            dates, unreadable = replace(column, kind="date").read(values)
            if not len(unreadable):
                column, values = replace(column, kind="date"), dates
                written = written if column.gaps else None
        elif _holds_codes(column, values[~missing], written):
            cells = pl.Series(values).fill_nan(None).cast(int) if written is None else written
            return Column(column.name, "category", cells.null_count()), cells, []
        elif low == 0 and high == 1 and not column.notation and _has_few(values, 2):
            column = replace(column, notation="boolean")
    column = replace(column, bounds=find_bounds(values))
    warnings = [cell_warnings.outlier_warning(column, values)] if column.bounds else []
    if written is not None:
        return column, written, warnings
    cells = pl.Series(np.round(values * 1e6) if column.kind == "date" else values, nan_to_null=True)
    return column, cells.cast(pl.Datetime("us")) if column.kind == "date" else cells, warnings


def _holds_codes(column: Column, known: Values, written: pl.Series | None) -> bool:
    """Whether numbers are codes, by the column's name or by spellings such as 250.1 and 250.10."""
    if column.unit or column.notation or column.gaps or mentions(column.name, AMOUNTS):
        return False
    if names_code(column.name) and _has_few(known, len(known) / MIN_ROWS_PER_CODE):
        is_whole = not (known % 1).any() and abs(known).max() <= MAX_EXACT_INTEGER
        return is_whole or (written is not None and "code" in words_of(column.name))
    return written is not None and spells_codes(written, MAX_CODES)
