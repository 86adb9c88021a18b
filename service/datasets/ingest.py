"""An uploaded file, parsed once and stored as Parquet."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from foldwise.trainers.data.columns import Column
from foldwise.trainers.data.messages import listed
from foldwise.trainers.data.types import DataError

from ..schemas.warnings import JobWarning
from .columns.column_types import Inferred, infer_column
from .columns.locale import Conventions
from .readers.chunked import ChunkedTable
from .readers.formats import RawTable, open_table
from .readers.image_zip import LABEL, holdout_of, stored_images
from .readers.options import ReadOptions

# Part of a dataset's id. Raise it whenever a file may read differently than before.
RULES_VERSION = 4
_ROW_GROUP_CELLS = 250_000  # small, since each of the writer's threads holds a few groups
_ROW_GROUP_IMAGES, _ROW_GROUP_BYTES = 1_000, 32 * 2**20


class Originals(BaseModel):
    """A column's images as they were uploaded, for pretrained models."""

    position: int = Field(description="Of the column that holds them, which may be unlisted.")
    height: int = Field(description="The median, as is the width.")
    width: int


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
        False, description="Whether one after that marks the rows of a zip's test folder."
    )
    originals: dict[str, Originals] = Field(
        default_factory=dict, description="By column of images. Older datasets have none."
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
        position = len(self.info.columns)
        return ChunkedTable(self.file).column(position).to_list() if self.info.has_files else []

    def holdout(self) -> NDArray[np.bool_] | None:
        """For each row, whether it is in the zip's test folder. None if the file marks none."""
        at = len(self.info.columns) + 1
        return ChunkedTable(self.file).column(at).to_numpy() if self.info.has_holdout else None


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
        stored, originals = {}, {}
        for name, cells in zip(names, table.columns(names), strict=True):
            if name in table.image_formats:
                column, stored[name], warnings = _image_column(name, cells, table, options)
                # Arrays that kept their size are their own originals.
                if table.files or column.frame != table.image_formats[name]:
                    originals[name] = cells
            elif table.files and name == LABEL:  # a class, even if it is spelt as a number
                column = Column(name, "category", cells.null_count())
                stored[name], warnings = cells, []
            else:
                declared = table.declaration(name)
                column, stored[name], warnings = infer_column(name, cells, conventions, declared)
            info.columns.append(replace(column, is_verbatim=column.kind != "image"))
            info.warnings += warnings
    if table.files:
        info.has_files, stored["file"] = True, pl.Series(table.files)
        if any(is_held_out := holdout_of(table.files, stored[LABEL].to_list())):
            info.has_holdout, stored["holdout"] = True, pl.Series(is_held_out)
    for name, found in table.image_formats.items():
        position = len(stored) if name in originals else names.index(name)
        info.originals[name] = Originals(position=position, height=found.height, width=found.width)
        if name in originals:
            stored[max(stored, key=len) + " original"] = originals[name]  # a name not yet taken
    group = max(1_000, _ROW_GROUP_CELLS // len(names))
    if table.image_formats:
        size = 1 + sum(int(cells.estimated_size()) for cells in originals.values())
        group = min(_ROW_GROUP_IMAGES, 1 + _ROW_GROUP_BYTES * rows // size)
    with destination.open("wb") as file:
        pl.DataFrame(stored).write_parquet(file, compression="lz4", row_group_size=group)
    return info


def _image_column(name: str, cells: pl.Series, table: RawTable, options: ReadOptions) -> Inferred:
    found = table.image_formats[name]
    resized, stored = stored_images(cells, found, options.image_size)
    warnings = []
    if resized != found and not options.image_size:
        message = (
            f"Images of about {found.width} x {found.height} pixels were reduced to "
            f"{resized.width} x {resized.height}. Set `image_size` to keep more detail."
        )
        warnings.append(JobWarning(code="resized", column=name, message=message))
    return Column(name, "image", frame=resized), stored, warnings
