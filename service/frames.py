"""Data frames, as files that read back with the same values."""

import io
from typing import Any

import numpy as np
import pandas as pd


def is_images(rows: Any) -> bool:
    return isinstance(rows, np.ndarray) and rows.ndim > 2


def as_frame(rows: Any) -> pd.DataFrame:
    """From pandas, Polars, an array, or a list of rows. Column names become text."""
    if is_images(rows):
        return pd.DataFrame({"x": list(rows)})
    frame = rows.to_pandas() if hasattr(rows, "to_pandas") else pd.DataFrame(rows)
    return frame.rename(columns=str)


def to_parquet(frame: pd.DataFrame) -> bytes:
    # Parquet has one type for each column, and pandas' object columns may mix several.
    mixed = [name for name, kind in frame.dtypes.items() if pd.api.types.is_object_dtype(kind)]
    file = io.BytesIO()
    frame.astype(dict.fromkeys(mixed, "string")).to_parquet(file, index=False)
    return file.getvalue()
