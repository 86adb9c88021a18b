"""Working out what a column holds, and the form in which it is stored."""

import math
import re
from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.service.notices import Notice
from foldwise.service.tables import limits
from foldwise.service.tables.conventions import Conventions, describe_doubt
from foldwise.service.tables.names import names_date
from foldwise.trainers.cells import BLANKS, PADDING, date_readings, text_of, unit_of
from foldwise.trainers.columns import Column, Values, listed

Inferred = tuple[Column, pl.Series, list[Notice]]

_SAMPLE = 200
_PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]{1,30}+(?:\.[0-9]{1,30}+)?+(?:\n|\Z))++")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_FEW_VALUES = 10
_MAX_GAPS = 1_000
_EXACT_INTEGERS = 2**53


def infer_column(name: str, cells: pl.Series, conventions: Conventions) -> Inferred:
    """The column, its cells as they are to be stored, and what the user should know."""
    dtype = cells.dtype
    if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
        message = f"Column {name!r} holds {dtype} values, which cannot be used and count as blank."
        notice = Notice(code="unreadable", column=name, message=message)
        blank = pl.Series(dtype=pl.String).clear(len(cells))
        return Column(name, "text", len(cells)), blank, [notice]
    if dtype == pl.Boolean:
        return Column(name, "category", cells.null_count()), cells, []
    if dtype in (pl.Date, pl.Datetime):
        return _stored(Column(name, "date"), Column(name, "date").values(cells))
    if dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    if cells.dtype.is_numeric():
        values = Column(name, "number").values(cells)
        if not (dtype.is_integer() and (np.abs(values) > _EXACT_INTEGERS).any()):
            return _stored(Column(name, "number"), values)
    cells = cells.cast(pl.String)
    # Parquet stores a repeated text once, so its footer does not tell this size.
    size = int(cells.str.len_bytes().cast(pl.Int64).sum())
    limits.check_bytes(size, limits.MAX_UNPACKED_BYTES, f"Column {name!r}, unpacked,")
    return _from_text(name, cells.str.strip_chars(PADDING), conventions)


def _from_text(name: str, cells: pl.Series, conventions: Conventions) -> Inferred:
    filled = cells.filter(cells != "")
    spread = filled.gather_every(max(1, len(filled) // _SAMPLE))
    sample = [text for text in map(text_of, spread) if text]
    if len(sample) < _FEW_VALUES < len(spread):  # mostly gaps, such as NA
        sample = [text for text in map(text_of, filled.unique().sort().head(_SAMPLE)) if text]
    column = _likely_column(name, sample)
    if column is not None:
        column, doubt = conventions.settle(column, cells)
        values, unreadable = column.read(cells)
        gaps = cells.gather(unreadable).unique(maintain_order=True)
        if _are_slips(len(unreadable), len(gaps), values):
            column = replace(column, gaps=tuple(text_of(gap) or "" for gap in gaps))
            column, stored, notices = _stored(column, values)
            if doubt:
                notices.append(_guess_notice(column, doubt))
            if column.gaps:
                message = (
                    f"{len(unreadable):,} cell(s) of column {name!r} are not {column.kind}s and "
                    f"count as missing: {listed(column.gaps, 3)}, first in row "
                    f"{unreadable[0] + 1}. Correct them, or set the column's kind to category."
                )
                notices.append(Notice(code="unreadable", column=name, message=message))
            # Words stay in the file, in case the user calls this column a category after all.
            return column, cells if column.gaps or column.unit else stored, notices
    # In scripts with no spaces, a word is about two characters.
    words = np.mean(
        [len(text.split()) + len(_UNSPACED.findall(text)) / 2 for text in sample] or [0]
    )
    column, cells, _ = words_column(name, cells)
    distinct = cells.n_unique()
    is_prose = words >= 4 and distinct > max(_FEW_VALUES, 0.3 * cells.count())
    is_prose |= words >= 10 and distinct > 100  # however often each is repeated
    return replace(column, kind="text") if is_prose else column, cells, []


def words_column(name: str, cells: pl.Series) -> Inferred:
    cells = cells.set(cells.str.to_lowercase().is_in(list(BLANKS)).fill_null(False), None)
    return Column(name, "category", cells.null_count()), cells, []


def _likely_column(name: str, sample: list[str]) -> Column | None:
    """A column of numbers or dates, if most of the sample could be that."""
    are_plain = bool(_PLAIN_NUMBERS.fullmatch("\n".join(sample)))  # spares a wide table the rest
    if not are_plain and sum(bool(date_readings(text)) for text in sample) > len(sample) / 2:
        return Column(name, "date")
    if sample and all(re.fullmatch(r"\d+", text) for text in sample):
        lengths = set(map(len, sample))
        is_padded = len(lengths) == 1 and min(lengths) > 2 and any(t[0] == "0" for t in sample)
        if is_padded or max(map(int, (text[:20] for text in sample))) > _EXACT_INTEGERS:
            return None  # postcodes and account numbers
    if are_plain:
        return Column(name, "number")
    is_varied = len(set(sample)) > 2 * _FEW_VALUES  # or else 1A, 2A and 3A are categories
    units = {unit_of(text) for text in sample if is_varied or " " in text} - {"", "%"}
    column = Column(name, "number", unit=units.pop() if len(units) == 1 else "")
    parsed = [None if text.lower() in ("true", "false") else column.parse(text) for text in sample]
    numbers = sum(value is not None and not math.isnan(value) for value in parsed)
    others = {text for text, value in zip(sample, parsed, strict=True) if value is None}
    return column if not sample or numbers > len(others) else None


def _are_slips(cells: int, spellings: int, values: Values) -> bool:
    """Whether unreadable cells are slips among numbers, or show the column to be categories."""
    if cells <= 1:
        return True
    known = values[~np.isnan(values)]
    if len(np.unique(known)) <= _FEW_VALUES:  # such as 1, 2, 3+
        return False
    return spellings <= 3 or (cells <= 0.05 * len(known) and spellings <= _MAX_GAPS)


def _stored(column: Column, values: Values) -> Inferred:
    missing = np.isnan(values)
    column = replace(column, missing=int(missing.sum()))
    if column.kind == "number" and names_date(column.name) and not missing.all():
        low, high = np.nanmin(values), np.nanmax(values)
        if 20_000 < low <= high < 60_000 or 19e6 < low <= high < 21e6:  # serials, or YYYYMMDD
            dates, unreadable = replace(column, kind="date").read(values)
            if not len(unreadable):
                column, values = replace(column, kind="date"), dates
    if column.kind == "number":
        return column, pl.Series(values, nan_to_null=True), []
    microseconds = pl.Series(np.round(values * 1e6), nan_to_null=True).cast(pl.Int64)
    return column, microseconds.cast(pl.Datetime("us")), []


def _guess_notice(column: Column, cell: str) -> Notice:
    if column.kind == "date":
        guess = f"the {'day' if column.day_first else 'month'} first. Set `day_first`"
    else:
        guess = f"{column.decimal!r} as the decimal mark. Set `decimal`"
    message = f"{describe_doubt(column, cell)} It was read with {guess} to settle it."
    return Notice(code="ambiguous", column=column.name, message=message)
