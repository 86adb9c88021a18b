import numpy as np
import polars as pl
import pytest

from foldwise.service.datasets.leakage import find_leaks


def found(examples):
    return {warning.column: warning.code for warning in find_leaks(examples)}


@pytest.mark.parametrize("rows", [100, 5000])
def test_columns_that_give_an_amount_away_are_named(load, rows):
    y, noise = np.random.default_rng(0).normal(size=(2, rows))
    leaks = {"copy": y, "monotone": np.exp(-3 * y), "near": y + 0.2 * noise}

    examples = load(leaks | {"useful": y + noise, "noise": noise, "y": y})

    assert found(examples) == dict.fromkeys(leaks, "leak")


@pytest.mark.parametrize(("rows", "share"), [(200, 0.5), (8000, 0.01)])
def test_columns_that_give_a_class_away_are_named(load, rows, share):
    random = np.random.default_rng(0)
    score, noise = random.random(rows), random.normal(size=rows)
    y = score < share
    leaks = {
        "recoded": np.where(y, "closed", "open"),
        "score": score,
        "refund": pl.Series(np.where(y, noise, np.nan), nan_to_null=True),
    }
    honest = {"useful": y + noise, "shop": [f"s{n}" for n in random.integers(rows // 3, size=rows)]}

    assert found(load(leaks | honest | {"y": y})) == dict.fromkeys(leaks, "leak")


def test_a_shuffled_code_for_each_class_is_a_leak(load):
    y = np.arange(130) % 26

    examples = load({"code": y * 7 % 26, "y": [f"class {n}" for n in y]})

    assert found(examples) == {"code": "leak"}


def test_noise_in_a_small_wide_table_raises_no_alarm(load):
    random = np.random.default_rng(0)
    table = {f"x{n}": random.normal(size=40) for n in range(200)}

    assert found(load(table | {"y": random.integers(2, size=40)})) == {}
