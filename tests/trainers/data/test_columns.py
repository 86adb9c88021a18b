import math
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldwise.trainers.data.column_names import match_names
from foldwise.trainers.data.columns import Column
from foldwise.trainers.data.types import DataError

NUMBER = Column("amount", "number")
seeded = settings(derandomize=True, deadline=None, database=None)


def seconds(*fields):
    return datetime(*fields, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (" 12 ", 12),
        ("-.31", -0.31),
        ("1.5E-3", 0.0015),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u00a0234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("0,125", 0.125),
        ("80%", 0.8),
        ("-$1,200", -1200),
        ("12,50 €", 12.5),
        ("(20.25)", -20.25),
        ("20.25-", -20.25),
        ("\u221220", -20),
        ("\uff11\uff12", 12),
        (True, 1),
    ],
)
def test_numbers_are_read_as_people_write_them(cell, value):
    assert NUMBER.values([cell]) == pytest.approx([value])


@pytest.mark.parametrize("cell", [None, "", "NA", "?", "***", "#DIV/0!", "inf", math.inf, 10**400])
def test_gaps_and_infinities_are_missing(cell):
    assert np.isnan(NUMBER.values([cell])).all()


@pytest.mark.parametrize("cell", ["many", "1-2", "1,2,3", "12 kg", "--1", "++", [1], {"a": 1}])
def test_anything_else_is_named_with_its_row(cell):
    with pytest.raises(DataError, match=r"'amount' holds numbers, but row 2 has"):
        NUMBER.values([1, cell])


def test_the_decimal_mark_settles_only_what_is_in_doubt():
    cells = ["1.234", "1,234", "1.5", "1,5"]

    assert NUMBER.values(cells).tolist() == [1.234, 1234, 1.5, 1.5]
    assert Column("a", "number", decimal=",").values(cells).tolist() == [1234, 1.234, 1.5, 1.5]


@seeded
@given(st.lists(st.text("0123456789.,-+e% ", max_size=7)), st.sampled_from(".,"))
def test_a_series_is_read_like_its_cells_one_by_one(cells, decimal):
    column = Column("a", "number", decimal=decimal)

    at_once, one_by_one = column.read(pl.Series(cells, dtype=pl.String)), column.read(cells)

    np.testing.assert_array_equal(at_once[0], one_by_one[0])
    np.testing.assert_array_equal(at_once[1], one_by_one[1])


@seeded
@given(st.text() | st.text("0123456789-/.: Tzjan+"), st.sampled_from(["number", "date"]))
def test_no_text_breaks_a_parser(cell, kind):
    Column("a", kind).read([cell])


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31",
        "2024/1/31",
        "31/01/2024",
        "1/31/24",
        "31.01.2024",
        "31-Jan-24",
        "Wednesday, January 31st, 2024",
        "1/31/2024 12:00 AM",
        "2024-01-31T02:00:00+02:00",
        45322,
        "20240131",
        1706659200000,
        date(2024, 1, 31),
        np.datetime64("2024-01-31T00:00:00", "ns"),
    ],
)
def test_dates_are_read_as_people_write_them(cell):
    assert Column("day", "date").values([cell]).tolist() == [seconds(2024, 1, 31)]


def test_a_date_that_reads_two_ways_is_never_guessed():
    assert Column("day", "date", day_first=True).values(["01/02/2024"]) == seconds(2024, 2, 1)
    with pytest.raises(DataError, match="such as 2024-01-31"):
        Column("day", "date").values(["01/02/2024"])


def test_many_dates_are_read_like_few():
    cells = ["2024-01-31", "2024-01-31 10:30:00", "2024-01-31T10:30:00.5", "01-02-03", None, "NA"]
    column = Column("day", "date", day_first=True)

    np.testing.assert_array_equal(column.values(pl.Series(cells * 500))[:6], column.values(cells))


def test_a_name_matches_another_spelling_only_if_that_is_free():
    assert match_names(["Unit Price"], ["unit_price"]) == {"Unit Price": "unit_price"}
    assert match_names(["A", "a"], ["a"]) == {"a": "a"}
