import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from foldwise.trainers.data.columns import Column
from foldwise.trainers.data.schema import Feature, Schema
from foldwise.trainers.data.types import DataError

SCHEMA = Schema(
    task="binary",
    targets=("sold",),
    labels=(0, 1),
    features=(
        Feature(Column("price", "number", gaps=("ask",))),
        Feature(Column("city", "category"), ("3", "Paris", "true")),
        Feature(Column("floor", "number"), (1, 2.5)),
        Feature(Column("day", "date"), offset=86_400, cycles=(7.0,)),
    ),
)
ROWS = [
    {"price": 1.5, "city": "Paris", "floor": 1, "day": "1970-01-04"},
    {"price": None, "city": "Oslo", "floor": 2.5, "day": None},
]


def assert_same(a, b):
    np.testing.assert_array_equal(a.numbers, b.numbers)
    np.testing.assert_array_equal(a.categories, b.categories)


def test_rows_become_numbers_and_codes():
    inputs = SCHEMA.inputs_from_rows(ROWS)

    angle = 2 * np.pi * 3 / 7
    assert inputs.numbers[0] == pytest.approx([1.5, 2, np.sin(angle), np.cos(angle)])
    assert np.isnan(inputs.numbers[1]).all()
    assert inputs.categories.tolist() == [[1, 0], [-1, 1]]
    assert SCHEMA.number_names == ("price", "day", "day", "day")
    assert SCHEMA.category_names == ("city", "floor")


def test_a_schema_survives_json():
    assert Schema.from_json(json.loads(json.dumps(SCHEMA.to_json()))) == SCHEMA


@pytest.mark.parametrize("copies", [1, 1500])
def test_every_kind_of_container_gives_the_same_inputs(copies):
    rows = ROWS * copies
    typed = pd.DataFrame(rows).assign(day=lambda frame: pd.to_datetime(frame["day"]))
    nullable = typed.convert_dtypes()
    expected = SCHEMA.inputs_from_rows(rows)

    assert_same(SCHEMA.inputs_from_columns(pl.DataFrame(rows).to_dict()), expected)
    assert_same(SCHEMA.inputs_from_columns(pl.DataFrame(rows).cast(pl.String).to_dict()), expected)
    for frame in (typed, nullable):
        assert_same(SCHEMA.inputs_from_rows(frame.to_dict("records")), expected)
        columns = {name: cells.to_numpy() for name, cells in frame.items()}
        assert_same(SCHEMA.inputs_from_columns(columns), expected)


def test_spellings_of_a_category_share_a_code():
    cities = [3, 3.0, "3", " 03", "PARIS ", "Paris.", True]

    inputs = SCHEMA.inputs_from_rows([ROWS[0] | {"city": city} for city in cities])

    assert inputs.categories[:, 0].tolist() == [0, 0, 0, 0, 1, 1, 2]


def test_order_extras_and_the_spelling_of_names_do_not_matter():
    rows = [{"extra": [1]} | {key.upper(): row[key] for key in reversed(row)} for row in ROWS]

    assert_same(SCHEMA.inputs_from_rows(rows), SCHEMA.inputs_from_rows(ROWS))


def test_each_row_spells_its_keys_in_its_own_way():
    respelt = {key.upper(): cell for key, cell in ROWS[0].items()}

    assert_same(SCHEMA.inputs_from_rows([respelt, ROWS[1]]), SCHEMA.inputs_from_rows(ROWS))


@pytest.mark.parametrize("others", [0, 2])
def test_a_row_that_lacks_a_key_is_refused_whatever_the_other_rows_have(others):
    misspelt = {"prize": 1, "city": "", "floor": 1, "day": ""}

    with pytest.raises(DataError, match=rf"Row {others + 1} lacks the column 'price'.*'prize'"):
        SCHEMA.inputs_from_rows([*ROWS[:others], misspelt])


@pytest.mark.parametrize("vocabulary", [(False, True), ("No", "Yes"), ("N", "Y", "unknown"), None])
def test_yes_and_no_are_the_same_in_any_spelling(vocabulary):
    column = Column("ok", "category") if vocabulary else Column("ok", "number", notation="boolean")
    schema = Schema("regression", ("y",), (), (Feature(column, vocabulary),))
    cells = [False, True, "no", "YES", "n", "y", 0, 1, "0.0", "1.0", "FALSE", "true"]

    inputs = schema.inputs_from_columns({"ok": cells})

    assert np.hstack([inputs.numbers, inputs.categories]).ravel().tolist() == [0, 1] * 6


def test_codes_are_found_by_their_spelling_and_else_by_their_value():
    long = 10**18 + 1
    words = ("01", "1", "250.1", "250.10", "401.90", "NA", str(long), str(long + 1), str(2 * long))
    feature = Feature(Column("code", "category"), words)

    assert feature.codes(words).tolist() == list(range(len(words)))
    assert feature.codes([1, 1.0, 401.9, long + 1, 2.0 * long]).tolist() == [1, 1, 4, 7, 8]
    assert feature.codes([None, np.nan, "", "n/a", str(long + 2)]).tolist() == [-1] * 5
    with pytest.raises(DataError, match=r"'code'.*Send the codes as text"):
        feature.codes([float(long)])


def test_only_words_seen_in_training_pass_for_missing_numbers():
    assert np.isnan(SCHEMA.inputs_from_rows([ROWS[0] | {"price": "ask"}]).numbers[0, 0])
    with pytest.raises(DataError, match=r"'price'.*row 2 has 'cheap'"):
        SCHEMA.inputs_from_rows([ROWS[0], ROWS[0] | {"price": "cheap"}])


def test_numbers_beyond_float32_stay_finite():
    assert np.isfinite(SCHEMA.inputs_from_rows([ROWS[0] | {"price": 1e300}]).numbers).all()


def test_no_rows_give_empty_inputs():
    assert SCHEMA.inputs_from_rows([]).numbers.shape == (0, 4)
