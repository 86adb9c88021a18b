"""Data frames, as files and as JSON that read back with the same values."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from foldwise.trainers.data.frame_columns import columns_of_frame, named_columns

from ..errors import Invalid

# What `infer_dtype` calls the columns of Python objects that have a type in Parquet.
_TYPED_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_TYPED_OBJECTS |= {"datetime", "datetime64", "timedelta", "timedelta64"}


def are_records(rows: Any) -> bool:
    return isinstance(rows, list | tuple) and bool(rows) and isinstance(rows[0], Mapping)


def as_frame(rows: Any) -> pd.DataFrame:
    """From pandas, Polars, Arrow, an array, a batch of images, or a list of rows."""
    if isinstance(rows, np.ndarray) and rows.ndim > 2:
        return pd.DataFrame({"x": list(rows)})
    rows = rows.to_arrow() if hasattr(rows, "to_arrow") else rows
    # By default, pandas rounds long integers to floats wherever one of them is missing.
    if isinstance(rows, pa.Table):
        return rows.to_pandas(integer_object_nulls=True)
    rows = rows.to_pandas() if hasattr(rows, "to_pandas") else rows
    return pd.DataFrame(rows, dtype=object if isinstance(rows, list | tuple) else None)


def to_file(frame: pd.DataFrame) -> bytes:
    """Parquet, or .npz if a column holds images."""
    columns = named_columns(frame.reset_index(drop=True))
    images = [name for name, cells in columns.items() if len(cells) and _is_image(cells.iloc[0])]
    file = io.BytesIO()
    if images:
        # Not `numpy.savez`, which would take a column named "file" for its own argument.
        with zipfile.ZipFile(file, "w") as archive:
            for name, cells in columns.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, _as_array(cells, name in images), allow_pickle=False)
    else:
        plain = {name: plain_column(cells) for name, cells in columns.items()}
        pd.DataFrame(plain, copy=False).to_parquet(file, index=False)
    return file.getvalue()


def plain_column(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """Convert to numbers, booleans, timestamps, durations, text, or categories of those."""
    dtype = cells.dtype
    if isinstance(dtype, pd.SparseDtype):
        return plain_column(cells.sparse.to_dense())
    if isinstance(dtype, pd.PeriodDtype):
        return cells.dt.start_time
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
        return plain_column(pa.array(cells).to_pandas())
    if isinstance(dtype, pd.CategoricalDtype):
        return _plain_categories(cells)
    if isinstance(dtype, pd.IntervalDtype) or dtype.kind in "cS":
        return _as_text(cells)
    if not pd.api.types.is_object_dtype(dtype):
        return cells
    kind = pd.api.types.infer_dtype(cells.dropna())
    if kind in _TYPED_OBJECTS:
        with suppress(pa.ArrowException, OverflowError):
            return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells, from_pandas=True)))
    return cells.map(_json_cell, na_action="ignore") if kind == "period" else _as_text(cells)


def _plain_categories(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    categories = plain_column(pd.Series(cells.cat.categories))
    if categories.dtype.kind in "mM":  # as a category, an unseen date or duration would be lost
        return pd.Series(categories.array.take(cells.cat.codes.to_numpy(), allow_fill=True))
    if not categories.is_unique:  # such as 1 and "1"
        return _as_text(cells).astype("category")
    return cells.cat.rename_categories(categories.tolist())


def _as_text(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    return cells.astype(object).map(str, na_action="ignore").astype("string")


def as_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    columns = columns_of_frame(frame)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def to_json(rows: Sequence[Mapping[Any, Any]]) -> str:
    """Unlike `DataFrame.to_json`, which rounds numbers and fails on many types."""
    return json.dumps({"rows": rows}, default=_json_cell, separators=(",", ":"))


def _json_cell(cell: Any) -> Any:
    if cell is pd.NA or cell is pd.NaT:
        return None
    if isinstance(cell, timedelta | np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    if isinstance(cell, np.ndarray | np.number | np.bool_):
        return cell.tolist()
    if isinstance(cell, Decimal):
        return int(cell) if cell.is_finite() and cell == int(cell) else float(cell)
    return str(cell.start_time if isinstance(cell, pd.Period) else cell)


def can_send_as_file(frame: pd.DataFrame) -> bool:
    """False if it has images that are flattened, or differ in shape."""
    nested = [cells for _, cells in frame.items() if isinstance(cells.iloc[0], list | np.ndarray)]
    return all(_is_image(cells.iloc[0]) and len(set(map(_shape, cells))) == 1 for cells in nested)


def _shape(cell: Any) -> tuple[int, ...]:
    return (len(cell), *_shape(cell[0])) if isinstance(cell, list) and cell else np.shape(cell)


def _is_image(cell: Any) -> bool:
    if isinstance(cell, list):
        return bool(cell) and isinstance(cell[0], list)
    return isinstance(cell, np.ndarray) and cell.ndim > 1


def _as_array(cells: "pd.Series[Any]", holds_images: bool) -> np.ndarray:
    if not holds_images:
        # An array has no categories, so they go as their values.
        is_categorical = isinstance(cells.dtype, pd.CategoricalDtype)
        cells = plain_column(cells.astype(object) if is_categorical else cells)
        if cells.dtype.kind in "biuf" and not cells.hasnans:
            return np.array(cells.tolist())
        if cells.dtype.kind in "iuf":
            return cells.to_numpy(float, na_value=np.nan)
        return _as_text(cells).to_numpy(str, na_value="")
    try:
        return np.stack(cells.tolist())
    except ValueError:
        raise Invalid(
            f"The images of column {cells.name!r} differ in shape. Make them alike, or upload a "
            "folder of files."
        ) from None


def trial_frame(trials: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.json_normalize([{k: v for k, v in t.items() if v is not None} for t in trials])
