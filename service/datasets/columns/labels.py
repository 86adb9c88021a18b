"""A target's classes, each spelt as in the file."""

import json
from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.trainers.data.cell_parsing import TRUTH_OF_WORD, category_key
from foldwise.trainers.data.columns import Column, Label

from .categories import Categories, find_categories

MIN_OUTLIER_ROWS = 3  # for 999 among 1 to 5 to be a class and not a typo


def read_classes(column: Column, cells: pl.Series) -> Categories:
    if not column.is_verbatim:  # its numbers were stored without their spelling
        return find_categories(replace(column, kind="category") if column.unit else column, cells)
    if column.gaps and column.kind != "category":
        cells = cells.set(cells.is_in(column.gaps).fill_null(False), None)
    as_words = replace(column, kind="category")
    classes = find_categories(as_words, cells)
    # Yes and YES are one answer even in a data frame, where other labels must match exactly.
    are_answers = all(category_key(label) in TRUTH_OF_WORD for label in classes.values)
    if column.declared and not (are_answers and len(classes.values) == 2):
        classes = find_categories(as_words, cells, exact=True)
    if column.kind != "number":
        return classes
    numbers = replace(column, bounds=None).values(classes.values)
    order = np.argsort(numbers, kind="stable")
    is_typo = np.isnan(column.values(classes.values)) & (classes.counts < MIN_OUTLIER_ROWS)
    order = order[~is_typo[order]]
    codes = np.full(len(numbers) + 1, -1)
    codes[order] = np.arange(len(order))
    labels = [classes.values[at] for at in order]
    return Categories(labels if column.declared else _as_numbers(labels), codes[classes.codes])


def _as_numbers(labels: list[Label]) -> list[Label]:
    """Numbers if JSON writes them all just as the file did. 01, +1 and 2.50 stay text."""
    try:
        numbers = [json.loads(str(label)) for label in labels]
    except ValueError:
        return labels
    is_same = list(map(str, numbers)) == list(map(str, labels))
    return numbers if is_same and len(set(numbers)) == len(numbers) else labels
