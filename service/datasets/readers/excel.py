"""Excel workbooks, turned into a grid of raw cells by fastexcel."""

import re
import zipfile
from pathlib import Path

import fastexcel
import polars as pl

from foldwise.trainers.data.messages import listed, suggestion
from foldwise.trainers.data.types import DataError

from ...schemas.warnings import JobWarning
from . import limits

_CELL_ADDRESS = re.compile(rb"""\sr=["']([A-Z]{1,3})(\d+)["']""")


def check_size(archive: zipfile.ZipFile) -> None:
    size = sum(member.file_size for member in archive.infolist())
    limits.check_bytes(size, limits.MAX_WORKBOOK_BYTES, "The workbook, unpacked,")
    # The reader allocates the whole rectangle, so one far-off cell could exhaust memory.
    for name in archive.namelist():
        rows, letters = 0, {b"A"}
        with archive.open(name) as member:
            overlap = b""
            while block := member.read(2**20):
                if addresses := _CELL_ADDRESS.findall(overlap + block):
                    columns, numbers = zip(*addresses, strict=True)
                    letters.update(columns)
                    rows = max(rows, *map(int, set(numbers)))
                overlap = block[-32:]
        last = max(letters, key=lambda each: (len(each), each))
        width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last)))
        if rows * width > limits.MAX_SHEET_CELLS:
            raise limits.TooLarge(
                f"A sheet reaches to cell {last.decode()}{rows}; the limit is "
                f"{limits.MAX_SHEET_CELLS:,} cells. Delete unused rows and columns, or save the "
                "table as CSV."
            )


def read_workbook(source: Path, grid: Path, sheet: str | None) -> list[JobWarning]:
    """Write every cell of one sheet as text, titles and header included."""
    try:
        book = fastexcel.read_excel(source.read_bytes())
        sheet, warnings = (sheet, []) if sheet else _choose_sheet(book)
        if sheet not in book.sheet_names:
            hint = suggestion(sheet, book.sheet_names)
            raise DataError(f"sheet={sheet!r} is not in the workbook. {hint}")
        texts = book.load_sheet(sheet, header_row=None, dtypes="string").to_polars()
        limits.check_shape(*texts.shape)
        numbers = book.load_sheet(sheet, header_row=None, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"The workbook cannot be read ({cause}). Save it again as xlsx.") from None
    if texts.is_empty():
        raise DataError(f"Sheet {sheet!r} is empty. Name another in the `sheet` option.")
    pl.DataFrame(map(_in_full, texts, numbers)).write_parquet(grid, compression="uncompressed")
    return warnings


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Restore the digits that fastexcel rounds away when it writes a number as text."""
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, texts).alias(texts.name)


def _choose_sheet(book: fastexcel.ExcelReader) -> tuple[str, list[JobWarning]]:
    """The first sheet that is not a mere page of notes beside the others."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0], []
    sizes = {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, n_rows=1)
        is_candidate = sheet.visible == "visible" and sheet.width > 1
        sizes[name] = sheet.total_height * sheet.width if is_candidate else 0
    chosen, *others = [name for name, size in sizes.items() if size >= max(sizes.values()) / 5]
    message = f"Sheet {chosen!r} was read, and not {listed(others)}. Set `sheet` for another."
    return chosen, [JobWarning(code="sheet", message=message)] if others else []
