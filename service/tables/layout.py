"""Where the table lies in a grid: its header, and the titles, totals and notes around it."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.service.notices import Notice
from foldwise.service.tables import limits
from foldwise.service.tables.grid import Grid
from foldwise.service.tables.options import ReadOptions
from foldwise.trainers.cells import PADDING, date_readings, parse_number, unit_of
from foldwise.trainers.columns import name_key, quoted
from foldwise.trainers.data import DataError

Row = list[str]
Mask = NDArray[np.bool_]

_HEAD_ROWS, _TAIL_ROWS = 100, 10
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totale|totaal)\W*", re.IGNORECASE)
_UNIT = re.compile(r"[\[(].*[\])]|[-%$€£]")


@dataclass(frozen=True)
class Layout:
    positions: dict[str, int]  # each column's name, and its place in the grid
    is_data: Mask  # for each row of the grid
    has_header: bool
    notices: list[Notice]


def default_name(position: int) -> str:
    return f"column_{position + 1}"


def named_layout(grid: Grid, names: Sequence[str]) -> Layout:
    """The layout of a format that keeps names apart from rows."""
    limits.check_shape(grid.height, len(names))
    positions, notices = _name_columns(dict(enumerate(names)))
    return Layout(positions, np.ones(grid.height, bool), True, notices)


def find_layout(
    grid: Grid, options: ReadOptions, expected: Collection[str], *, delimited: bool = False
) -> Layout:
    width = len(grid.schema)
    is_data = _filled_rows(grid)
    filled = np.flatnonzero(is_data)[options.skip_rows or 0 :]
    if not len(filled):
        raise DataError("The file has no rows. Export the table again, or lower `skip_rows`.")
    head = _texts(grid, filled[:_HEAD_ROWS])
    top, first = _find_top(head, options, expected)
    tail = _texts(grid, filled[first + 1 :][-_TAIL_ROWS:]) if len(filled) > first + 1 else []
    footer = tail[len(tail) - _count_footer(tail, head[first:]) :]

    body = filled[first : len(filled) - len(footer)]
    is_data[:] = False
    is_data[body] = True
    if expected and len(body):
        # Predictions are pasted beside their rows, so a row of empty cells keeps its place.
        has_cells = np.ones(grid.height, bool)
        if delimited and width > 1:  # unlike a line of spaces
            has_cells = next(grid.columns([1], lambda at: pl.nth(at).is_not_null())).to_numpy()
        start = filled[first - 1] + 1 if first > top else body[0]
        is_data[start : body[-1]] |= has_cells[start : body[-1]]

    has_header = first > top
    if has_header and len(set(head[top]) - {""}) > 1:
        is_data &= ~_rows_like(grid, head[top])  # as in files that were joined end to end
    names = head[top] if has_header else [""] * width
    unnamed = [position for position, name in enumerate(names) if not name]
    used = {
        at: is_filled.to_numpy() & is_data
        for at, is_filled in zip(unnamed, grid.columns(unnamed, _is_filled), strict=True)
    }
    if delimited:
        fields = sum(cell is not None for cell in grid.rows(int(filled[top]), 1).row(0))
        names = _fit_long_rows(grid, names, fields, used, is_data)
    # Empty margins are no columns; but with no header, an empty column keeps the others' places.
    last = max((at for at in used if used[at].any() or default_name(at) in expected), default=0)
    positions, notices = _name_columns(
        {
            at: name
            for at, name in enumerate(names)
            if name or at not in used or used[at].any() or (not has_header and at <= last)
        }
    )
    if skipped := [*head[:top], *head[top + 1 : first], *footer]:
        shown = ", ".join(quoted(" ".join(filter(None, row))) for row in skipped[:5])
        message = (
            f"{len(skipped)} row(s) around the table were taken for titles, units, totals or "
            f"notes and left out: {shown}. Set `skip_rows` if the table starts elsewhere."
        )
        notices.append(Notice(code="skipped_rows", column=None, message=message))
    if not has_header and options.header is None:
        message = (
            f"The first row looks like data, so the columns are named {default_name(0)} and so "
            "on. Set `header` to true if it holds their names."
        )
        notices.append(Notice(code="no_header", column=None, message=message))
    return Layout(positions, is_data, has_header, notices)


def _fit_long_rows(
    grid: Grid, names: Row, fields: int, used: dict[int, Mask], is_data: Mask
) -> Row:
    """Refuse rows with more fields than the first, whose cells may have slid to the right."""
    overflow = np.zeros(grid.height, bool)
    for position in range(fields, len(names)):
        overflow |= used[position]
    if not overflow.any():
        return names
    if 1 < fields == len(names) - 1 and names[0] and overflow.sum() > is_data.sum() / 2:
        leading = next(grid.columns([0])).filter(pl.Series(is_data))
        if leading.is_unique().all() and (leading[0] == "1" or _is_value(leading[0]) is False):
            return ["", *names[:-1]]  # R's write.table gives row names no heading
    at = int(overflow.argmax())
    cells = ", ".join(cell for cell in grid.rows(at, 1).row(0) if cell is not None)
    raise DataError(
        f"Row {is_data[: at + 1].sum()} ({quoted(cells)}) has more fields than the {fields} at the "
        "top of the table. Put quotes around cells that contain the delimiter, or set the "
        "`delimiter` or `skip_rows` option."
    )


def _trimmed(position: int) -> pl.Expr:
    return pl.nth(position).fill_null("").str.strip_chars(PADDING)


def _is_filled(position: int) -> pl.Expr:
    return _trimmed(position) != ""


def _filled_rows(grid: Grid) -> Mask:
    filled = np.zeros(grid.height, bool)
    for is_filled in grid.columns(range(len(grid.schema)), _is_filled):
        filled |= is_filled.to_numpy()
        if (~filled).sum() <= _TAIL_ROWS:  # few enough to look at one by one
            for at in np.flatnonzero(~filled):
                filled[at] = any(_texts(grid, np.array([at]))[0])
            break
    return filled


def _rows_like(grid: Grid, row: Row) -> Mask:
    alike = np.ones(grid.height, bool)
    for is_same in grid.columns(range(len(row)), lambda at: _trimmed(at) == row[at]):
        alike &= is_same.to_numpy()
        if alike.sum() <= 1:
            return np.zeros(grid.height, bool)
    return alike


def _texts(grid: Grid, rows: NDArray[np.intp]) -> list[Row]:
    # Read in runs, as any number of empty rows may lie between two filled ones.
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    found = [row for run in runs for row in grid.rows(int(run[0]), len(run)).rows()]
    return [[(cell or "").strip(PADDING) for cell in row] for row in found]


@lru_cache(maxsize=4096)
def _is_value(cell: str) -> bool | None:
    """True for a number or date, False for a word, None for a blank."""
    number = parse_number(cell, unit=unit_of(cell) if " " in cell else "")
    if number is not None and math.isnan(number):
        return None
    return number is not None or bool(date_readings(cell))


def _find_top(head: list[Row], options: ReadOptions, expected: Collection[str]) -> tuple[int, int]:
    """The table's first row, and its first row of data: the same one if there is no header."""
    kinds = [[_is_value(cell) for cell in row] for row in head]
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
        # In a file to predict for, words among numbers are better refused than passed over.
        if units and (is_marked or (words[top + 1] > 1 and not expected)):
            return top, top + 2
    return top, top + 1


def _first_full_row(head: list[Row], words: list[int]) -> int:
    """Pass over titles and export details, which fill fewer cells than a header does."""
    sizes = [sum(map(bool, row)) for row in head]
    usual = sorted(sizes)[len(sizes) // 2]
    top = next(at for at, size in enumerate(sizes) if size > usual / 2)
    for at in range(top + 1, min(top + 10, len(head) - 1)):
        # An unnamed first column holds row names, and is no sign of a title.
        names_so_far = len(set(head[top]) - {""}) + (not head[top][0])
        is_wordy = not any(map(_is_value, head[at])) or words[at] > words[top]
        is_fuller = len(set(head[at]) - {""}) > names_so_far
        if is_fuller and is_wordy and (words[at] or sizes[top] <= 2 < sizes[at] == max(sizes)):
            top = at
        elif sizes[at] >= usual and not words[at]:
            break
    return top


def _is_header(rows: list[Row], numeric: list[int]) -> bool:
    """Whether the first row holds names, which may be numbers, or data, which may have slips."""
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
    words = [first[at] for at in numeric if _is_value(first[at]) is False]
    if words:
        are_slips = any(recurs) or all(_is_value(word.split()[-1]) for word in words)
        return not (are_slips and len(words) < len(numeric) / 2)
    numbers = [int(first[at]) for at in numeric if re.fullmatch(r"\d{1,4}", first[at])]
    if len(numbers) == len(numeric) > 1 and {b - a for a, b in pairwise(numbers)} == {1}:
        is_years = all(1800 < number < 2200 for number in numbers)
        if is_years or (numbers[0] == 0 and len(numbers) > 2):  # the latter as pandas writes
            return True
    return bool(recurs) and not any(recurs)


def _count_footer(tail: list[Row], body: list[Row]) -> int:
    """How many of the last rows are totals or notes."""
    seen = Counter(cell for row in body for cell in set(row))
    usual = np.median([sum(map(bool, row)) for row in body]) if body else 0
    for count, row in enumerate(reversed(tail)):
        label, *rest = filter(None, row)
        is_total = _TOTAL.fullmatch(label) and all(_is_value(cell) is not False for cell in rest)
        is_prose = _is_value(label) is False and bool(re.search(r"^#|:|( \S+){3}", label[:200]))
        is_note = not rest and ((is_prose and usual > 2) or label == "```")
        if seen[label] > 1 or not (is_total or is_note):
            return count
    return len(tail)


def _name_columns(names: dict[int, str]) -> tuple[dict[str, int], list[Notice]]:
    tidy = {at: unicodedata.normalize("NFC", name.strip(PADDING)) for at, name in names.items()}
    taken = set(tidy.values())
    positions: dict[str, int] = {}
    notices = []
    for position, given in tidy.items():
        name = stem = given or default_name(position)
        copy = 1
        while name in positions or (name != given and name in taken):
            copy += 1
            name = f"{stem}_{copy}"
        if given and name != given:
            message = f"More than one column is named {given!r}, so a later one is now {name!r}."
            notices.append(Notice(code="renamed", column=name, message=message))
        positions[name] = position
    return positions, notices
