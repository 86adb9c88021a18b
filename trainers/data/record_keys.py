"""JSON records that spell a key differently, once they have been gathered into columns."""

import difflib
from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .cell_parsing import text_of
from .column_names import name_key
from .columns import Cells, map_cells
from .schema import Schema
from .types import DataError

# By difflib's ratio, under which `prize` and `price` score 0.8.
MIN_MISSPELLING_SIMILARITY = 0.8


def merge_keys(
    schema: Schema, columns: Mapping[str, Cells], first_row: int = 0
) -> dict[str, Cells]:
    """One column for all spellings of a key. A misspelt key is refused.

    Two columns that are ever filled in the same row are different columns, and stay so.
    """
    merged = dict(columns)
    wanted = {name_key(each.column.name): each.column.name for each in schema.features}
    known = {*schema.targets, *(each.column.name for each in schema.features)}
    for other in (name for name in columns if name not in known):
        key = name_key(other)
        if key in wanted and wanted[key] not in merged:
            merged[wanted[key]] = merged.pop(other)
    for other in [name for name in merged if name not in known]:
        key = name_key(other)
        for near in difflib.get_close_matches(key, wanted, 1, MIN_MISSPELLING_SIMILARITY):
            if (name := wanted[near]) not in merged:
                continue
            has_own, has_other = _is_filled(merged[name]), _is_filled(merged[other])
            if (has_own & has_other).any() or not has_other.any():
                continue
            if near == key:
                pairs = zip(merged[name], merged[other], has_other, strict=True)
                merged[name] = [second if is_second else own for own, second, is_second in pairs]
            elif has_own.any():
                raise DataError(
                    f"Row {first_row + has_other.argmax() + 1} has {other!r} where other rows "
                    f"have {name!r}. Correct that key."
                )
    return merged


def _is_filled(cells: Cells) -> NDArray[np.bool_]:
    if isinstance(cells, pl.Series):
        return cells.is_not_null().to_numpy()
    return map_cells(lambda cell: isinstance(cell, str) or bool(text_of(cell)), cells, bool)
