from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldwise.search_spaces.distributions import Range, SpaceError
from foldwise.search_spaces.parsing import parse_space

seeded = settings(derandomize=True, deadline=None, max_examples=100)


@seeded
@given(
    st.sampled_from(["int", "log_int"]), st.integers(1, 500), st.integers(1, 500), st.floats(0, 1)
)
def test_integer_draws_stay_inside_and_map_back(kind, low, span, position):
    distribution = Range(kind, low, low + span)

    value = distribution.at(position)

    assert isinstance(value, int)
    assert low <= value <= low + span
    assert distribution.at(distribution.position(value)) == value


@seeded
@given(
    st.sampled_from(["uniform", "log_uniform"]),
    st.floats(1e-9, 1),
    st.floats(1.01, 1e6),
    st.floats(0, 1),
)
def test_real_draws_stay_inside_and_map_back(kind, low, ratio, position):
    distribution = Range(kind, low, low * ratio)

    assert low <= distribution.at(position) <= low * ratio
    assert distribution.position(distribution.at(position)) == pytest.approx(position, abs=1e-6)


def test_ends_of_an_integer_range_are_as_likely_as_its_middle():
    draws = Counter(Range("int", 1, 4).at((i + 0.5) / 400) for i in range(400))
    assert draws == {1: 100, 2: 100, 3: 100, 4: 100}


def test_hyperparameters_without_effect_do_not_multiply_the_grid():
    space = parse_space(
        {"layers": [0, 1], "units": [8, 16], "optimizer": ["adam", "sgd"], "momentum": [0, 0.9]}
    )

    grid = list(space.grid())

    assert space.size() == len(grid) == 3 * 3
    assert all(("units" in config) == (config["layers"] > 0) for config in grid)
    assert all(("momentum" in config) == (config["optimizer"] == "sgd") for config in grid)


def test_conditional_entry_is_drawn_only_when_its_condition_holds():
    space = parse_space({"layers": [1, 2], "l2": {"choice": [0.1, 0.2], "when": {"layers": 2}}})

    assert [(c["layers"], c["l2"]) for c in space.grid()] == [(1, 0), (2, 0.1), (2, 0.2)]
    assert parse_space(space.to_json()).entries == space.entries


def test_numbers_that_yaml_reads_as_text_are_numbers():
    (config,) = parse_space({"learning_rate": "1e-3", "units": 8.0}).grid()
    assert (config["learning_rate"], repr(config["units"])) == (0.001, "8")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"unit": 3}, "space.unit is not a hyperparameter. Did you mean 'units'"),
        ({"l2": {"loguniform": [1, 2]}}, "Did you mean 'log_uniform'"),
        ({"l2": {"log_uniform": [0, 1]}}, "low end must be above 0"),
        ({"l2": {"uniform": [1, 1]}}, "empty range"),
        ({"l2": {"uniform": [1]}}, "two numbers"),
        ({"units": {"uniform": [1, 9]}}, "Use int or log_int"),
        ({"units": 2.5}, "must be an integer"),
        ({"units": True}, "must be an integer"),
        ({"learning_rate": 0}, "above 0"),
        ({"learning_rate": float("nan")}, "above 0"),
        ({"activation": "rleu"}, "one of relu"),
        ({"l2": {"choice": 1, "when": {"layers": 7}}}, "never is"),
        ({"layers": {"choice": [1, 2], "when": {"units": 128}}}, "wait for each other"),
    ],
)
def test_unusable_entry_is_refused_with_the_fix(entries, message):
    with pytest.raises(SpaceError, match=message):
        parse_space(entries)
