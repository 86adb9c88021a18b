"""Spaces with LightGBM, the linear model, or several families."""

import pytest

from foldwise.search_spaces.auto import DatasetProfile, auto_entries, auto_initial_configs
from foldwise.search_spaces.custom_models import CustomModel, FactoryParameter
from foldwise.search_spaces.distributions import SpaceError
from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.samplers import make_sampler
from foldwise.trainers.learners.boosting import hyperparameters as boosting
from foldwise.trainers.learners.linear import hyperparameters as linear

ALL = ["mlp", "lightgbm", "linear"]


def values(entries, name, models=None):
    configs = parse_space(entries, models).grid()
    return [(config["model"], config.get(name)) for config in configs]


def test_each_family_has_its_own_hyperparameters_and_defaults():
    network, trees, line = parse_space({"model": ALL}).grid()

    assert network == next(parse_space({"model": "mlp"}).grid())
    assert trees == next(parse_space({"model": "lightgbm"}).grid())
    assert trees.keys() == {"model", *boosting.DEFAULTS} - {"ngrams", "objective"}
    assert line.keys() == {"model", *linear.DEFAULTS} - {"ngrams", "bins"}
    assert (network["learning_rate"], trees["learning_rate"]) == (0.001, 0.1)


@pytest.mark.parametrize(
    ("entries", "rates"),
    [
        ({"learning_rate": 0.5}, [0.5, 0.5]),
        ({"lightgbm.learning_rate": 0.5}, [0.001, 0.5]),
        ({"lightgbm.learning_rate": 0.5, "learning_rate": 0.2}, [0.2, 0.5]),
        ({"learning_rate": {"choice": 0.5, "when": {"model": "mlp"}}}, [0.5, 0.1]),
        ({"learning_rate": {"choice": 0.5, "when": {"model": "lightgbm"}}}, [0.001, 0.5]),
        ({"optimizer": "lbfgs", "learning_rate": 0.5}, [None, 0.5]),
    ],
)
def test_a_shared_name_is_for_every_family_unless_it_is_qualified(entries, rates):
    entries = {"model": ALL} | entries

    assert values(entries, "learning_rate") == list(zip(ALL, [*rates, None], strict=True))
    space = parse_space(entries)
    assert parse_space(space.to_json()).entries == space.entries


def test_a_condition_on_a_shared_name_means_the_familys_own():
    leaves = {"choice": 7, "when": {"learning_rate": 0.5}}
    entries = {"model": ALL, "lightgbm.learning_rate": [0.1, 0.5], "num_leaves": leaves}
    assert values(entries, "num_leaves")[1:3] == [("lightgbm", 31), ("lightgbm", 7)]

    entries = {"model": ALL, "linear.number_encoding": "piecewise_linear"}
    assert values(entries, "bins") == [("mlp", None), ("lightgbm", None), ("linear", 16)]


def test_a_custom_model_may_use_a_name_of_another_family():
    mine = {"mine": CustomModel("", False, True, (FactoryParameter("alpha", -2, "integer", ()),))}

    assert values({"model": ["mine", "linear"]}, "alpha", mine) == [("mine", -2), ("linear", 0.001)]


def test_other_families_leave_no_trace_in_a_space_of_networks():
    plain, with_leaves = parse_space({}), parse_space({"num_leaves": [4, 8]})

    assert not plain.entries.keys() & {"model", "num_leaves", "alpha", "lightgbm.learning_rate"}
    assert plain.parents("epochs") == []
    assert list(with_leaves.grid()) == list(plain.grid())


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"n_estimators": 5}, "Write it as num_iterations"),
        ({"num_leafs": 5}, "Did you mean 'num_leaves'"),
        ({"num_leaves": 1}, "an integer from 2"),
        ({"learning_rate": 50}, "lightgbm.learning_rate=50 must be a number above 0 to 10"),
        ({"lightgbm.units": 5}, "space.lightgbm.units is not a hyperparameter"),
        ({"model": {"choice": ALL, "when": {"epochs": 100}}}, "cannot have a `when`"),
    ],
)
def test_an_unusable_entry_is_refused(entries, message):
    with pytest.raises(SpaceError, match=message):
        parse_space({"model": ALL} | entries)


@pytest.mark.parametrize("algorithm", ["gp", "tpe"])
def test_a_sampler_learns_each_familys_own_range(algorithm):
    rates = {
        "learning_rate": {"uniform": [1e-4, 1e-3]},
        "lightgbm.learning_rate": {"uniform": [0.1, 1]},
    }
    sampler = make_sampler(algorithm, parse_space({"model": ALL[:2]} | rates), 0)
    losses = []

    for _ in range(30):
        config = sampler.ask()
        assert (config["learning_rate"] >= 0.1) == (config["model"] == "lightgbm")
        losses.append(abs(config["learning_rate"] - 0.8))
        sampler.tell(config, losses[-1:])

    # Half of random draws would be the network's, with a loss of 0.8.
    assert sorted(losses[-10:])[5] < 0.25


@pytest.mark.parametrize("models", [("lightgbm",), ("linear",), ("linear", "lightgbm"), tuple(ALL)])
@pytest.mark.parametrize(
    "data",
    [
        {"rows": 20, "numbers": 1},
        {"rows": 50_000, "numbers": 0, "levels": 300, "categories": 5, "outputs": 200},
        {"rows": 2_000_000, "numbers": 900, "wants_small_models": True},
        {"rows": 3_000, "numbers": 0, "texts": 1, "characters": 80},
    ],
)
def test_auto_starts_with_each_family_in_turn(models, data):
    usual = {
        "levels": 0,
        "outputs": 1,
        "is_regression": False,
        "core_seconds": 20,
        "models": models,
    }
    profile = DatasetProfile(**usual | data)
    space = parse_space(auto_entries(profile) | {"model": list(models)})

    configs = [initial([]) for initial in auto_initial_configs(profile, space)]

    assert tuple(config["model"] for config in configs[: len(models)]) == models
    assert len({space.key(config) for config in configs}) >= 3 * len(models)
    for config in configs:
        if config["model"] == "lightgbm":
            assert 0.02 <= config["learning_rate"] <= 0.3
            assert config["num_iterations"] <= (1000 if profile.outputs == 1 else 60)
