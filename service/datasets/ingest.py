"""An uploaded file, parsed once and stored as Parquet."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from foldwise.trainers.data.columns import Column, listed
from foldwise.trainers.data.types import DataError

from ..schemas.warnings import JobWarning
from .columns.column_types import Inferred, infer_column
from .columns.locale import Conventions
from .readers.chunked import ChunkedTable
from .readers.formats import RawTable, open_table
from .readers.image_zip import LABEL, holdout_of, stored_images
from .readers.options import ReadOptions

__all__ = ["RULES_VERSION", "ReadOptions", "Table", "TableInfo", "ingest"]

# Part of a dataset's id. Raise it whenever a file may read differently than before.
RULES_VERSION = 3
_ROW_GROUP_CELLS = 250_000  # small, since each of the writer's threads holds a few groups


class TableInfo(BaseModel):
    rows: int = Field(description="Rows of data: not the header, titles, notes or empty rows.")
    columns: list[Column]
    warnings: list[JobWarning] = Field(
        description="What was guessed or left out in reading the file."
    )
    has_files: bool = Field(
        False, description="Whether an unlisted column after the others names each row's file."
    )
    has_holdout: bool = Field(
        False, description="Whether one after that marks the rows that their owner held out."
    )


@dataclass(frozen=True)
class Table:
    file: Path
    info: TableInfo

    @property
    def id(self) -> str:
        return self.file.stem

    def files(self) -> list[str]:
        """Each row's path in its zip of images, or nothing."""
        if not self.info.has_files:
            return []
        return next(ChunkedTable(self.file).columns([len(self.info.columns)])).to_list()

    def holdout(self) -> NDArray[np.bool_] | None:
        """For each row, whether it is in its owner's test set. None if the file marks none."""
        if not self.info.has_holdout:
            return None
        return next(ChunkedTable(self.file).columns([len(self.info.columns) + 1])).to_numpy()


def ingest(source: Path, destination: Path, options: ReadOptions) -> TableInfo:
    with open_table(source, options) as table:
        names = list(table.layout.positions)
        rows = int(table.layout.is_data.sum())
        if not rows:
            raise DataError(
                f"The file has a header ({listed(names, 5)}) but no rows. Export it again."
            )
        conventions = Conventions(table, options)
        info = TableInfo(rows=rows, columns=[], warnings=table.warnings + table.layout.warnings)
        stored = {}
        for name, cells in zip(names, table.columns(names), strict=True):
            if name in table.frames:
                column, stored[name], warnings = _image_column(name, cells, table, options)
            elif table.files and name == LABEL:  # a class, even if it is spelt as a number
                column = Column(name, "category", cells.null_count(), is_verbatim=True)
                stored[name], warnings = cells, []
            else:
                declared = table.declaration(name)
                column, stored[name], warnings = infer_column(name, cells, conventions, declared)
            info.columns.append(column)
            info.warnings += warnings
    if table.files:
        info.has_files, stored["file"] = True, pl.Series(table.files)
        if any(is_held_out := holdout_of(table.files, stored[LABEL].to_list())):
            info.has_holdout, stored["holdout"] = True, pl.Series(is_held_out)
    with destination.open("wb") as file:
        group = 1_000 if table.frames else max(1_000, _ROW_GROUP_CELLS // len(names))
        pl.DataFrame(stored).write_parquet(file, compression="lz4", row_group_size=group)
    return info


def _image_column(name: str, cells: pl.Series, table: RawTable, options: ReadOptions) -> Inferred:
    found = table.frames[name]
    frame, stored = stored_images(cells, found, options.image_size)
    warnings = []
    if frame != found and not options.image_size:
        message = (
            f"Images of about {found.width} x {found.height} pixels were reduced to {frame.width} "
            f"x {frame.height}. Set `image_size` for more detail, which trains more slowly."
        )
        warnings.append(JobWarning(code="resized", column=name, message=message))
    return Column(name, "image", frame=frame), stored, warnings
