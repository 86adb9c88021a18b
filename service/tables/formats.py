"""Recognising a file by its content, and opening it as named columns of raw cells."""

import gzip
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import polars as pl

from foldwise.service.notices import Notice
from foldwise.service.tables import limits, text_files, workbooks
from foldwise.service.tables.grid import Grid
from foldwise.service.tables.layout import Layout, find_layout, named_layout
from foldwise.service.tables.options import ReadOptions
from foldwise.trainers.columns import listed
from foldwise.trainers.data import DataError

_GZIP, _ZIP, _PARQUET, _XLS = b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class RawTable:
    grid: Grid
    layout: Layout
    delimiter: str | None = None  # None unless the file is delimited text
    notices: list[Notice] = field(default_factory=list)

    def columns(self, names: Sequence[str]) -> Iterator[pl.Series]:
        is_data = pl.Series(self.layout.is_data)
        for cells in self.grid.columns([self.layout.positions[name] for name in names]):
            yield cells.filter(is_data)

    def rows(self, start: int, count: int) -> dict[str, pl.Series]:
        """The data among `count` rows of the grid."""
        is_data = pl.Series(self.layout.is_data[start : start + count])
        columns = self.grid.rows(start, count).filter(is_data).get_columns()
        return {name: columns[at].alias("") for name, at in self.layout.positions.items()}


@contextmanager
def open_table(
    source: Path, options: ReadOptions, expected: Collection[str] = ()
) -> Iterator[RawTable]:
    """`expected` names a model's columns, when the file is one to predict for."""
    limits.check_bytes(source.stat().st_size, limits.MAX_UPLOAD_BYTES, "The file")
    with tempfile.TemporaryDirectory(prefix="foldwise-") as folder:
        try:
            yield _open(source.absolute(), Path(folder), options, expected)
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise DataError(f"The file is damaged or cut short ({error}). Save it again.") from None
        except (pl.exceptions.ComputeError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise DataError(f"The file cannot be read ({cause}). Save it again.") from error


def _open(source: Path, scratch: Path, options: ReadOptions, expected: Collection[str]) -> RawTable:
    source = _unpack(source, scratch / "unpacked")
    grid = Grid(scratch / "grid.parquet")
    if _starts_with(source, _PARQUET + b"\x15"):  # a page header follows; PAR1 alone may be a name
        limits.check_unpacked(text_files.unpacked_size(source, scratch), source.stat().st_size)
        grid = Grid(source)
        return RawTable(grid, named_layout(grid, grid.schema.names()))
    if _starts_with(source, _ZIP, _XLS):
        notices = workbooks.read_workbook(source, grid.path, options.sheet)
        return RawTable(grid, find_layout(grid, options, expected), None, notices)
    text = scratch / "text"
    notices = text_files.decode(source, text, options.encoding)
    if not text.stat().st_size:
        raise DataError("The file is empty. Export the table again.")
    if text_files.is_json(text):
        keys = text_files.read_json(text, grid.path)
        return RawTable(grid, named_layout(grid, keys), None, notices)
    delimiter = text_files.read_delimited(text, grid.path, options.delimiter)
    text.unlink()
    layout = find_layout(grid, options, expected, delimited=True)
    return RawTable(grid, layout, delimiter, notices)


def _starts_with(path: Path, *signatures: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(signatures)


def _unpack(source: Path, destination: Path) -> Path:
    """The file inside a gzip or zip file, or else the file itself."""
    if _starts_with(source, _GZIP):
        with source.open("rb") as raw, gzip.open(raw) as packed, destination.open("wb") as file:
            while block := packed.read(2**20):
                file.write(block)
                limits.check_unpacked(file.tell(), raw.tell())
        source = destination
    elif _starts_with(source, _ZIP):
        with zipfile.ZipFile(source) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                with _only_member(archive) as member, destination.open("wb") as file:
                    shutil.copyfileobj(member, file)
                source = destination
    if _starts_with(source, _ZIP):
        with zipfile.ZipFile(source) as archive:
            workbooks.check_size(archive)
    return source


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    names = [name for name in archive.namelist() if not name.endswith("/")]
    names = [name for name in names if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise DataError(
            f"The zip file holds {listed(names)}. Send one table, as CSV, Parquet or xlsx."
        )
    member = archive.getinfo(names[0])  # zipfile reads no more than the size declared here
    limits.check_unpacked(member.file_size, member.compress_size)
    try:
        return archive.open(names[0])
    except (RuntimeError, NotImplementedError) as error:  # a password, or a rare compression
        raise DataError(f"The zip file cannot be opened ({error}). Unpack it first.") from None
