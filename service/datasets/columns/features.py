"""Whether a column is worth giving to a model, and in what form."""

from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from foldwise.trainers.data.cell_parsing import SECONDS_PER_DAY
from foldwise.trainers.data.columns import Column, Kind, Label, Values
from foldwise.trainers.data.messages import listed, quoted
from foldwise.trainers.data.schema import Feature
from foldwise.trainers.data.types import DataError, Rows, Targets
from foldwise.trainers.evaluation.magnitudes import SAFE_IN_FLOAT32, safe_scale

from ...schemas.warnings import JobWarning
from ..readers import limits
from .categories import Categories, as_category, find_categories
from .name_hints import (
    AMOUNTS,
    TIMES,
    mentions,
    names_entity,
    names_identifier,
    names_row_number,
    words_of,
)
from .number_codes import acts_as_code

_YEAR, _WEEK, _DAY = 365.2425, 7.0, 1.0
_MIN_ROWS = 10  # in fewer, any column may have a different value in each
_REASONS = {
    "empty": "has no values",
    "constant": "has the same value in every row",
    "identifier": "only numbers or identifies the rows",
}


class ColumnOverride(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: Kind | None = Field(
        default=None, description="Read the column as this, and keep it even if it looks useless."
    )
    order: list[Label] | None = Field(
        default=None, min_length=1, description="The column's categories, from lowest to highest."
    )
    drop: bool = Field(default=False, description="Leave the column out.")
    embedding: str | None = Field(
        default=None,
        exclude_if=lambda model: model is None,  # so that stored idempotency keys still match
        description="For free text or images, a pretrained model that the operator allows. With "
        "`none`, the `auto` preset chooses none for photos.",
    )


def choose_feature(
    column: Column, cells: pl.Series, override: ColumnOverride
) -> tuple[Feature | None, list[JobWarning]]:
    """The feature to make of a column, or None with the reason."""
    name = column.name
    if override.order and override.kind not in (None, "category"):
        raise DataError(
            f"columns.{name} has an `order` and kind={override.kind}, but only a category has an "
            "order. Remove one of the two."
        )
    embedding = None if override.embedding == "none" else override.embedding or None
    is_text = embedding and column.kind != "image"
    chosen = "category" if override.order else override.kind or ("text" if is_text else None)
    kind = chosen or column.kind
    if (kind == "image") != (column.kind == "image") or (
        embedding and kind not in ("text", "image")
    ):
        raise DataError(
            f"columns.{name} asks for {'an embedding and ' * bool(embedding)}kind={kind}, "
            f"but the column's kind is {column.kind}. Images come only from a zip or .npz file, "
            "and only they and text have embeddings. Remove that entry."
        )
    if kind == "image":
        return Feature(column, embedding=embedding), []
    if column.missing == len(cells) and not override.order:
        return _left_out(name, "empty")
    if kind == "text":
        return Feature(Column(name, "text"), embedding=embedding), []
    if kind == "category":
        return _category_feature(as_category(column, cells), cells, override.order, bool(chosen))
    if column.kind != "date":  # a date is a number too
        column = replace(column, kind=kind)
    try:
        values = column.values(cells)
    except DataError as error:
        raise DataError(f"columns.{name}.kind={kind} does not fit. {error}") from None
    return _number_feature(column, values, forced=bool(chosen))


def as_codes(
    feature: Feature, cells: pl.Series, rows: Rows, targets: Targets
) -> tuple[Feature, list[JobWarning]]:
    """A number column as a category, if the `targets` of those rows show that it holds codes."""
    column, name = feature.column, feature.column.name
    is_plain = column.kind == "number" and not (column.unit or column.notation)
    if not (column.is_verbatim and is_plain) or mentions(name, AMOUNTS | TIMES):
        return feature, []
    # The first rows rule out most columns, which then need not be read whole.
    has_fractions = (column.values(cells[:100]) % 1 > 0).any()
    if has_fractions or not acts_as_code(column.values(cells)[rows], targets):
        return feature, []
    message = (
        f"Column {name!r} was taken for codes, since each of its numbers has an effect unlike its "
        "neighbours'. Set its `kind` under `columns` to number if it holds amounts."
    )
    vocabulary = tuple(find_categories(column, cells).values)
    return Feature(column, vocabulary), [JobWarning(code="codes", column=name, message=message)]


def _left_out(name: str, code: str) -> tuple[None, list[JobWarning]]:
    fix = " Set its `kind` under `columns` to keep it." if code == "identifier" else ""
    message = f"Column {name!r} {_REASONS[code]}, so it was left out.{fix}"
    return None, [JobWarning(code=code, column=name, message=message)]


def _number_feature(
    column: Column, values: Values, forced: bool
) -> tuple[Feature | None, list[JobWarning]]:
    known = values[~np.isnan(values)]
    if not len(known):
        return _left_out(column.name, "empty")
    low, high = float(known.min()), float(known.max())
    if not forced and low == high and len(known) == len(values):
        return _left_out(column.name, "constant")
    if column.kind == "date":
        has_times = (known % SECONDS_PER_DAY).any()
        cycles = (_YEAR, _WEEK, _DAY) if has_times else (_YEAR, _WEEK)
        # A cycle that the table does not cover would only repeat the elapsed time.
        cycles_seen = tuple(days for days in cycles if high - low > days * SECONDS_PER_DAY / 2)
        return Feature(column, offset=low, cycles=cycles_seen), []
    if not forced and _is_identifier(column.name, known, high - low):
        return _left_out(column.name, "identifier")
    is_far_from_zero = min(abs(low), abs(high)) > max(10_000, 10 * (high - low))
    if not column.is_verbatim:
        return Feature(column, offset=low if is_far_from_zero else 0.0), []
    is_far_from_zero |= min(abs(low), abs(high)) > 10_000 * (high - low) > 0
    offset = low if is_far_from_zero else 0.0
    scale = safe_scale(np.array([low, high]) - offset, safe=SAFE_IN_FLOAT32)
    return Feature(column, offset=offset, scale=float(scale)), []


def _is_identifier(name: str, values: Values, span: float) -> bool:
    is_run = span == len(values) - 1 and "year" not in words_of(name)
    is_named = names_identifier(name)
    if not (is_run or is_named or names_row_number(name)):
        return False
    if len(values) < _MIN_ROWS or (values != np.floor(values)).any():
        return False
    distinct = len(np.unique(values))
    # A `sample number` may repeat, but unlike a `Reynolds number` it leaves few integers out.
    may_repeat = names_entity(name) or (is_named and distinct > 0.9 * span)
    return distinct == len(values) or (may_repeat and distinct > max(_MIN_ROWS, 0.4 * len(values)))


def _category_feature(
    column: Column, cells: pl.Series, order: list[Label] | None, forced: bool
) -> tuple[Feature | None, list[JobWarning]]:
    name, filled = column.name, len(cells) - cells.null_count()
    declared, column = column.order, replace(column, order=())
    if not (forced or declared) and filled >= _MIN_ROWS:
        share = 0.4 if names_identifier(name) else 0.9
        if cells.n_unique() > max(_MIN_ROWS - 1, share * filled):
            return _left_out(name, "identifier")
    categories = find_categories(column, cells)
    if order:
        return _ordered_feature(column, cells, categories, order), []
    values = categories.values
    if not values:
        return _left_out(name, "empty")
    if not forced and len(values) == 1 and filled == len(cells):
        return _left_out(name, "constant")
    if declared:
        vocabulary = tuple(each for each in declared if str(each).strip())
        return Feature(column, vocabulary, ordered=True), []
    if len(values) <= limits.MAX_CATEGORIES:
        return Feature(column, tuple(values)), []
    commonest = np.sort(np.argsort(-categories.counts, kind="stable")[: limits.MAX_CATEGORIES])
    message = (
        f"Column {name!r} has {len(values):,} different values. The commonest "
        f"{limits.MAX_CATEGORIES:,} are told apart, and the rest count as missing."
    )
    warning = JobWarning(code="many_categories", column=name, message=message)
    return Feature(column, tuple(values[at] for at in commonest)), [warning]


def _ordered_feature(
    column: Column, cells: pl.Series, categories: Categories, order: list[Label]
) -> Feature:
    field = f"columns.{column.name}.order"
    vocabulary = order
    if column.kind != "category":
        values, unreadable = column.read(order)
        if len(unreadable):
            value = quoted(order[unreadable[0]])
            raise DataError(f"{field} has {value}, which is not a {column.kind}. Remove it.")
        vocabulary = values.tolist()
    feature = Feature(column, tuple(vocabulary), ordered=True)
    if len(set(feature.codes(order).tolist()) - {-1}) < len(order):
        raise DataError(f"{field} has a blank or repeated value: {listed(order)}. List each once.")
    unlisted = np.unique(categories.codes[(feature.codes(cells) < 0) & (categories.codes >= 0)])
    if len(unlisted):
        absent = listed([categories.values[code] for code in unlisted])
        raise DataError(f"{field} lacks {absent}. List each of the column's values.")
    return feature
