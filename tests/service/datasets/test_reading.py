import csv
import gzip
import io
import json
import zipfile
from datetime import datetime

import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from foldwise.service.datasets.ingest import ReadOptions, TableInfo
from foldwise.service.datasets.readers import delimited, limits
from foldwise.trainers.data.types import DataError

TABLE = {
    "city": ["Zürich", "São Tomé", "Paris"],
    "price": [1234.5, None, -0.25],
    "rooms": [3, 1, 2],
    "day": [datetime(2024, 1, 2), datetime(2024, 3, 15), datetime(2024, 12, 31)],
}
HEADER = "city,price,rooms,day\n"
BODY = "Zürich,1234.5,3,2024-01-02\nSão Tomé,,1,2024-03-15\nParis,-0.25,2,2024-12-31\n"
TEXT = HEADER + BODY
RECORDS = [json.dumps(row, default=str) for row in pl.DataFrame(TABLE).to_dicts()]


def parquet(columns):
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    return file.getvalue()


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return file.getvalue()


def codes(info):
    return [warning.code for warning in info.warnings]


SAVED = {
    "plain": TEXT,
    "gzip": gzip.compress(TEXT.encode()),
    "zip": zipped(table=TEXT),
    "parquet": parquet(TABLE),
    "json lines": "\n".join(RECORDS),
    "json array": f"[{','.join(RECORDS)}]",
    "byte order mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "old mac": TEXT.replace("\n", "\r"),
    "tabs": TEXT.replace(",", "\t"),
    "padded": TEXT.replace(",", " , "),
    "german": "city;price;rooms;day\nZürich;1.234,5;3;02.01.2024\nSão Tomé;-;1;15.03.2024\n"
    "Paris;-0,25;2;31.12.2024",
    "american": HEADER + 'Zürich,"$1,234.50",3,1/2/24\nSão Tomé,N/A,1,3/15/24\n'
    "Paris,($0.25),2,12/31/24",
    "separator hint": "sep=|\n" + TEXT.replace(",", "|"),
    "titles": "Flats; for sale\nExported,2024-05-01\n\n" + TEXT,
    "group names": "where,what,what,when\n" + TEXT,
    "units": HEADER + ",(EUR),-,\n" + BODY,
    "empty rows": TEXT.replace("\n", "\n,,,\n \n\n"),
    "empty margin": TEXT.replace("\n", ",\n"),
    "header again": TEXT.replace("Paris", HEADER + "Paris"),
    "total and note": TEXT + "Total,1234.25,6,\n\nSource: our own survey\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    info, stored = read(content)

    assert stored == TABLE
    assert info.rows == 3
    assert [column.kind for column in info.columns] == ["category", "number", "number", "date"]
    assert [column.missing for column in info.columns] == [0, 1, 0, 0]
    assert TableInfo.model_validate_json(info.model_dump_json()) == info


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    rows=st.lists(
        st.tuples(st.text('ab,;|\t"\n ', max_size=6).map("x{}x".format), st.floats(-1e9, 1e9)),
        min_size=1,
        max_size=8,
    ),
    delimiter=st.sampled_from(",;\t|"),
)
def test_what_a_csv_writer_wrote_is_read_back(read, rows, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("word", "value"), *rows])

    _, stored = read(file.getvalue())

    assert list(zip(stored["word"], stored["value"], strict=True)) == rows


def test_semicolons_win_over_decimal_commas(read):
    assert read("a;b\n1,5;2,5\n3,5;4,5\n")[1] == {"a": [1.5, 3.5], "b": [2.5, 4.5]}


def test_skipped_rows_are_reported(read):
    info, _ = read(SAVED["total and note"])

    assert "Total" in info.warnings[0].message


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1,a,2.5\n2,a,3.5\n3,b,1\n", ["column_1", "column_2", "column_3"]),
        ("about 1,2,3\n" + "4,5,7\n" * 5, ["column_1", "column_2", "column_3"]),
        ("a,x\n" + "a,y\nb,x\n" * 9, ["column_1", "column_2"]),
        ("colour,size\nred,big\nblue,small\n", ["colour", "size"]),
        ("land,2014,2015\nPeru,3,9\nMali,1,4\n", ["land", "2014", "2015"]),
        ("0,1,2\n5,3,9\n7,1,4\n", ["0", "1", "2"]),
        (",a,a,a_2\n1,5,6,7\n2,3,4,5\n", ["column_1", "a", "a_3", "a_2"]),
        ('"a","b"\n"1",5,6\n"2",3,4\n', ["column_1", "a", "b"]),
        ("*,^a.*$,A,a,x');--\n1,5,6,7,1\n2,3,4,5,1\n", ["*", "^a.*$", "A", "a", "x');--"]),
    ],
)
def test_columns_get_their_names(read, text, names):
    assert [column.name for column in read(text)[0].columns] == names


def test_options_overrule_what_the_file_suggests(read):
    text = "заметка\n7 город\n1 Омск\n".encode("cp1251")

    _, stored = read(text, encoding="cp1251", delimiter="space", skip_rows=1, header=True)

    assert stored == {"7": [1], "город": ["Омск"]}


@pytest.mark.parametrize("options", [{"encoding": "zip"}, {"delimiter": "ab"}, {"sep": ","}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)


@pytest.mark.parametrize(
    ("cell", "guess", "option", "settled"),
    [
        ('"1,234"', 1234, {"decimal": ","}, 1.234),
        ("01/02/2024", datetime(2024, 1, 2), {"day_first": True}, datetime(2024, 2, 1)),
    ],
)
def test_a_guess_is_reported_with_the_option_that_settles_it(read, cell, guess, option, settled):
    text = f"a,b\n{cell},x\n"

    info, stored = read(text)
    assert stored["a"] == [guess]
    assert f"`{next(iter(option))}`" in info.warnings[0].message

    info, stored = read(text, **option)
    assert (stored["a"], info.warnings) == ([settled], [])


def test_other_columns_and_late_rows_settle_a_doubt(read):
    info, stored = read("a\tb\tc\n" + "1.234\t0,5\t01/02/2024\n" * 9000 + "1\t1\t13/02/2024\n")

    assert (stored["a"][0], stored["c"][0], info.warnings) == (1234, datetime(2024, 2, 1), [])


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"{n} kg" for n in range(30)], "number"),
        (["NA"] * 500 + ["2024-01-01"] * 3, "date"),
        (["1", "2", "3+"] * 10, "category"),
        (["01234", "98765"] * 10, "category"),
        ([str(10**17 + n) for n in range(30)], "category"),
        (["true", "FALSE"] * 10, "category"),
        ([f"this is sentence number {n}" for n in range(30)], "text"),
    ],
)
def test_kinds_are_inferred(read, cells, kind):
    assert read({"a": cells, "b": [0.5] * len(cells)})[0].columns[0].kind == kind


def test_a_word_among_numbers_is_reported_and_counts_as_missing(read):
    info, _ = read({"a": [*map(str, range(20)), "about 7"], "b": [0.5] * 21})

    assert (info.columns[0].kind, info.columns[0].missing) == ("number", 1)
    assert "'about 7', first in row 21" in info.warnings[0].message


def test_nested_parquet_columns_are_blanked_with_a_warning(read):
    info, stored = read(parquet({"a": [[1], [2]], "b": [1, 2]}))

    assert (stored["a"], codes(info)) == ([None, None], ["unreadable"])


def test_a_workbook_is_read_from_its_table_with_every_digit(read, workbook):
    cells = {"B1": "Results", "B3": "dose", "C3": "ok", "B4": 1.25e-12, "C4": "yes"}
    cells |= {"B5": 0.1234567890123, "C5": "#DIV/0!"}
    book = workbook(notes={"A1": "Read me"}, data=cells)

    assert read(book)[1] == {"dose": [1.25e-12, 0.1234567890123], "ok": ["yes", None]}
    with pytest.raises(DataError, match="Did you mean 'data'"):
        read(book, sheet="dat")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "but no rows"),
        ("a,b,c\n1,x,2\n2,y,z,3\n3,w,4\n", "Row 2 .* has more fields"),
        ('a,b\nw,0\n"x,1\ny,2\nz,3\n', "Line 3 .* never closed"),
        ("a,b\n13/02/2024,1\n02/13/2024,2\n01/02/2024,3\n", "`day_first`"),
        ('{"a": 1}\n{"a": }\n', "JSON Lines.*line"),
        (bytes(range(256)) * 9, "`encoding`"),
        (SAVED["gzip"][:-9], "cut short"),
        (SAVED["parquet"][:-20], "Parquet"),
        (SAVED["parquet"][:-200] + b"\xff" * 100 + SAVED["parquet"][-100:], "cannot be read"),
        (zipped(a=TEXT, b=TEXT), "Send one table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message, tmp_path):
    with pytest.raises(DataError, match=message) as refusal:
        read(content)

    assert "foldwise-" not in str(refusal.value)  # no path on the server


@pytest.mark.parametrize(
    ("limit", "value", "form"),
    [
        ("MAX_UPLOAD_BYTES", 50, "plain"),
        *(("MAX_UNPACKED_BYTES", 50, form) for form in ("gzip", "zip", "parquet")),
        *(("MAX_COLUMNS", 3, form) for form in ("plain", "json lines", "parquet")),
        *(("MAX_ROWS", 2, form) for form in ("plain", "json lines", "parquet")),
        ("MAX_CELLS", 11, "plain"),
    ],
)
def test_limits_are_kept(read, monkeypatch, limit, value, form):
    monkeypatch.setattr(limits, limit, value)

    with pytest.raises(limits.TooLarge, match="limit"):
        read(SAVED[form])


def test_a_file_that_needs_more_than_the_usual_memory_reads_the_same(read, monkeypatch):
    usual = read(SAVED["plain"])
    monkeypatch.setattr(delimited, "_DEFAULT_MEMORY", "1MB")

    assert read(SAVED["plain"]) == usual


def test_a_small_file_that_unpacks_hugely_is_refused_early(read, monkeypatch):
    monkeypatch.setattr(limits, "ANY_RATIO_BYTES", 2**20)

    with pytest.raises(limits.TooLarge, match="times its size"):
        read(gzip.compress(b"0" * 2**23))


def test_a_sheet_with_one_far_cell_is_refused_before_it_is_allocated(read, workbook):
    with pytest.raises(limits.TooLarge, match="XFD2000"):
        read(workbook(data={"A1": "a", "XFD2000": 1}))


CARS = {"mpg": [18, 9.5, 31], "weight": [3504, 980, 2130], "name": ["ford torino", "fiat", "vw 1"]}


@pytest.mark.parametrize("options", [{}, {"delimiter": "space"}], ids=str)
@pytest.mark.parametrize(
    "text",
    [
        'mpg weight name\n18.0  3504.\t"ford torino"\n 9.5   980.\t"fiat"\n31.0  2130.\t"vw 1"\n',
        " mpg  weight  name\n18.0    3504  ford torino\n 9.5     980  fiat\n31.0    2130  vw 1\n",
        'mpg weight name\n18 3504 "ford torino"\n9.5 980 fiat\n31 2130 "vw 1"\n',
    ],
    ids=["runs and a tab", "fixed width", "single spaces"],
)
def test_columns_aligned_with_spaces_are_read(read, text, options):
    assert read(text, **options)[1] == CARS


def test_a_printed_data_frame_is_read_under_a_title(read):
    table = {"Unit Price": [1.5, 20.25] * 5, "city": ["New York", "Rome"] * 5, "n": [3, 400] * 5}

    assert (
        read("Our own prices, of 2024\n" + pd.DataFrame(table).to_string(index=False))[1] == table
    )


def test_an_empty_cell_of_a_fixed_width_table_keeps_its_column(read):
    _, stored = read("  a    b    c\n  1   20  300\n  2       400\n 13   50    5\n")

    assert stored == {"a": [1, 2, 13], "b": [20, None, 50], "c": [300, 400, 5]}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a;b\n" + "1.386;539\n2;3\n" * 9000 + "3;539.58\n", 1.386),
        ("a;b;c;d\n1.386;539.58;1,2;4.5\n2;3;4;5\n", 1.386),
        ("a;b;host\n1.386;539.58;192.168.100.200\n2;3;192.168.100.201\n", 1.386),
        ("a;b\n" + "1.386;539\n2.001;3\n" * 9000 + "3.100;539,58\n", 1386),
        ("a;b\n1.386;1.250\n2.001;250\n", 1386),
    ],
    ids=["late point", "outvoted comma", "addresses", "late comma", "no proof"],
)
def test_a_file_has_one_decimal_mark(read, text, value):
    assert read(text)[1]["a"][0] == value


def test_the_firsts_of_the_months_are_not_taken_for_twelve_days_of_january(read):
    days = [f"01/{month:02}/{year}" for year in (2022, 2023) for month in range(1, 13)]

    assert read({"day": days, "x": range(24)})[1]["day"][1] == datetime(2022, 2, 1)


@pytest.mark.parametrize("cell", ["2024Q2", "Q2 2024", "2024 W14", "2024-04-01/2024-04-07"])
def test_a_period_is_its_first_day(read, cell):
    assert read({"when": [cell], "x": [1]})[1]["when"] == [datetime(2024, 4, 1)]


SHOP = [f"{'ab'[n % 2]},{2000 + n},{n / 7:.2f},{n % 5},{'xy'[n % 3 > 0]}\n" for n in range(40)]


@pytest.mark.parametrize(
    ("line", "is_kept"),
    [
        ("3.14,2,x\n", False),
        ("3.14,2,x,,\n", False),
        ("a,3.14,2,x\n", False),
        ("Second quarter\n", False),
        ("Sales in the north,,,,\n", False),
        ("a,2001,3.14\n", True),
        ("a,2001,,,\n", True),
    ],
)
def test_shifted_rows_and_titles_inside_a_table_are_named_and_left_out(read, line, is_kept):
    info, _ = read("".join(["shop,year,price,count,kind\n", *SHOP[:25], line, *SHOP[25:]]))

    assert info.rows == 40 + is_kept
    assert ["after row 25" in each.message for each in info.warnings] == [True] * (not is_kept)


def test_a_rare_short_row_that_could_lie_either_way_is_left_out(read):
    lines = [f"{n % 7},{n % 5},{n % 6},{n % 4}\n" for n in range(40)]

    assert read("".join(["a,b,c,d\n", *lines, "1,2\n", *lines]))[0].rows == 80
    assert read("".join(["a,b,c,d\n", *lines, "1,2\n" * 40]))[0].rows == 80


@pytest.mark.parametrize(("last", "rows"), [("Total,4", 4), ("Total,15", 3)])
def test_a_row_named_total_is_left_out_only_if_it_adds_up(read, last, rows):
    assert read(f"brand,price\nShell,3\nBP,5\nEsso,7\n{last}\n")[0].rows == rows
