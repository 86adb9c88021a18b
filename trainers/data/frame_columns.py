"""A pandas data frame as raw columns, for the client, the estimators and exported models."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .column_names import unique_names


def named_columns(frame: Any) -> dict[str, Any]:
    """Its series, under the names that an upload gives them."""
    columns = [cells for _, cells in frame.items()]
    return {name: columns[at] for name, at in unique_names(dict(enumerate(frame.columns))).items()}


def columns_of_frame(frame: Any) -> dict[str, NDArray[Any]]:
    """Cells keep their type, whatever the dtype."""
    return {name: _cells(column) for name, column in named_columns(frame).items()}


def _cells(column: Any) -> NDArray[Any]:
    # `to_numpy` alone turns nullable and categorical integers into floats if one is missing.
    return (column if isinstance(column.dtype, np.dtype) else column.astype(object)).to_numpy()
