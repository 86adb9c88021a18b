"""A table's cells mean what their owner meant."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from foldwise.service.sdk.frames import to_file

ROWS = 120

X = np.random.default_rng(0).normal(size=ROWS).round(4)


def cycle(*values):
    return [values[at % len(values)] for at in range(ROWS)]


def frame_file(**columns):
    return to_file(pd.DataFrame(columns))


def pandas_file(**columns):
    pd.DataFrame(columns).to_parquet(file := io.BytesIO())
    return file.getvalue()


def labels_of_rows(examples):
    return [examples.schema.labels[position] for position in examples.targets.values]


@pytest.mark.parametrize(
    "labels",
    [
        ["250.1", "250.10", "401.9"],
        ["01", "02"],
        ["01", "02", "03", "10"],
        ["1", "01", "001"],
        ["1", "1.0", "2"],
        ["+1", "-1"],
        ["0.50", "1.00"],
        ["10%", "20%"],
        ["100+", "1,000+", "10,000+"],
        ["2024Q1", "2024Q2", "2024Q3"],
        ["EU", "NA", "APAC"],
        ["K", "Na", "Cl"],
        ["1234567890123456789", "1234567890123456788"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("form", ["csv", "parquet", "json"])
def test_text_labels_come_back_as_written(load, labels, form):
    table = {"x": X, "y": cycle(*labels)}
    if form == "parquet":
        table = pandas_file(**table)
    elif form == "json":
        table = pd.DataFrame(table).to_json(orient="records", lines=True)

    assert labels_of_rows(load(table)) == cycle(*labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "3"],
        ["null", "?", "nan", ""],
        ["apple", "Apple", "apple "],
        [0.0, 1.0],
        [2**62, 2**62 + 1],
        [False, True],
    ],
    ids=str,
)
def test_a_data_frames_labels_keep_their_type_and_only_null_is_missing(load, labels):
    examples = load(frame_file(x=[*X, 0], y=pd.Series([*cycle(*labels), None], dtype=object)))

    assert repr(labels_of_rows(examples)) == repr(cycle(*labels))


@pytest.mark.parametrize("labels", [[17, 402], ["01", "02"], [False, True]], ids=str)
def test_categorical_labels_keep_their_type_beside_images(load, labels):
    file = frame_file(x=list(np.zeros((ROWS, 4, 4))), y=pd.Categorical(cycle(*labels)))

    assert repr(labels_of_rows(load(file))) == repr(cycle(*labels))


def test_floats_and_integers_of_joined_files_are_the_same_classes(load):
    assert load({"x": X, "y": cycle("0", "1", "0", "1", "0.0", "1.0")}).schema.labels == (0, 1)


@pytest.mark.parametrize(
    ("words", "options", "is_kept"),
    [
        (["EU", "APAC"], {}, True),
        (["EMEA", "LATAM"], {}, True),
        (["MALE", "FEMALE"], {}, False),
        (["YES", "NO"], {}, False),
        (["A", "B"], {}, False),
        (["Europe", "Asia"], {"keep_na": True}, True),
        (["EU", "APAC"], {"keep_na": False}, False),
    ],
)
def test_na_is_a_value_among_codes_like_it(read, words, options, is_kept):
    _, stored = read({"a": cycle(*words, "NA", None), "x": X}, **options)

    assert stored["a"][:4] == [*words, "NA" if is_kept else None, None]


def test_na_and_a_blank_are_different_inputs(load):
    examples = load({"region": cycle("APAC", "EU", "NA", None), "y": X})

    assert examples.inputs.categories[:4, 0].tolist() == [0, 1, 2, -1]


@pytest.mark.parametrize(
    ("counts", "task"),
    [
        ({1: 950, 2: 430, 3: 870, 4: 380, 5: 420, 7: 950}, "multiclass"),
        ({1: 70, 2: 76, 3: 17, 5: 13, 6: 9, 7: 29}, "multiclass"),
        ({1: 210, 2: 280, 3: 36, 4: 3, 5: 9, 6: 17, 7: 30}, "multiclass"),
        ({200: 900, 301: 50, 404: 200, 500: 40}, "multiclass"),
        (dict.fromkeys(range(1, 27), 30), "multiclass"),
        ({3: 20, 4: 160, 5: 1400, 6: 2200, 7: 880, 8: 170, 9: 5}, "regression"),
        ({0: 900, 1: 30, 2: 90, 3: 150, 4: 170, 5: 120, 6: 40, 8: 3, 11: 1}, "regression"),
        ({10: 50, 20: 200, 30: 300, 40: 100, 50: 20}, "regression"),
    ],
)
def test_codes_are_classes_and_counts_are_amounts(load, counts, task):
    y = np.repeat(list(counts), list(counts.values()))

    assert load({"x": np.sin(np.arange(len(y))), "y": y}).schema.task == task


@pytest.mark.parametrize("as_file", [frame_file, pandas_file])
def test_declared_types_are_believed(load, as_file):
    examples = load(
        as_file(
            code=pd.Categorical(cycle(17, 402, 93)),
            digits=cycle("17", "402", "93"),
            size=pd.Categorical(cycle("M", "S", "L"), ["S", "M", "L"], ordered=True),
            span=pd.arrays.IntervalArray.from_tuples(cycle((0, 1), (1, 2))),
            wait=pd.to_timedelta(cycle(90, 30), unit="min"),
            month=pd.PeriodIndex(cycle("1970-01", "1970-02"), freq="M"),
            y=X,
        )
    )

    assert examples.schema.category_names == ("code", "digits", "size", "span")
    assert examples.inputs.ordered == (False, False, True, False)
    assert examples.inputs.categories[:3, 2].tolist() == [1, 0, 2]
    assert examples.inputs.numbers[:2, :2].tolist() == [[5400, 0], [1800, 31]]


@pytest.mark.parametrize(
    ("name", "effect", "is_category"),
    [
        ("Store", "none", True),
        ("payment_type", "none", True),
        ("Filiale", "own", True),
        ("Filiale", "smooth", False),
        ("Filiale", "none", False),
        ("sales_per_store", "none", False),
        ("week", "own", False),
    ],
)
def test_numbers_are_categories_if_their_name_or_effect_says_so(load, name, effect, is_category):
    random, codes = np.random.default_rng(1), np.arange(900) % 45
    effects = {"none": np.zeros(45), "own": random.normal(size=45), "smooth": np.sin(codes / 5)}

    examples = load({name: codes + 1, "y": effects[effect][codes] + random.normal(0, 0.5, 900)})

    assert examples.schema.category_names == (name,) * is_category


@pytest.mark.parametrize(
    "values",
    [
        {"22:45": 81_900, "7:05": 25_500, "00:00": 0},
        {"9:30 PM": 77_400, "12:15 am": 900},
        {"59:30": 3_570, "1:02:03": 3_723},
        {"1h 25m": 5_100, "19h": 68_400, "45m": 2_700, "1h30": 5_400},
        {"2 hrs 5 mins": 7_500, "PT1H30M": 5_400, "-1 days +23:00:00": -3_600},
        {"10,000+": 1e4, "500+": 500, "0": 0},
        {"19M": 19e6, "8.7M": 8.7e6, "201k": 201e3, "$1.2B": 1.2e9},
        {"1.5 kg": 1.5, "2 KG": 2, "3 kg": 3, "500 g": 0.5},
        {"1 day": 1, "2 days": 2, "30 days": 30},
    ],
    ids=" ".join,
)
def test_amounts_are_numbers_however_they_are_written(read, values):
    info, stored = read({"a": cycle(*values), "x": X})

    assert stored["a"] == pytest.approx(cycle(*values.values()))
    assert info.warnings == []


@pytest.mark.parametrize("words", [["1A", "2A", "3B"], ["2D", "3D"], ["1B", "2B"], ["16:9", "4:3"]])
def test_codes_that_begin_with_a_digit_stay_categories(read, words):
    assert read({"a": cycle(*words), "x": X})[0].columns[0].kind == "category"


def test_a_number_in_a_stray_unit_is_missing_and_named(read):
    info, stored = read({"a": [*(f"{n / 10} kmpl" for n in range(239)), "26.6 km/kg"], "b": 1})

    assert stored["a"][-2:] == [23.8, None]
    assert "'26.6 km/kg', first in row 240" in info.warnings[0].message
    assert np.isnan(info.columns[0].values(["17.3 km/kg"])).all()


@pytest.mark.parametrize("slip", [600_000_000, -9999])
def test_a_wild_value_is_named_and_counts_as_missing(read, load, slip):
    table = {"rating": [*cycle(1, 2, 3, 4, 5), slip], "x": [*X, 0]}

    (warning,) = read(table)[0].warnings

    assert (warning.code, warning.column) == ("outlier", "rating")
    assert f"{slip} in row {ROWS + 1}" in warning.message
    assert load(table, target="rating").targets.values.ravel().tolist() == cycle(1, 2, 3, 4, 5)
    assert np.isnan(load(table, target="x").inputs.numbers[-1, 0])
    kept = load(table, target="x", columns={"rating": {"kind": "number"}})
    assert kept.inputs.numbers[-1, 0] == slip


def test_long_tails_and_sparse_columns_have_no_outliers(read):
    random = np.random.default_rng(0)
    table = {f"tail{n}": random.lognormal(0, 2, 2000) for n in range(20)}
    table |= {"sparse": np.r_[np.zeros(1997), 0.01, 3, 900], "flag": np.r_[np.zeros(1999), 1]}

    assert read(table)[0].warnings == []


@pytest.mark.parametrize("factor", [1e40, 1e-60, 1e300])
def test_inputs_of_any_size_keep_their_digits(load, factor):
    numbers = load({"a": X * factor, "b": (1e9 + X) * (factor / 1e9), "y": X}).inputs.numbers

    for column in numbers.T.astype(float):
        assert (column - column.mean()) / column.std() == pytest.approx(
            (X - X.mean()) / X.std(), abs=1e-5
        )


def test_json_numbers_stay_numbers(load):
    text = "".join(json.dumps({"x": x, "y": int(x > 0)}) + "\n" for x in X)

    assert repr(load(text).schema.labels) == "(0, 1)"
