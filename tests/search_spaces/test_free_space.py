import json
import math
import re

import numpy as np
import pytest
import yaml

from foldwise.search_spaces.distributions import SpaceError
from foldwise.search_spaces.free_space import parse_free_space
from foldwise.search_spaces.samplers import make_sampler

NESTED = {
    "degree": {"int": [2, 3], "when": {"kernel": "poly"}},
    "kernel": {"choice": ["rbf", "poly"], "when": {"model": "svm"}},
    "model": ["svm", "tree"],
    "depth": {"choice": None, "when": {"model": ["tree"]}},
}


def listed(entries):
    """As JSON, which tells true from 1 and 1 from 1.0."""
    return [json.dumps(config, sort_keys=True) for config in parse_free_space(entries).grid()]


def test_hyperparameter_is_absent_while_its_condition_is_false():
    assert list(parse_free_space(NESTED).grid()) == [
        {"model": "svm", "kernel": "rbf"},
        {"model": "svm", "kernel": "poly", "degree": 2},
        {"model": "svm", "kernel": "poly", "degree": 3},
        {"model": "tree", "depth": None},
    ]


@pytest.mark.parametrize("algorithm", ["auto", "tpe", "random", "grid"])
def test_values_that_python_finds_equal_stay_apart(algorithm):
    options = [True, 1, 1.0, "1", False, 0, None, "", 10**400]
    space = parse_free_space({"x": [*options, 1], "y": {"choice": 5, "when": {"x": 1}}})
    sampler, seen = make_sampler(algorithm, space, 0), []

    while (config := sampler.ask()) is not None:
        sampler.tell(config, [len(seen)])
        seen.append(config)

    assert sorted(repr(config["x"]) for config in seen) == sorted(map(repr, options))
    assert [repr(config["x"]) for config in seen if "y" in config] == ["1"]


def test_python_and_numpy_values_become_json():
    given = {
        "a": (np.int64(1), np.float64(2)),
        "b": range(2),
        "c": np.array([True]),
        "d": np.str_("x"),
    }
    assert listed(given) == listed({"a": [1, 2.0], "b": [0, 1], "c": True, "d": "x"})
    ranged = parse_free_space({"n": {"int": np.array([1.0, 4.0])}, "r": {"uniform": (0, 1)}})
    assert json.dumps(ranged.to_json()) == '{"n": {"int": [1, 4]}, "r": {"uniform": [0.0, 1.0]}}'


def test_exponents_that_yaml_reads_as_text_are_numbers_in_ranges():
    space = parse_free_space(yaml.safe_load("{lr: {log_uniform: [1e-5, 1e-1]}, tag: 1e-3}"))
    assert space.to_json() == {"lr": {"log_uniform": [0.00001, 0.1]}, "tag": "1e-3"}


def test_json_round_trip():
    entries = NESTED | {"when": [3, 1.0, True], "one": {"int": [4, 4]}, "a b.ü": [0]}
    stored = json.loads(json.dumps(parse_free_space(entries).to_json()))
    assert parse_free_space(stored).to_json() == stored
    assert listed(stored) == listed(entries)


def test_size_of_a_huge_space_is_not_counted():
    assert parse_free_space({f"x{i}": {"int": [0, 2**53]} for i in range(500)}).size() is None


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({}, "must map names"),
        ([1], "must map names"),
        ({True: [1]}, "put quotes around"),
        ({f"x{i}": 1 for i in range(501)}, "may have 500"),
        ({"x": []}, "from 1 to 10,000 values"),
        ({"x": range(10**30)}, "from 1 to 10,000 values"),
        ({"x": [[64, 64], [128]]}, "space.x holds [64, 64], of type list"),
        ({"x": {1, 2}}, "of type set"),
        ({"x": [np.float64]}, "of type type"),
        ({"x": [math.nan]}, "JSON cannot"),
        ({"x": "a" * 10_001}, "10,000 characters"),
        ({"x": {"loguniform": [1, 2]}}, "Did you mean 'log_uniform'?"),
        ({"x": {(1, 2): 3}}, "is not a distribution"),
        ({"x": [{(1, 2): 3}]}, "of type dict"),
        ({"x": {"int": [1, 2], "choice": 1}}, "needs exactly one of"),
        ({"x": {"uniform": [0, 1, 2]}}, "must be two numbers"),
        ({"x": {"uniform": [False, True]}}, "must be two numbers"),
        ({"x": {"uniform": [0, "inf"]}}, "must be two numbers"),
        ({"x": {"uniform": ["nan", 1]}}, "must be two numbers"),
        ({"x": {"uniform": [-1e308, 1e308]}}, "to 1e+300"),
        ({"x": {"uniform": [2, 1]}}, "Write it as [1.0, 2.0]"),
        ({"x": {"int": [0.5, 2]}}, "must be two integers"),
        ({"x": {"log_int": [0, 2]}}, "must be above 0"),
        ({"x": {"choice": 1, "when": {"modle": 1}}, "model": 1}, "Did you mean 'model'?"),
        ({"x": {"choice": 1, "when": {"y": True}}, "y": [0, 1]}, "to be true, which it never is"),
        ({"x": {"choice": 1, "when": {"y": 1.5}}, "y": {"int": [1, 2]}}, "which it never is"),
        ({"x": {"choice": 1, "when": {"y": 1}}, "y": {"uniform": [0, 2]}}, "a continuous range"),
        ({"x": {"choice": 1, "when": {"x": 1}}}, "wait for each other"),
    ],
)
def test_bad_space_is_refused_with_its_cause(entries, message):
    with pytest.raises(SpaceError, match=re.escape(message)):
        parse_free_space(entries)
