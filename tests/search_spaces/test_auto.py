from dataclasses import replace

import pytest

from foldwise.search_spaces import auto
from foldwise.search_spaces.auto import (
    Situation,
    auto_entries,
    auto_first,
    auto_folds,
    auto_last_fit,
)
from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.tpe import TpeSearcher

TABLE = Situation(20_000, numbers=12, levels=30, outputs=1, is_regression=False, core_seconds=120)
SHAPES = {
    "tiny": {"rows": 12},
    "small": {"rows": 800},
    "usual": {},
    "long": {"rows": 1_000_000, "numbers": 50},
    "wide": {"numbers": 5_000},
    "no numbers": {"numbers": 0},
    "many classes": {"outputs": 500},
    "own folds": {"rows": 300, "folds": 300},
}


def first(situation, **overrides):
    return auto_first(situation, parse_space(auto_entries(situation) | overrides))


def work(config):
    return config["units"] ** 2 * config["epochs"]


@pytest.mark.parametrize("core_seconds", [0.1, 12, 120, 100_000, None])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_the_space_holds_every_recipe_unchanged(shape, core_seconds):
    situation = replace(TABLE, core_seconds=core_seconds, **shape)
    configs = first(situation)

    assert auto_folds(situation) >= 3
    assert 0 < auto_last_fit(situation).share < 0.5
    for wanted in auto._first_configs(situation):
        wanted = {name: value for name, value in wanted.items() if (name, value) != ("bins", 0)}
        assert any(wanted.items() <= config.items() for config in configs)


def test_overrides_are_respected():
    space = parse_space(
        auto_entries(TABLE)
        | {
            "units": {"int": [5, 9]},
            "learning_rate": [0.0001, 0.001],
            "activation": "tanh",
            "batch_size": "full",
            "optimizer": "sgd",
            "layers": [0, 7],
            "patience": None,
            "dropout": {"uniform": [0.5, 0.6], "when": {"layers": 7}},
        }
    )

    configs = auto_first(TABLE, space)

    assert {config["learning_rate"] for config in configs} == {0.001}
    for config in configs:
        for name in space.entries:
            distribution = space.distribution(name, config)
            assert (name in config) == (distribution is not None)
            assert distribution is None or distribution.position(config[name]) is not None


def test_a_space_of_one_configuration_gets_it_once():
    assert len(first(TABLE, **first(TABLE)[0])) == 1


def test_more_time_buys_more_folds_and_larger_trials():
    hurried = replace(TABLE, core_seconds=6)

    assert auto_folds(hurried) < auto_folds(TABLE)
    assert 4 * work(first(hurried)[0]) < work(first(replace(TABLE, core_seconds=1200))[0])


def test_cheap_configurations_come_first():
    configs = first(TABLE)

    assert max(map(work, configs[:4])) < min(map(work, configs[-4:]))


def test_a_wide_table_gets_no_bins():
    assert not any("bins" in config for config in first(replace(TABLE, numbers=5_000)))


def test_tpe_goes_on_from_the_list():
    space = parse_space(auto_entries(TABLE))
    configs = auto_first(TABLE, space)
    searcher, asked = TpeSearcher(space, 0, configs), []
    for loss in range(len(configs) + 1):
        asked.append(searcher.ask())
        searcher.tell(asked[-1], loss)

    assert asked[:-1] == configs
    assert asked[-1] not in [*configs, None]
