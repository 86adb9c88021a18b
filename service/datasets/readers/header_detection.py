"""Where the table lies in a grid: its header, and the titles, totals and notes around it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.trainers.data.column_names import (
    default_name,
    match_names,
    name_key,
    tidy_name,
    unique_names,
)
from foldwise.trainers.data.messages import quoted
from foldwise.trainers.data.schema import Feature
from foldwise.trainers.data.types import DataError

from ...schemas.warnings import JobWarning
from . import limits, stray_rows
from .chunked import ChunkedTable
from .footers import count_footer
from .options import ReadOptions
from .raw_rows import Mask, Row, is_filled, is_value, quoted_rows, rows_at, trimmed

_HEAD_ROWS, _TAIL_ROWS = 100, 10
_UNIT = re.compile(r"[\[(].*[\])]|[-%$€£]")


@dataclass(frozen=True)
class TableLayout:
    positions: dict[str, int]  # each column's name, and its place in the grid
    is_data: Mask  # for each row of the grid
    has_header: bool
    warnings: list[JobWarning]


def named_layout(grid: ChunkedTable, names: Sequence[str]) -> TableLayout:
    """The layout of a format that keeps names apart from rows."""
    limits.check_shape(grid.height, len(names))
    positions, warnings = _name_columns(dict(enumerate(names)))
    return TableLayout(positions, np.ones(grid.height, bool), True, warnings)


def find_layout(
    grid: ChunkedTable,
    options: ReadOptions,
    features: Sequence[Feature],
    *,
    delimited: bool = False,
) -> TableLayout:
    """`features` are a model's, when the file is one to predict for."""
    expected = {feature.column.name: feature for feature in features}
    is_data = _filled_rows(grid)
    filled = np.flatnonzero(is_data)[options.skip_rows or 0 :]
    if not len(filled):
        raise DataError("The file has no rows. Export the table again, or lower `skip_rows`.")
    head = rows_at(grid, filled[:_HEAD_ROWS])
    top, first = _find_top(head, options, expected)
    has_header = first > top
    names = head[top] if has_header else [""] * len(grid.schema)
    places = unique_names(dict(enumerate(names)))
    inputs = {places[own]: expected[name] for name, own in match_names(expected, places).items()}
    tail = rows_at(grid, filled[first + 1 :][-_TAIL_ROWS:]) if len(filled) > first + 1 else []
    count = count_footer(grid, filled[first:], head[first:], tail, inputs if expected else None)
    footer, body = tail[len(tail) - count :], filled[first : len(filled) - count]

    is_data[:] = False
    is_data[body] = True
    if has_header and len(set(names) - {""}) > 1:
        is_data &= ~_rows_like(grid, names)  # as in files that were joined end to end
    fields = sum(cell is not None for cell in grid.rows(int(filled[top]), 1).row(0))
    strays = stray_rows.find_strays(grid, is_data, head[first:], fields, bool(expected))
    is_data[list(strays)] = False
    if expected:
        # Every row gets an answer, and predictions are pasted beside their rows.
        start = filled[first - 1] + 1 if has_header else body[0]
        end = body[-1] if footer else grid.height - delimited  # before the end mark
        is_data[start:end] |= _empty_rows(grid, filled, delimited)[start:end]

    unnamed = [position for position, name in enumerate(names) if not name]
    used = {
        at: has_text.to_numpy() & is_data
        for at, has_text in zip(unnamed, grid.columns(unnamed, is_filled), strict=True)
    }
    if delimited:
        names = _fit_long_rows(grid, names, fields, used, is_data)
    # Empty margins are no columns; but with no header, an empty column keeps the others' places.
    last = max((at for at in used if used[at].any() or default_name(at) in expected), default=0)
    empty = {at for at in used if not used[at].any() and (has_header or at > last)}
    positions, warnings = _name_columns({at: n for at, n in enumerate(names) if at not in empty})
    if skipped := [*head[:top], *head[top + 1 : first], *footer]:
        message = (
            f"{len(skipped)} row(s) around the table were taken for titles, units, totals or notes "
            f"and left out: {quoted_rows(skipped)}. Set `skip_rows` if the table starts elsewhere."
        )
        warnings.append(JobWarning(code="skipped_rows", message=message))
    warnings += stray_rows.warnings(strays, is_data)
    if not has_header and options.header is None:
        message = (
            f"The first row looks like data, so the columns are named {default_name(0)} and so "
            "on. Set `header` to true if it holds their names."
        )
        warnings.append(JobWarning(code="no_header", message=message))
    return TableLayout(positions, is_data, has_header, warnings)


def _fit_long_rows(
    grid: ChunkedTable, names: Row, fields: int, used: dict[int, Mask], is_data: Mask
) -> Row:
    """Refuse rows with more fields than the first, whose cells may be shifted to the right."""
    overflow = np.zeros(grid.height, bool)
    for position in range(fields, len(names)):
        overflow |= used[position]
    if not overflow.any():
        return names
    if 1 < fields == len(names) - 1 and names[0] and overflow.sum() > is_data.sum() / 2:
        leading = grid.column(0).filter(pl.Series(is_data))
        if leading.is_unique().all() and (leading[0] == "1" or is_value(leading[0]) is False):
            return ["", *names[:-1]]  # R's write.table gives row names no heading
    at = int(overflow.argmax())
    cells = ", ".join(cell for cell in grid.rows(at, 1).row(0) if cell is not None)
    raise DataError(
        f"Row {is_data[: at + 1].sum()} ({quoted(cells)}) has more fields than the {fields} at the "
        "top of the table. Put quotes around cells that contain the delimiter, or set the "
        "`delimiter` or `skip_rows` option."
    )


def _filled_rows(grid: ChunkedTable) -> Mask:
    filled = np.zeros(grid.height, bool)
    for has_text in grid.columns(range(len(grid.schema)), is_filled):
        filled |= has_text.to_numpy()
        if (~filled).sum() <= _TAIL_ROWS:  # few enough to look at one by one
            for at in np.flatnonzero(~filled):
                filled[at] = any(rows_at(grid, np.array([at]))[0])
            break
    return filled


def _empty_rows(grid: ChunkedTable, filled: NDArray[np.intp], delimited: bool) -> Mask:
    """Rows of empty cells, unlike lines of spaces."""
    is_empty = np.ones(grid.height, bool)
    if delimited and len(grid.schema) > 1:
        is_empty = grid.column(1, lambda at: pl.nth(at).is_not_null()).to_numpy().copy()
    is_empty[filled] = False
    return is_empty


def _rows_like(grid: ChunkedTable, row: Row) -> Mask:
    alike = np.ones(grid.height, bool)
    for is_same in grid.columns(range(len(row)), lambda at: trimmed(at) == row[at]):
        alike &= is_same.to_numpy()
        if alike.sum() <= 1:
            return np.zeros(grid.height, bool)
    return alike


def _find_top(head: list[Row], options: ReadOptions, expected: Collection[str]) -> tuple[int, int]:
    """The table's first row, and its first row of data: the same one if there is no header."""
    kinds = [[is_value(cell) for cell in row] for row in head]
    lower = zip(*kinds[len(head) // 2 :], strict=True)
    numeric = [at for at, cells in enumerate(lower) if cells.count(True) > 2 * cells.count(False)]
    words = [sum(row[at] is False for at in numeric) for row in kinds]

    keys = {name_key(name) for name in expected}
    matches = [len(keys & {name_key(cell) for cell in row}) for row in head] if keys else [0]
    by_position = bool(expected) and not any(matches)
    by_position = by_position and all(re.fullmatch(r"column_\d+", name) for name in expected)
    top = int(np.argmax(matches)) if any(matches) else _first_full_row(head, words)
    if by_position:  # a sparse row of data is no title
        top = next((at for at in range(top) if any(kinds[at])), top)
    if options.skip_rows is not None:
        top = 0

    has_header = options.header
    if has_header is None and expected:
        has_header = not by_position
    if has_header is None:
        has_header = _is_header(head[top:], numeric)
    if not has_header:
        return top, top
    if top + 2 < len(head) and not any(kinds[top + 1]):
        units = [head[top + 1][at] for at in numeric if head[top + 1][at]]
        is_marked = all(_UNIT.fullmatch(cell) for cell in head[top + 1] if cell)
        is_marked &= not expected or bool(set(head[top + 1]) - {"", "-"})  # or a row of gaps
        # In a file to predict for, words among numbers are better refused than skipped.
        if units and (is_marked or (words[top + 1] > 1 and not expected)):
            return top, top + 2
    return top, top + 1


def _first_full_row(head: list[Row], words: list[int]) -> int:
    """Skip titles and export details, which fill fewer cells than a header does."""
    sizes = [sum(map(bool, row)) for row in head]
    usual = sorted(sizes)[len(sizes) // 2]
    top = next(at for at, size in enumerate(sizes) if size > usual / 2)
    for at in range(top + 1, min(top + 10, len(head) - 1)):
        # An unnamed first column holds row names, and is no sign of a title.
        names_so_far = len(set(head[top]) - {""}) + (not head[top][0])
        is_wordy = not any(map(is_value, head[at])) or words[at] > words[top]
        is_fuller = len(set(head[at]) - {""}) > names_so_far
        if is_fuller and is_wordy and (words[at] or sizes[top] <= 2 < sizes[at] == max(sizes)):
            top = at
        elif sizes[at] >= usual and not words[at]:
            break
    return top


def _is_header(rows: list[Row], numeric: list[int]) -> bool:
    """Whether the first row holds names, which may be numbers, or data, which may have typos."""
    first, *others = rows
    if not others:
        return True
    # A name does not recur in its own column, as a category does.
    recurs = [
        first[at] in cells
        for at, cells in enumerate(zip(*others, strict=True))
        if at not in numeric and first[at] and len(set(cells)) < len(cells) / 4
    ]
    if not numeric:
        return sum(recurs) <= len(recurs) / 2
    words = [first[at] for at in numeric if is_value(first[at]) is False]
    if words:
        are_typos = any(recurs) or all(is_value(word.split()[-1]) for word in words)
        return not (are_typos and len(words) < len(numeric) / 2)
    numbers = [int(first[at]) for at in numeric if re.fullmatch(r"\d{1,4}", first[at])]
    if len(numbers) == len(numeric) > 1 and {b - a for a, b in pairwise(numbers)} == {1}:
        is_years = all(1800 < number < 2200 for number in numbers)
        if is_years or (numbers[0] == 0 and len(numbers) > 2):  # the latter as pandas writes
            return True
    return bool(recurs) and not any(recurs)


def _name_columns(names: dict[int, str]) -> tuple[dict[str, int], list[JobWarning]]:
    positions, warnings = unique_names(names), []
    for name, position in positions.items():
        if (given := tidy_name(names[position])) and name != given:
            message = f"More than one column is named {given!r}, so a later one is now {name!r}."
            warnings.append(JobWarning(code="renamed", column=name, message=message))
    return positions, warnings
