"""How large a table may be. docs/tables.md states the same figures."""

from foldwise.trainers.data.types import DataError

MAX_UPLOAD_BYTES = 2 * 2**30
MAX_UNPACKED_BYTES = 4 * 2**30
MAX_PACKING_RATIO = 400  # for files that unpack to more than ANY_RATIO_BYTES
ANY_RATIO_BYTES = 128 * 2**20
MAX_COLUMNS = 10_000
MAX_ROWS = 20_000_000
MAX_CELLS = 500_000_000
# A sheet is read whole, so workbooks get less.
MAX_WORKBOOK_BYTES = 512 * 2**20
MAX_SHEET_CELLS = 20_000_000
MAX_FILES = 1_000_000  # in a zip
MAX_STORED_PIXELS = 2_000_000_000  # over all images and channels, once resized
MAX_PIXELS_PER_BYTE = 400  # for files that together have more than ANY_RATIO_PIXELS
ANY_RATIO_PIXELS = 1_000_000_000

MAX_CLASSES = 1_000
MAX_CATEGORIES = 1_000  # for each column; rarer values count as unseen


class TooLarge(DataError):
    """A stated limit is exceeded."""


def check_bytes(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise TooLarge(
            f"{what} is over the limit of {limit / 2**20:,.0f} MiB. Use fewer rows or columns."
        )


def check_unpacked(size: int, packed: int) -> None:
    check_bytes(size, MAX_UNPACKED_BYTES, "The file, unpacked,")
    if size > max(ANY_RATIO_BYTES, MAX_PACKING_RATIO * packed):
        raise TooLarge(
            f"The file unpacks to more than the limit of {MAX_PACKING_RATIO} times its size. If it "
            "is a real table, send it uncompressed."
        )


def check_pixels(pixels: int, size: int) -> None:
    if pixels > max(ANY_RATIO_PIXELS, MAX_PIXELS_PER_BYTE * size):
        raise TooLarge(
            f"The images have {pixels:,} pixels, more than the limit of {MAX_PIXELS_PER_BYTE} for "
            "each byte of their files. Make them smaller."
        )


def check_shape(rows: int, columns: int) -> None:
    for count, limit, what, fix in (
        (columns, MAX_COLUMNS, "columns", "Remove some, or check the `delimiter` option"),
        (rows, MAX_ROWS, "rows", "Use a sample of them"),
        (rows * columns, MAX_CELLS, "cells", "Use fewer rows or columns"),
    ):
        if count > limit:
            raise TooLarge(f"The table has more than the limit of {limit:,} {what}. {fix}.")
