import numpy as np
import pytest

from foldwise.service.datasets.readers import limits
from foldwise.trainers.data.types import DataError

ROWS = 60
X = np.random.default_rng(0).normal(size=ROWS).round(4)


def cycle(*values):
    return [values[at % len(values)] for at in range(ROWS)]


def warned(examples):
    return {warning.column: warning.code for warning in examples.warnings}


@pytest.mark.parametrize(
    ("name", "cells", "task", "labels"),
    [
        ("y", cycle("yes", "yes", "no"), "binary", ("no", "yes")),
        ("y", cycle("Yes", "Yes", "YES", "no"), "binary", ("no", "Yes")),
        ("y", cycle("good", "good", "bad"), "binary", ("good", "bad")),
        ("y", cycle(1.0, 1.0, 0.0), "binary", (0.0, 1.0)),
        ("y", cycle("36 months", "60 months"), "binary", ("36 months", "60 months")),
        ("y", cycle("AA", "Aa", "aa"), "multiclass", ("AA", "Aa", "aa")),
        ("y", cycle(*range(10)), "multiclass", tuple(range(10))),
        ("class", cycle(2, 10, 30), "multiclass", (2, 10, 30)),
        ("rating", cycle(1, 2, 3, 4, 5), "regression", ()),
        ("y", cycle(*[0] * 9, 1, 1, 1, 2, 3, 4), "regression", ()),
        ("y", cycle(0.5, 1.5, 2.5), "regression", ()),
    ],
)
def test_the_task_and_labels_are_inferred(load, name, cells, task, labels):
    examples = load({"x": X, name: cells}, target=name)

    assert examples.schema.task == examples.targets.task == task
    assert repr(examples.schema.labels) == repr(labels)
    if labels:
        assert labels[examples.targets.values[0]] == cells[0]


def test_json_booleans_stay_booleans(load):
    text = "".join(f'{{"x": {x}, "y": {str(x > 0).lower()}}}\n' for x in X)

    assert repr(load(text).schema.labels) == "(False, True)"


def test_rows_without_every_target_are_set_aside(load):
    examples = load({"x": X, "a": [None, *X[1:]], "b": [*X[:-1], None]}, target=["a", "b"])

    assert examples.source_rows.tolist() == list(range(1, ROWS - 1))
    assert examples.targets.values.shape == (ROWS - 2, 2)
    assert examples.inputs.numbers[:, 0] == pytest.approx(X[1:-1])
    assert warned(examples) == {"a": "missing_target", "b": "missing_target"}


USELESS = {
    "row": range(1, ROWS + 1),
    "customer_id": [7 * n for n in range(ROWS)],
    "code": [f"k{n}" for n in range(ROWS)],
    "site": cycle("north"),
    "blank": cycle(None),
    "note": [f"this is sentence number {n}" for n in range(ROWS)],
    "year": range(1950, 1950 + ROWS),
    "flag": cycle("x", None),
    "y": X,
}


def test_useless_columns_are_left_out_with_a_warning(load):
    examples = load(USELESS)

    assert [each.column.name for each in examples.schema.features] == ["note", "year", "flag"]
    assert warned(examples) == dict.fromkeys(["row", "customer_id", "code"], "identifier") | {
        "site": "constant",
        "blank": "empty",
    }


def test_overrides_keep_drop_and_retype_columns(load):
    columns = {"row": {"kind": "number"}, "year": {"kind": "category"}, "flag": {"drop": True}}

    schema = load(USELESS, columns=columns).schema

    assert (schema.number_names, schema.category_names) == (("row",), ("year",))


def test_an_order_makes_codes_ranks(load):
    table = {"grade": cycle("A", "C", "b"), "size": cycle(1, 3, 2), "y": X}

    inputs = load(
        table, columns={"grade": {"order": ["C", "B", "A"]}, "size": {"order": [3, "2", 1]}}
    ).inputs

    assert inputs.categories[:3].tolist() == [[2, 2], [0, 0], [1, 1]]
    assert inputs.ordered == (True, True)


def test_only_the_commonest_categories_are_told_apart(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 2)

    examples = load({"shop": cycle("z", "z", "a", "m", "m", "b"), "y": X})

    assert examples.inputs.categories[:6, 0].tolist() == [1, 1, -1, 0, 0, -1]
    assert warned(examples) == {"shop": "many_categories"}


def test_large_offsets_do_not_swallow_small_differences(load):
    examples = load({"stamp": [1_700_000_000 + 2 * n for n in range(ROWS)], "y": X})

    assert np.diff(examples.inputs.numbers[:, 0]).tolist() == [2] * (ROWS - 1)


def test_dates_give_elapsed_time_and_seasons(load):
    days = np.datetime64("2023-01-01") + 7 * np.arange(ROWS)

    numbers = load({"day": days, "y": X}).inputs.numbers

    assert numbers[:2, 0].tolist() == [0, 7]
    assert numbers[52, 1:] == pytest.approx(numbers[0, 1:], abs=0.03)  # 364 days later


def test_groups_and_times_follow_the_kept_rows(load):
    table = {"who": cycle("b", "a", "B ", "c"), "t": [None, *X[1:]], "y": X}

    examples = load(table, group="who", time="t")

    assert examples.schema.number_names + examples.schema.category_names == ("t",)
    assert len(examples.groups) == ROWS - 1
    assert examples.groups[0] == examples.groups[4] != examples.groups[1]
    assert examples.times.tolist() == X[1:].tolist()
    assert warned(examples) == {"t": "missing_time"}


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"target": "prise"}, "target='prise' .* Did you mean 'price'"),
        ({"columns": {"grad": {"drop": True}}}, "columns='grad' .* Did you mean 'grade'"),
        ({"group": "y"}, "validation.group='y' is the target"),
        ({"time": "grade"}, "validation.time='grade' needs dates or numbers"),
        ({"target": "one"}, "nothing to learn"),
        ({"target": "one", "task": "binary"}, "nothing to learn"),
        ({"target": "none"}, "has no values"),
        ({"target": "grade", "task": "binary"}, "needs two classes"),
        ({"target": "grade", "task": "regression"}, "has 'A' in row 1"),
        ({"target": ["y", "price"], "task": "binary"}, "takes one target"),
        ({"task": "multiclass"}, "too many to learn"),
        ({"columns": {"grade": {"order": ["A", "B"]}}}, "order lacks 'C'"),
        ({"columns": {"grade": {"order": ["A", "B", "C", "A"]}}}, "repeated"),
        ({"columns": {"grade": {"kind": "number"}}}, "kind=number does not fit"),
        ({"columns": {"grade": {"drop": True}, "price": {"drop": True}}}, "No column is left"),
    ],
)
def test_a_job_that_cannot_work_is_refused_by_name(load, job, message):
    table = {"price": X, "grade": cycle(*"ABC"), "one": cycle(1), "none": cycle(None), "y": -X}

    with pytest.raises(DataError, match=message):
        load(table, **job)


def test_classes_are_limited(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CLASSES", 2)

    with pytest.raises(limits.TooLarge, match="3 classes"):
        load({"x": X, "y": cycle(*"ABC")})
