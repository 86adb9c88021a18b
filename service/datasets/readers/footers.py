"""Totals and notes under a table, told apart from its last rows."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from foldwise.trainers.data.columns import Column
from foldwise.trainers.data.schema import Feature
from foldwise.trainers.data.types import Rows

from .chunked import ChunkedTable
from .raw_rows import Row, holds_values, is_value

MAX_SUMMED_COLUMNS = 8
MAX_ROUNDING_ERROR = 0.005  # of a sum of rounded numbers, as a share of it
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totale|totaal)\W*", re.IGNORECASE)


def count_footer(
    grid: ChunkedTable,
    rows: Rows,
    head: list[Row],
    tail: list[Row],
    inputs: Mapping[int, Feature] | None,
) -> int:
    """How many of the last `rows` are totals or notes. `head` and `tail` are those at either end.

    `inputs` are a model's features by position, when the file is one to predict for.
    """
    count = _count_suspects(tail, head)
    above, head = rows[: len(rows) - count], head[: len(rows) - count]
    for at, row in enumerate(tail[len(tail) - count :]):
        position, label = next((at, cell) for at, cell in enumerate(row) if cell)
        feature = (inputs or {}).get(position)
        if feature and _is_input(feature, label):
            continue
        if not _TOTAL.fullmatch(label) or holds_values([each[position] for each in head]):
            return count - at
        # When predicting, a lost row is worse than an extra one, so only sums prove a total.
        sums, is_large = _compare_with_sums(grid, above, row)
        is_sparse = sum(map(bool, row)) < min(sum(map(bool, each)) for each in head)
        if (sums and all(sums)) or (inputs is None and (any(sums) or is_large or is_sparse)):
            return count - at
    return 0


def _count_suspects(tail: list[Row], head: list[Row]) -> int:
    seen = Counter(cell for row in head for cell in set(row))
    usual = np.median([sum(map(bool, row)) for row in head]) if head else 0
    for count, row in enumerate(reversed(tail)):
        label, *rest = filter(None, row)
        is_total = _TOTAL.fullmatch(label) and all(is_value(cell) is not False for cell in rest)
        is_prose = is_value(label) is False and bool(re.search(r"^#|:|( \S+){3}", label[:200]))
        is_note = not rest and ((is_prose and usual > 2) or label == "```")
        if seen[label] > 1 or not (is_total or is_note):
            return count
    return len(tail)


def _is_input(feature: Feature, cell: str) -> bool:
    """Whether the model has a use for it, as for the brand Total."""
    if feature.vocabulary is not None:
        return bool(feature.codes([cell])[0] >= 0)
    return feature.column.kind == "text" and cell != "```"


def _compare_with_sums(grid: ChunkedTable, above: Rows, row: Row) -> tuple[list[bool], bool]:
    """Whether each of a row's numbers is its column's sum, and whether any dwarfs its column."""
    positions = [at for at, cell in enumerate(row) if is_value(cell)][:MAX_SUMMED_COLUMNS]
    sums, is_large = [], False
    for position, cells in zip(positions, grid.columns(positions), strict=True):
        is_sum = False
        for column in (Column("", "number", decimal="."), Column("", "number", decimal=",")):
            values, total = column.read(cells.gather(above))[0], column.parse(row[position])
            values = values[~np.isnan(values)]
            if total and len(values) > 1:
                is_sum |= abs(values.sum() - total) <= MAX_ROUNDING_ERROR * abs(total)
                is_large |= len(values) > 4 and abs(total) > 2 * np.abs(values).max()
        sums.append(bool(is_sum))
    return sums, is_large
