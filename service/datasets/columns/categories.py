"""A column's distinct values, with the spellings of one value merged."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.trainers.data.cell_parsing import PADDING, category_key, text_of
from foldwise.trainers.data.columns import Column, Label, factorize

MAX_TYPO_SHARE = 0.05  # of the rows, for a spelling that is not meant as a value of its own
MIN_ROWS_PER_SPELLING = 3
_ANSWERS = {"y", "n", "no", "t", "f", "m"}
_DIGITS = re.compile(r"[+-]?(?P<zeros>0+(?=\d))?\d+(?P<fraction>\.\d+)?")


@dataclass(frozen=True)
class Categories:
    values: list[Label]  # sorted; each in its commonest spelling
    codes: NDArray[np.int64]  # (rows,) positions in `values`; -1 is missing

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]


def as_category(column: Column, cells: pl.Series) -> Column:
    """A column that a job sets to `category`. Its words and spellings of numbers become values."""
    is_spelt = column.is_verbatim and column.kind == "number" and spells_codes(cells)
    if column.kind == "text" or column.gaps or is_spelt:
        return replace(column, kind="category", gaps=())
    return column


def find_categories(column: Column, cells: pl.Series, *, exact: bool = False) -> Categories:
    """With `exact`, no spellings are merged."""
    if column.kind in ("number", "date"):
        numbers = column.values(cells)
        unique, codes = np.unique(numbers, return_inverse=True)
        values = [int(x) if x.is_integer() else x for x in unique[~np.isnan(unique)].tolist()]
        return Categories(values, np.where(np.isnan(numbers), -1, codes))

    distinct, positions = factorize(cells)
    counts = np.bincount(positions, minlength=len(distinct))
    keys = distinct if exact else _keys(distinct, counts, column.is_verbatim)
    spellings: dict[Any, Label] = {}
    for at in np.argsort(-counts, kind="stable").tolist():
        if keys[at] is not None and keys[at] not in spellings:
            cell = distinct[at]
            is_kept = column.is_verbatim or isinstance(cell, bool)
            spellings[keys[at]] = cell if is_kept else text_of(cell) or ""
    ordered = sorted(spellings, key=spellings.__getitem__)
    code_of = {key: code for code, key in enumerate(ordered)}
    codes = np.array([code_of.get(key, -1) for key in keys], np.int64)[positions]
    return Categories([spellings[key] for key in ordered], codes)


def spells_codes(cells: pl.Series, limit: int | None = None) -> bool:
    """Whether two spellings of one number are different values, as 250.1 and 250.10 are."""
    if cells.dtype != pl.String:
        return False
    distinct = cells.drop_nulls().unique()
    numbers = distinct.cast(pl.Float64, strict=False)
    if numbers.null_count() or numbers.n_unique() == len(distinct):
        return False
    if len(distinct) > min(limit or len(distinct), cells.count() / MIN_ROWS_PER_SPELLING):
        return False
    categories = find_categories(Column("", "category", is_verbatim=True), cells)
    usual = np.array(categories.values, float)[categories.counts >= MIN_ROWS_PER_SPELLING]
    return len(np.unique(usual)) < len(usual)


def _keys(cells: list[Any], counts: NDArray[np.intp], is_verbatim: bool) -> list[Any]:
    """What the spellings of each value share, or None for what is missing."""
    keys = [category_key(cell) for cell in cells]
    if _case_matters(cells, keys):
        keys = [category_key(cell, keep_case=True) for cell in cells]
    if not (is_verbatim and any(isinstance(cell, str) for cell in cells)):
        return keys
    texts = [(cell or "").strip(PADDING) for cell in cells]
    numbers = {at: match for at, text in enumerate(texts) if (match := _DIGITS.fullmatch(text))}
    are_apart = not _zeros_are_formatting([(keys[at], counts[at]) for at in numbers])
    for at, match in numbers.items():
        if match["zeros"] or (match["fraction"] and are_apart):
            keys[at] = f"as written {texts[at]}"
    # Whatever NA is still stored was found to be a value.
    return [key or text or None for key, text in zip(keys, texts, strict=True)]


def _zeros_are_formatting(numbers: list[tuple[Any, int]]) -> bool:
    """Whether 1.0 is 1: where all are whole, and several have both spellings or few rows differ."""
    if any("." in key for key, _ in numbers):
        return False
    commonest = dict(sorted(numbers, key=lambda each: each[1]))
    share = sum(commonest.values()) / max(1, sum(count for _, count in numbers))
    doubled = sum(count > 1 for count in Counter(key for key, _ in numbers).values())
    return doubled > 1 or share >= 1 - MAX_TYPO_SHARE


def _case_matters(cells: list[object], keys: list[str | None]) -> bool:
    """`Paris` and `PARIS` are one city, but `Aa` and `AA` are two genotypes."""
    short = [(cell, key) for cell, key in zip(cells, keys, strict=True) if key and len(key) <= 2]
    folded = {key for _, key in short}
    exact = {category_key(cell, keep_case=True) for cell, _ in short}
    return len(exact) > len(folded) and not folded <= _ANSWERS
