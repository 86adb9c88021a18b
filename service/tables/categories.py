"""A column's distinct values, with the spellings of one value merged."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.trainers.cells import category_key, text_of
from foldwise.trainers.columns import Column, factorize
from foldwise.trainers.schema import Label

_ANSWERS = {"y", "n", "no", "t", "f", "m"}


@dataclass(frozen=True)
class Categories:
    values: list[Label]  # sorted; each in its commonest spelling
    codes: NDArray[np.int64]  # (rows,) positions in `values`; -1 is missing

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]


def find_categories(column: Column, cells: pl.Series) -> Categories:
    if column.kind in ("number", "date"):
        numbers = column.values(cells)
        unique, codes = np.unique(numbers, return_inverse=True)
        values = [int(x) if x.is_integer() else x for x in unique[~np.isnan(unique)].tolist()]
        return Categories(values, np.where(np.isnan(numbers), -1, codes))

    distinct, positions = factorize(cells)
    keys = [category_key(cell) for cell in distinct]
    if _case_matters(distinct, keys):
        keys = [category_key(cell, keep_case=True) for cell in distinct]
    spellings: dict[str | None, Label] = {}
    for at in np.argsort(-np.bincount(positions, minlength=len(keys)), kind="stable").tolist():
        if keys[at] is not None and keys[at] not in spellings:
            cell = distinct[at]
            spellings[keys[at]] = cell if isinstance(cell, bool) else text_of(cell) or ""
    ordered = sorted(spellings, key=spellings.__getitem__)
    code_of = {key: code for code, key in enumerate(ordered)}
    codes = np.array([code_of.get(key, -1) for key in keys], np.int64)[positions]
    return Categories([spellings[key] for key in ordered], codes)


def _case_matters(cells: list[object], keys: list[str | None]) -> bool:
    """`Paris` and `PARIS` are one city, but `Aa` and `AA` are two genotypes."""
    short = [(cell, key) for cell, key in zip(cells, keys, strict=True) if key and len(key) <= 2]
    folded = {key for _, key in short}
    exact = {category_key(cell, keep_case=True) for cell, _ in short}
    return len(exact) > len(folded) and not folded <= _ANSWERS
