"""Candidates for a split: columns that could hold a row's time, or an entity such as a patient.

Planning then tests whether a split by one of them is harder than a random split.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from foldwise.trainers.data.cell_parsing import SECONDS_PER_DAY
from foldwise.trainers.data.column_names import match_names
from foldwise.trainers.data.columns import Column, Values
from foldwise.trainers.data.types import Rows

from .columns import name_hints as hints
from .columns.categories import find_categories
from .columns.column_types import count_distinct
from .columns.features import ColumnOverride
from .columns.name_hints import entity_noun, mentions, names_entity
from .ingest import Table
from .load import Examples
from .readers.chunked import ChunkedTable

# An entity that is not named as one is looked for only among the first columns.
MAX_UNNAMED_COLUMNS = 30
# Keys usually come first in a table, or else are numbered with few gaps.
MAX_KEY_POSITION, MIN_KEY_DENSITY = 2, 0.5
MAX_BLANK_SHARE = 0.2
MIN_PANEL_SHARE, MIN_UNIQUE_SHARE = 0.5, 0.9
# Three folds by time need five times; three by group leave one group to train on.
MIN_TIMES, MIN_NAMED_ENTITIES, MIN_ENTITIES = 5, 5, 15
MIN_ROWS_PER_NAMED_ENTITY, MIN_ROWS_PER_ENTITY = 1.1, 3
MAX_ROWS_FOR_ATTRIBUTES, MAX_PAIRS_FOR_ATTRIBUTES = 3_000, 300
# The share of steps from row to row that must go one way in time. A table sorted by entity steps
# back once for each entity.
MIN_ORDERED_SHARE = 0.75
MIN_SECONDS_OF_BIRTHS = 30 * 365 * SECONDS_PER_DAY

# An id only tells entities apart. A word may be an ordinary category instead, such as a town, and a
# number may be a measurement, such as horsepower.
Appearance = Literal["id", "word", "number"]


@dataclass(frozen=True)
class TimeColumn:
    name: str
    times: Values  # for each example; NaN is missing


@dataclass(frozen=True)
class EntityColumn:
    name: str
    groups: Rows  # for each example, numbered from 0; blanks are one group
    looks_like: Appearance


def find_split_columns(
    table: Table, examples: Examples, overrides: Mapping[str, ColumnOverride]
) -> tuple[list[TimeColumn], list[EntityColumn]]:
    """The likeliest come first. Dropped columns count too, since their rows are still related."""
    columns = {
        position: column
        for position, column in enumerate(table.info.columns)
        if column.name not in examples.schema.targets
        and column.kind not in ("text", "image")
        and column.missing <= MAX_BLANK_SHARE * table.info.rows
        and (
            position < MAX_UNNAMED_COLUMNS
            or column.kind == "date"
            or mentions(column.name, hints.TIMES)
            or names_entity(column.name)
        )
    }
    spellings = match_names(overrides, [column.name for column in table.info.columns])
    dates = {name for asked, name in spellings.items() if overrides[asked].kind == "date"}
    rows = examples.source_rows
    times: list[TimeColumn] = []
    counters: list[TimeColumn] = []
    repeated: list[EntityColumn] = []
    first_rows = []
    all_cells = ChunkedTable(table.file).columns(list(columns))
    for (position, column), cells in zip(columns.items(), all_cells, strict=True):
        if column.kind == "category":
            codes = find_categories(column, cells).codes
            values = np.where(codes < 0, np.nan, codes)[rows]
        else:
            values = column.values(cells)[rows]
        first_rows.append(np.nan_to_num(values[:MAX_ROWS_FOR_ATTRIBUTES], nan=-np.inf))
        read_as = replace(column, kind="date") if column.name in dates else column
        if column.kind != "category" and _could_be_time(read_as, values):
            is_calendar = _is_record_time(read_as, values)
            (times if is_calendar else counters).append(TimeColumn(column.name, values))
        elif _could_be_entity(read_as, values):
            groups = np.unique(values, return_inverse=True)[1]
            repeated.append(EntityColumn(column.name, groups, _looks_like(column, position, cells)))
    # A store's week 5 is also every other store's, which a patient's week 5 is not.
    things = [each for each in repeated if mentions(each.name, hints.THINGS)]
    times += [each for each in counters if any(is_panel(each, thing) for thing in things)]
    entities = [
        each
        for each in repeated
        if names_entity(each.name)
        or any(is_panel(time, each) for time in times if mentions(each.name, hints.THINGS))
        or _are_contiguous(each.groups)
        or _has_attributes(each.groups[:MAX_ROWS_FOR_ATTRIBUTES], np.column_stack(first_rows))
    ]
    # Dates before numbers, then the finest, such as a timestamp before its day.
    kinds = {column.name: column.kind for column in columns.values()}
    times.sort(key=lambda each: (kinds[each.name] != "date", -count_distinct(each.times)))
    entities.sort(key=lambda each: (not entity_noun(each.name), -each.groups.max()))
    return times, entities


def is_panel(time: TimeColumn, entity: EntityColumn, one_row_each: bool = True) -> bool:
    """Whether most entities have a row at most times, as countries by year do."""
    times, entities = np.unique(time.times, return_inverse=True)[1], entity.groups.max() + 1
    pairs = np.unique(times * entities + entity.groups)
    is_full = np.median(np.bincount(pairs // entities)) >= MIN_PANEL_SHARE * entities
    return bool(is_full) and (not one_row_each or len(pairs) >= MIN_UNIQUE_SHARE * len(times))


def _could_be_time(column: Column, values: Values) -> bool:
    is_time = column.kind == "date" or mentions(column.name, hints.TIMES)
    is_id = column.kind != "date" and names_entity(column.name)
    is_excluded = is_id or mentions(column.name, hints.ORIGINS)
    return is_time and not is_excluded and count_distinct(values) >= MIN_TIMES


def _is_record_time(column: Column, values: Values) -> bool:
    """Whether it says when a row was recorded, and not how old its subject is."""
    known = values[~np.isnan(values)]
    distinct, counts = np.unique(known, return_counts=True)
    steps = np.sign(np.diff(known))
    ordered = max((steps > 0).sum(), (steps < 0).sum()) / np.count_nonzero(steps)
    is_unix_time = 6e8 < distinct[0] <= distinct[-1] < 4e9 or 6e11 < distinct[0] < 4e12
    if column.kind == "date":
        # Dates of birth are scattered over decades, at uneven gaps and in no order.
        gaps = np.diff(distinct)
        is_scattered = gaps.sum() > MIN_SECONDS_OF_BIRTHS and gaps.std() > gaps.mean() / 2
        return bool(ordered >= MIN_ORDERED_SHARE or not is_scattered)
    if 1_800 < distinct[0] <= distinct[-1] < 2_200:
        # A panel has as many rows in every year; a car's year of make is neither that nor in order.
        return bool(ordered >= MIN_ORDERED_SHARE or counts.min() == counts.max())
    # Other numbers must be sorted throughout. Ones that restart count each entity's own days.
    return bool(is_unix_time or ordered == 1)


def _could_be_entity(column: Column, values: Values) -> bool:
    name = column.name
    is_named = names_entity(name)
    is_measure = column.kind == "number" and (
        column.missing or mentions(name, hints.AMOUNTS | hints.TIMES)
    )
    if column.kind == "date" or (is_measure and not is_named) or mentions(name, hints.KINDS):
        return False
    known = values[~np.isnan(values)]
    min_count = MIN_NAMED_ENTITIES if entity_noun(name) else MIN_ENTITIES
    max_count = len(known) / (MIN_ROWS_PER_NAMED_ENTITY if is_named else MIN_ROWS_PER_ENTITY)
    return not (known % 1).any() and min_count <= len(np.unique(known)) <= max_count


def _looks_like(column: Column, position: int, cells: pl.Series) -> Appearance:
    if names_entity(column.name):
        return "id"
    values: list[Any] = find_categories(column, cells).values
    if column.kind == "category":
        return "id" if all(re.search(r"\d", str(each)) for each in values[:100]) else "word"
    is_dense = len(values) >= MIN_KEY_DENSITY * (values[-1] - values[0])
    return "id" if is_dense or position <= MAX_KEY_POSITION else "number"


def _are_contiguous(groups: Rows) -> bool:
    """Whether the file has each group's rows in a run or two."""
    return bool(np.count_nonzero(np.diff(groups)) < 2 * (groups.max() + 1))


def _has_attributes(groups: Rows, table: Values) -> bool:
    """Whether a column fixes two others, as a patient does age and sex, yet not all of them."""
    order = np.argsort(groups, kind="stable")
    same = np.flatnonzero(groups[order][1:] == groups[order][:-1])
    if len(same) < MIN_ENTITIES:
        return False
    same = same[:: max(1, len(same) // MAX_PAIRS_FOR_ATTRIBUTES)]
    a, b = table[order[same]], table[order[same + 1]]
    is_fixed = (a == b).all(axis=0)
    varies = (a != np.roll(a, len(a) // 2, axis=0)).mean(axis=0) > 0.2
    return bool(3 <= (is_fixed & varies).sum() < varies.sum())  # the column itself is among them
