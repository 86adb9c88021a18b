"""Recognising a file by its content, and opening it as named columns of raw cells."""

import gzip
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import polars as pl

from foldwise.trainers.data.column_names import name_key
from foldwise.trainers.data.columns import Label
from foldwise.trainers.data.images import BadImage, ImageFormat
from foldwise.trainers.data.messages import listed
from foldwise.trainers.data.schema import Feature
from foldwise.trainers.data.types import DataError

from ...schemas.warnings import JobWarning
from . import delimited, excel, image_zip, limits, npz, parquet
from .chunked import ChunkedTable
from .header_detection import TableLayout, find_layout, named_layout
from .options import ReadOptions

_GZIP, _ZIP, _PARQUET, _XLS = b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
_ROW_GROUP_BYTES = 16 * 2**20
_NO_DELIMITER = "\x1f"
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "icon\r")


@dataclass(frozen=True)
class DeclaredType:
    """What a file says about a column. It overrules what the cells look like."""

    is_text: bool = False  # its cells of text were never numbers
    has_nulls: bool = False  # the format marks what is missing, so NA is a word like any other
    is_category: bool = False
    order: tuple[Label, ...] = ()  # of its categories


@dataclass(frozen=True)
class RawTable:
    grid: ChunkedTable  # every cell of the file, including titles and the header
    layout: TableLayout
    delimiter: str | None = None  # None unless the file is delimited text
    warnings: list[JobWarning] = field(default_factory=list)
    image_formats: dict[str, ImageFormat] = field(default_factory=dict)  # by column
    files: list[str] = field(default_factory=list)  # for each row, if it is an image file
    has_types: bool = False  # so a cell of text was never a number
    is_json: bool = False
    declared: dict[int, DeclaredType] = field(default_factory=dict)  # by position in the grid

    def declaration(self, name: str) -> DeclaredType:
        usual = DeclaredType(is_text=self.has_types, has_nulls=self.has_types)
        return self.declared.get(self.layout.positions[name], usual)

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
    source: Path, options: ReadOptions, expected: Sequence[Feature] = ()
) -> Iterator[RawTable]:
    """`expected` are a model's features, when the file is one to predict for."""
    limits.check_bytes(source.stat().st_size, limits.MAX_UPLOAD_BYTES, "The file")
    with tempfile.TemporaryDirectory(prefix="foldwise-") as folder:
        try:
            table = _open(source.absolute(), Path(folder), options, expected)
            with _naming_bad_images(table.files):
                yield table
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise DataError(f"The file is damaged or cut short ({error}). Save it again.") from None
        except (pl.exceptions.ComputeError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise DataError(f"The file cannot be read ({cause}). Save it again.") from error


def _open(
    source: Path, scratch: Path, options: ReadOptions, expected: Sequence[Feature]
) -> RawTable:
    grid = ChunkedTable(scratch / "grid.parquet")
    if _starts_with(source, _ZIP) and (table := _open_collection(source, grid, bool(expected))):
        return table
    source = _unpack(source, scratch / "unpacked")
    if _starts_with(source, image_zip.SIGNATURE):
        if not expected:
            raise DataError("The file is one image. Send a zip with a folder for each class.")
        return _of_columns(grid, {image_zip.IMAGE: pl.Series([source.read_bytes()])})
    if _starts_with(source, _PARQUET + b"\x15"):  # a page header follows; PAR1 alone may be a name
        limits.check_unpacked(delimited.unpacked_size(source, scratch), source.stat().st_size)
        grid, orders = parquet.read_parquet(source, grid.path)
        declared = {at: DeclaredType(True, True, True, order) for at, order in orders.items()}
        layout = named_layout(grid, grid.schema.names())
        return RawTable(grid, layout, has_types=True, declared=declared)
    if _starts_with(source, _ZIP, _XLS):
        warnings = excel.read_workbook(source, grid.path, options.sheet)
        return RawTable(grid, find_layout(grid, options, expected), None, warnings)
    text = scratch / "text"
    warnings = delimited.decode(source, text, options.encoding)
    if not text.stat().st_size:
        raise DataError("The file is empty. Export the table again.")
    if delimited.is_json(text):
        keys = delimited.read_json(text, grid.path)
        declared = {at: DeclaredType(is_text=is_text) for at, is_text in enumerate(keys.values())}
        layout = named_layout(grid, list(keys))
        return RawTable(grid, layout, None, warnings, is_json=True, declared=declared)
    delimiter = options.delimiter or (_NO_DELIMITER if _is_only_column(text, expected) else None)
    delimiter = delimited.read_delimited(text, grid.path, delimiter)
    text.unlink()
    layout = find_layout(grid, options, expected, delimited=True)
    return RawTable(grid, layout, delimiter, warnings)


def _is_only_column(text: Path, expected: Sequence[Feature]) -> bool:
    """Whether the header is just a model's one input, so that a comma in a line is only a comma."""
    with text.open("rb") as file:
        header = file.readline(2**12).decode(errors="replace").strip().strip('"')
    return [name_key(each.column.name) for each in expected] == [name_key(header)]


def _open_collection(source: Path, grid: ChunkedTable, is_to_predict: bool) -> RawTable | None:
    """A zip of arrays or of image files. None for any other."""
    with _explaining_zip_errors():
        archive = zipfile.ZipFile(source)
    with archive:
        members = _contents(archive)
        images = [each for each in members if image_zip.is_image(each)]
        is_npz = bool(members) and all(each.filename.endswith(".npy") for each in members)
        is_document = bool({"mimetype", "[Content_Types].xml"} & set(archive.namelist()))
        if is_document or not (is_npz or images):
            return None
        limits.check_unpacked(sum(each.file_size for each in members), source.stat().st_size)
        with _explaining_zip_errors():
            if is_npz:
                columns, formats = npz.read_arrays(archive, members)
                return replace(_of_columns(grid, columns), image_formats=formats)
            if not is_to_predict:  # so that folds do not depend on what made the archive
                images.sort(key=image_zip.name_of)
            contents = [archive.read(each) for each in images]
    names = [image_zip.name_of(each) for each in images]
    labels = image_zip.labels_of(names)
    if not is_to_predict and not any(labels):
        raise DataError(
            f"The images, such as {names[0]!r}, are not in a folder for each class. Arrange them "
            "as cats/1.png and dogs/2.png, or send an .npz file with their labels as `y`."
        )
    with _naming_bad_images(names):
        formats = {image_zip.IMAGE: image_zip.common_format(contents)}
    columns = {
        image_zip.IMAGE: pl.Series(contents, dtype=pl.Binary),
        image_zip.LABEL: pl.Series(labels, dtype=pl.String),
    }
    warnings = image_zip.ignored_warnings([m for m in members if not image_zip.is_image(m)])
    table = _of_columns(grid, columns)
    return replace(table, warnings=warnings, image_formats=formats, files=names)


def _of_columns(grid: ChunkedTable, columns: dict[str, pl.Series]) -> RawTable:
    frame = pl.DataFrame({str(position): cells for position, cells in enumerate(columns.values())})
    group = max(1, _ROW_GROUP_BYTES * frame.height // int(1 + frame.estimated_size()))
    frame.write_parquet(
        grid.path, compression="uncompressed", statistics=False, row_group_size=group
    )
    return RawTable(grid, named_layout(grid, list(columns)), has_types=True)


def _contents(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Its files, without those that operating systems leave behind."""
    if len(archive.infolist()) > limits.MAX_FILES:
        raise limits.TooLarge(
            f"The zip file holds more than {limits.MAX_FILES:,} files. Send fewer."
        )
    named = [(image_zip.name_of(each), each) for each in archive.infolist()]
    if any(image_zip.is_image(each) for _, each in named):
        image_zip.check_paths([name for name, _ in named])

    def is_system_file(part: str) -> bool:
        is_hidden = part.startswith(".") and part.strip(".")
        return bool(is_hidden) or part == "__MACOSX" or part.lower() in _SYSTEM_FILES

    return [
        each
        for name, each in named
        if name[-1:] != "/" and not any(map(is_system_file, name.split("/")))
    ]


@contextmanager
def _naming_bad_images(files: list[str]) -> Iterator[None]:
    try:
        yield
    except BadImage as error:
        raise DataError(
            f"The image {files[error.row]!r} {error.cause}" if files else error
        ) from None


@contextmanager
def _explaining_zip_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, NotImplementedError) as error:  # a password, or a rare compression
        raise DataError(f"The zip file cannot be opened ({error}). Unpack it first.") from None


def _starts_with(path: Path, *patterns: bytes) -> bool:
    with path.open("rb") as file:
        return bool(re.match(b"|".join(patterns), file.read(16), re.DOTALL))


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
            excel.check_size(archive)
    return source


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    members = _contents(archive)
    if len(members) != 1:
        raise DataError(
            f"The zip file holds {listed([each.filename for each in members])}. Send one table, "
            "as CSV, Parquet or xlsx, or PNG or JPEG files in a folder for each class."
        )
    # zipfile reads no more than the size declared here.
    limits.check_unpacked(members[0].file_size, members[0].compress_size)
    with _explaining_zip_errors():
        return archive.open(members[0])
