"""An uploaded file, parsed once and stored as Parquet."""

from pathlib import Path

import polars as pl
from pydantic import BaseModel, Field

from foldwise.service.notices import Notice
from foldwise.service.tables.conventions import Conventions
from foldwise.service.tables.formats import open_table
from foldwise.service.tables.kinds import infer_column
from foldwise.service.tables.options import ReadOptions
from foldwise.trainers.columns import Column, listed
from foldwise.trainers.data import DataError

__all__ = ["ReadOptions", "TableInfo", "ingest"]

_ROW_GROUP_CELLS = 250_000  # small, since each of the writer's threads holds a few groups


class TableInfo(BaseModel):
    rows: int = Field(description="Rows of data: not the header, titles, notes or empty rows.")
    columns: list[Column]
    warnings: list[Notice] = Field(description="What was guessed or left out in reading the file.")


def ingest(source: Path, destination: Path, options: ReadOptions) -> TableInfo:
    with open_table(source, options) as table:
        names = list(table.layout.positions)
        rows = int(table.layout.is_data.sum())
        if not rows:
            raise DataError(
                f"The file has a header ({listed(names, 5)}) but no rows. Export it again."
            )
        conventions = Conventions.of(table, options)
        info = TableInfo(rows=rows, columns=[], warnings=table.notices + table.layout.notices)
        stored = {}
        for name, cells in zip(names, table.columns(names), strict=True):
            column, stored[name], notices = infer_column(name, cells, conventions)
            info.columns.append(column)
            info.warnings += notices
    with destination.open("wb") as file:
        group = max(1_000, _ROW_GROUP_CELLS // len(names))
        pl.DataFrame(stored).write_parquet(file, compression="lz4", row_group_size=group)
    return info
