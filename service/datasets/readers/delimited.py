"""Delimited text and JSON, turned into a grid of raw cells by DuckDB."""

import csv
import glob
import io
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import charset_normalizer

from foldwise.trainers.data.types import DataError

from ...schemas.warnings import JobWarning
from . import aligned_text, limits
from .chunked import BATCH_CELLS, ChunkedTable

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_BLOCK = 2**20
# Given every code page, the detector takes Western files for Central European ones.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_BLOCKS_PER_ROW_GROUP, _DEFAULT_MEMORY = 24, "256MB"
_SAMPLE_LINES = 200
MIN_ALIGNED_SHARE = 0.7  # of the lines; titles and notes make up the rest
_SPACED_NUMBERS = re.compile(r"\d  +-?\.?\d")
_SPARE_ROWS = 2  # the header and the end mark
_END_MARK = "\u200b"  # padding, so its row counts as empty


def decode(source: Path, destination: Path, encoding: str | None) -> list[JobWarning]:
    """Copy a text file as UTF-8 with plain line ends."""
    warnings = []
    if not encoding:
        match = charset_normalizer.from_bytes(_sample(source), cp_isolation=_ENCODINGS).best()
        if match is None:
            raise DataError(
                "The file is not CSV, TSV, JSON Lines, Parquet or xlsx, or its text encoding is "
                "unusual. Save it as one of those, or set the `encoding` option."
            )
        encoding = match.encoding
        if not encoding.startswith("utf"):
            message = f"The file was read as {encoding}. If letters look wrong, set `encoding`."
            warnings.append(JobWarning(code="encoding", message=message))
    try:
        with (
            source.open(encoding=encoding) as text,
            destination.open("w", encoding="utf-8", newline="") as copy,
        ):
            copy.write(text.read(_BLOCK).lstrip("\ufeff\n"))
            shutil.copyfileobj(text, copy, _BLOCK)
    except UnicodeError as error:
        raise DataError(
            f"The file is not {encoding} throughout ({error}). Set the `encoding` option, or "
            "save the file as UTF-8."
        ) from None
    return warnings


def _sample(source: Path) -> bytes:
    """Whole lines from the first block that is more than ASCII, which all encodings share."""
    with source.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK), b"")
        block = next((each for each in blocks if not each.isascii() or b"\0" in each), b"ascii")
    if len(block) < _BLOCK:
        return block
    end = max(block.rfind(b"\n"), block.rfind(b"\r"))
    return block[: end - end % 2 if b"\0" in block else end]


def is_json(text: Path) -> bool:
    with text.open(encoding="utf-8") as file:
        return bool(re.match(r'((```|//).*\n)?\s*(\[\s*)?\{\s*["}]', file.read(1000)))


def read_delimited(text: Path, grid: Path, delimiter: str | None) -> str:
    """Write every line's fields, titles and header included. Returns the delimiter.

    An empty field becomes "", and one that a short line lacks becomes null.
    """
    with text.open(encoding="utf-8") as file:
        head = io.StringIO(file.read(_BLOCK)).readlines()
    hint = re.fullmatch(r'"?sep=(.)"?\n', head[0])  # Excel's
    is_given = bool(delimiter or hint)
    delimiter = delimiter or (hint[1] if hint else _choose_delimiter(head[:_SAMPLE_LINES]))
    if _is_aligned(head[:_SAMPLE_LINES], delimiter, is_given):
        aligned_text.to_tabs(text, head)
        read_delimited(text, grid, "\t")
        return " "
    width = max(_widths(head, delimiter), default=1)
    limits.check_shape(0, width)
    query = (
        "FROM read_csv($path, auto_detect = false, header = false, columns = $columns, "
        "delim = $delim, quote = '\"', escape = $escape, nullstr = chr(1), null_padding = true, "
        "parallel = false, buffer_size = 8000000)"
    )
    given = {
        "path": glob.escape(str(text)),
        "columns": {f"c{position}": "VARCHAR" for position in range(width)},
        "delim": delimiter,
        "escape": '"',
    }
    # DuckDB drops the rest of the file, with no error, after a quote that is never closed.
    with text.open("a", encoding="utf-8", newline="") as file:
        file.write(f"\n{_END_MARK}\n")
    fix = "Correct that line, or set the `delimiter` option."
    with _database(grid.parent, "delimited text", fix) as database:
        if any('\\"' in line for line in head):
            sniff = "SELECT Escape FROM sniff_csv(?, delim = ?, quote = '\"', null_padding = true)"
            if database.execute(sniff, [given["path"], delimiter]).fetchone() == ("\\",):
                given["escape"] = "\\"
        _write(database, query, given, grid, width, _BLOCKS_PER_ROW_GROUP * len(head))
    written = ChunkedTable(grid)
    limits.check_shape(written.height - _SPARE_ROWS, width)
    if not written.height or written.rows(written.height - 1, 1).item(0, 0) != _END_MARK:
        raise DataError(
            f"Line {written.height + 1:,} (not counting empty lines) opens a quote that is never "
            "closed, or is longer than 2 MB. Correct that line."
        )
    return delimiter


def _choose_delimiter(lines: list[str]) -> str:
    """The one that splits the most lines alike.

    DuckDB's sniffer prefers the most columns, so it splits 1,5;2,5 at the commas.
    """
    best = max("\t;|,", key=lambda delimiter: _count_alike(_widths(lines, delimiter)))
    return best if _count_alike(_widths(lines, best)) else ","


def _is_aligned(lines: list[str], delimiter: str, is_given: bool) -> bool:
    """Whether any run of spaces and tabs separates fields, rather than each `delimiter`."""
    if is_given and delimiter != " ":
        return False
    lines = [line for line in lines if line.strip()]
    by_delimiter = _count_alike(_widths(lines, delimiter))
    widths = list(map(len, aligned_text.split_lines(lines)))
    by_spaces = _count_alike(widths)
    if is_given:
        return by_spaces >= by_delimiter
    if by_spaces < max(2, by_delimiter, MIN_ALIGNED_SHARE * len(lines)):
        return False
    has_runs = sum(bool(_SPACED_NUMBERS.search(line)) for line in lines) > len(lines) / 2
    text = "".join(lines)
    has_stray_tabs = delimiter == "\t" and by_spaces > by_delimiter and " " not in text
    is_finer = max(widths) > max(_widths(lines, delimiter), default=1)
    is_finer |= delimiter == "," and not re.search(r"\D,|,\D", text)  # all are decimal commas
    return (has_runs and is_finer) or has_stray_tabs or by_delimiter < len(lines) / 2


def _count_alike(widths: Iterable[int]) -> int:
    """How many lines have the commonest number of fields."""
    return max(Counter(width for width in widths if width > 1).values(), default=0)


def _widths(lines: list[str], delimiter: str) -> Iterator[int]:
    with suppress(csv.Error):  # DuckDB will name the faulty line
        yield from (len(row) for row in csv.reader(lines, delimiter=delimiter) if row)


def read_json(text: Path, grid: Path) -> dict[str, bool]:
    """Write the values of JSON Lines, or of one array of objects.

    Returns the keys, and for each whether all its values are strings.
    """
    records = "read_json_objects($path, format = 'auto')"
    given = {"path": glob.escape(str(text))}
    with _database(grid.parent, "JSON Lines", "Write one JSON object on each line.") as database:
        keys = database.execute(
            "SELECT key, bool_and(type IN ('BOOLEAN', 'NULL')),"
            "  bool_and(type IN ('VARCHAR', 'NULL')) FROM ("
            "  SELECT unnest(json_keys(json)) AS key, unnest(json_type(json, '$.*')) AS type,"
            f"  generate_subscripts(json_keys(json), 1) AS place FROM {records}"
            ") GROUP BY key ORDER BY min(place), key",
            given,
        ).fetchall()
        if not keys:
            raise DataError("The file's JSON objects are empty. Give each a key for each column.")
        limits.check_shape(0, len(keys))
        pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key, *_ in keys]
        fields = ", ".join(
            f"cells[{position + 1}]::{'BOOLEAN' if is_boolean else 'VARCHAR'} AS c{position}"
            for position, (_, is_boolean, _) in enumerate(keys)
        )
        cells = f"SELECT json_extract_string(json, $pointers) AS cells FROM {records}"
        query = f"SELECT {fields} FROM ({cells})"
        _write(database, query, given | {"pointers": pointers}, grid, len(keys))
    return {key: is_text for key, _, is_text in keys}


def unpacked_size(parquet: Path, scratch: Path) -> int:
    """What a Parquet file's footer says that its pages unpack to."""
    with _database(scratch, "Parquet", "Save it again.") as database:
        query = "SELECT sum(total_uncompressed_size) FROM parquet_metadata(?)"
        return database.execute(query, [glob.escape(str(parquet))]).fetchall()[0][0] or 0


def _write(
    database: "DuckDBPyConnection",
    query: str,
    given: dict[str, Any],
    grid: Path,
    width: int,
    max_group_rows: int = BATCH_CELLS,
) -> None:
    import duckdb

    # One row more than is allowed, so that the file is refused and not cut short.
    limit = min(limits.MAX_ROWS, limits.MAX_CELLS // width) + _SPARE_ROWS + 1
    group = max(2048, min(max_group_rows, BATCH_CELLS // width))
    copy = (
        f"COPY ({query} LIMIT {limit}) TO $grid (FORMAT parquet, COMPRESSION uncompressed, "
        f"DICTIONARY_SIZE_LIMIT 256, ROW_GROUP_SIZE {group})"
    )
    # DuckDB keeps all that it has read until it meets a limit. Very long rows need more than this.
    database.execute(f"SET memory_limit = '{_DEFAULT_MEMORY}'")
    try:
        database.execute(copy, given | {"grid": str(grid)})
    except duckdb.OutOfMemoryException:
        database.execute("RESET memory_limit")
        database.execute(copy, given | {"grid": str(grid)})


@contextmanager
def _database(scratch: Path, form: str, fix: str) -> Iterator["DuckDBPyConnection"]:
    import duckdb  # slow to import, and a job on a stored table never needs it

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": str(scratch),
        "threads": 1,
    }
    try:
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.OperationalError:  # the disk or memory, not the file
        raise
    except duckdb.Error as error:
        # What follows the cause is advice about DuckDB's own options.
        cause = re.split(r"\n\s*(?:Possible|The search|Try |LINE )", str(error))[0]
        cause = re.sub(r"""^[\w ]+ Error: |(in )?(file )?["']/[^"']*["']""", "", cause)
        lines = "; ".join(line[:120].rstrip(". ") for line in cause.splitlines()[:4] if line)
        raise DataError(f"The file cannot be read as {form}: {lines}. {fix}") from None
