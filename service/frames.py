"""Data frames, as files that read back with the same values."""

import io
import zipfile
from typing import Any

import numpy as np
import pandas as pd

from .errors import Invalid


def as_frame(rows: Any) -> pd.DataFrame:
    """From pandas, Polars, an array, a batch of images, or a list of rows. Names become text."""
    if isinstance(rows, np.ndarray) and rows.ndim > 2:
        return pd.DataFrame({"x": list(rows)})
    frame = rows.to_pandas() if hasattr(rows, "to_pandas") else pd.DataFrame(rows)
    return frame.rename(columns=str)


def to_file(frame: pd.DataFrame) -> bytes:
    """Parquet, or .npz if a column holds images."""
    # Parquet has one type for each column, and pandas' object columns may mix several.
    mixed = [name for name, kind in frame.dtypes.items() if pd.api.types.is_object_dtype(kind)]
    images = [name for name in mixed if len(frame) and _is_image(frame[name].iloc[0])]
    file = io.BytesIO()
    if images:
        # Not `numpy.savez`, which would take a column named "file" for its own argument.
        with zipfile.ZipFile(file, "w") as archive:
            for name, cells in frame.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, _as_array(cells, name in images), allow_pickle=False)
    else:
        frame.astype(dict.fromkeys(mixed, "string")).to_parquet(file, index=False)
    return file.getvalue()


def suits_a_file(frame: pd.DataFrame) -> bool:
    """Images that are flattened, or differ in shape, do not."""
    nested = [cells for _, cells in frame.items() if isinstance(cells.iloc[0], list | np.ndarray)]
    return all(_is_image(cells.iloc[0]) and len(set(map(_sides, cells))) == 1 for cells in nested)


def _sides(cell: Any) -> tuple[int, ...]:
    return (len(cell), *_sides(cell[0])) if isinstance(cell, list) and cell else np.shape(cell)


def _is_image(cell: Any) -> bool:
    if isinstance(cell, list):
        return bool(cell) and isinstance(cell[0], list)
    return isinstance(cell, np.ndarray) and cell.ndim > 1


def _as_array(cells: "pd.Series[Any]", holds_images: bool) -> np.ndarray:
    if not holds_images:
        values = cells.to_numpy()
        return (
            values
            if values.dtype.kind in "biuf"
            else cells.astype("string").to_numpy(str, na_value="")
        )
    try:
        return np.stack(cells.tolist())
    except ValueError:
        raise Invalid(
            f"The images of column {cells.name!r} differ in shape. Make them alike, or upload a "
            "folder of files."
        ) from None
