"""Parquet files, with the types that pandas and Arrow declare in their metadata."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.trainers.data.columns import Label

from . import limits
from .chunked import ChunkedTable


def read_parquet(source: Path, scratch: Path) -> tuple[ChunkedTable, dict[int, tuple[Label, ...]]]:
    """The table, and the position of each categorical column with its order, if it has one."""
    grid = ChunkedTable(source)
    limits.check_shape(grid.height, len(grid.schema))
    # Parquet itself keeps only categories of text. pandas records the others in the metadata.
    noted = _pandas_categories(source)
    orders = {
        position: _order(source, position, noted.get(name, False))
        for position, (name, dtype) in enumerate(grid.schema.items())
        if dtype in (pl.Categorical, pl.Enum) or (name in noted and not dtype.is_temporal())
    }
    plain = [
        _plain(grid, position, name).alias(name)
        for position, (name, dtype) in enumerate(grid.schema.items())
        if isinstance(dtype, pl.BaseExtension)
    ]
    if plain:
        grid.scan.with_columns(plain).sink_parquet(scratch, compression="uncompressed")
    return ChunkedTable(scratch) if plain else grid, orders


def _pandas_categories(source: Path) -> dict[str, bool]:
    """Each categorical column, and whether it is ordered."""
    try:
        with source.open("rb") as file:
            columns = json.loads(pl.read_parquet_metadata(file)["pandas"])["columns"]
        return {
            each["field_name"]: bool(each["metadata"]["ordered"])
            for each in columns
            if each["pandas_type"] == "categorical"
        }
    except (KeyError, TypeError, ValueError):  # not written by pandas
        return {}


def _order(source: Path, position: int, is_noted_as_ordered: bool) -> tuple[Label, ...]:
    import pyarrow as pa  # slow to import, and most files have no categories
    import pyarrow.parquet as pq

    with pq.ParquetFile(source) as file:
        field = file.schema_arrow.field(position)
        is_dictionary = pa.types.is_dictionary(field.type)
        if not (field.type.ordered if is_dictionary else is_noted_as_ordered):
            return ()
        cells = file.read([field.name]).column(0)
    if is_dictionary:
        order = cells.combine_chunks().dictionary
    else:
        order = cells.unique().drop_null().sort()
    return tuple(order.to_pylist()) if len(order) <= limits.MAX_CATEGORIES else ()


def _plain(grid: ChunkedTable, position: int, name: str) -> pl.Series:
    """Periods become their first moments, and intervals text, as they do in a data frame."""
    dtype: Any = grid.schema[name]
    if not dtype.ext_name().startswith("pandas."):
        return grid.column(position).ext.storage()
    import pandas as pd

    from ...sdk.frames import plain_column

    frame = pd.read_parquet(grid.path, columns=[name])
    cells = frame[name] if name in frame else frame.index.to_frame(index=False)[name]
    return pl.Series(plain_column(cells))
