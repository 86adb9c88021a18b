from dataclasses import replace

import pytest

from foldwise.search_spaces import auto
from foldwise.search_spaces.auto import (
    DatasetProfile,
    auto_entries,
    auto_folds,
    auto_initial_configs,
    auto_refit,
)
from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.samplers import make_sampler

TABLE = DatasetProfile(
    20_000, numbers=12, levels=30, outputs=1, is_regression=False, core_seconds=120
)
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

MEDIA = {
    "images": {"numbers": 0, "levels": 0, "image": (28, 28, 1)},
    "tiny images": {"image": (3, 2, 3)},
    "text": {"numbers": 0, "levels": 0, "texts": 1, "characters": 80},
    "text and columns": {"texts": 2, "characters": 900, "embedded": 384},
}
EMBEDDED = {
    "embedded images": {"numbers": 0, "levels": 0, "image": (48, 64, 3), "image_embedding": 2048},
    "embedded images and columns": {"image": (64, 64, 1), "image_embedding": 2048},
}
# These mean nothing where there are no numbers.
OF_NUMBERS = {"number_encoding"}


def auto_configs(profile, **overrides):
    return initial_configs(profile, parse_space(auto_entries(profile) | overrides))


def initial_configs(profile, space):
    return [initial_config([]) for initial_config in auto_initial_configs(profile, space)]


def cost(config):
    return config["units"] ** 2 * config["epochs"]


@pytest.mark.parametrize("core_seconds", [0.1, 12, 120, 100_000, None])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_the_space_holds_every_recipe_unchanged(shape, core_seconds):
    profile = replace(TABLE, core_seconds=core_seconds, **shape)
    configs = auto_configs(profile)

    assert auto_folds(profile) >= 3
    assert 0 < auto_refit(profile).share < 0.5
    for wanted in auto._strategy(profile).initial_configs():
        wanted = {name: value for name, value in wanted.items() if (name, value) != ("bins", 0)}
        assert any(wanted.items() <= config.items() for config in configs)


@pytest.mark.parametrize("core_seconds", [0.1, 240, 100_000, None])
@pytest.mark.parametrize("rows", [12, 3_000, 500_000])
@pytest.mark.parametrize("media", (MEDIA | EMBEDDED).values(), ids=MEDIA | EMBEDDED)
def test_images_and_text_get_their_recipes_unchanged(media, rows, core_seconds):
    profile = replace(TABLE, rows=rows, core_seconds=core_seconds, **media)

    for wanted, config in zip(
        auto._strategy(profile).initial_configs(), auto_configs(profile), strict=True
    ):
        names = wanted.keys() & config.keys() - (set() if profile.numbers else OF_NUMBERS)
        assert {name: config[name] for name in names} == {name: wanted[name] for name in names}
        assert names >= {"epochs", "learning_rate"}


@pytest.mark.parametrize(("flipped_loss", "flip"), [(0.2, 0), (0.05, 0.5), (None, 0)])
def test_long_trials_flip_only_once_a_flip_has_helped(flipped_loss, flip):
    profile = replace(TABLE, **MEDIA["images"])
    space = parse_space(auto_entries(profile))
    sampler = make_sampler("auto", space, 0, auto_initial_configs(profile, space))
    plain, flipped, _ = (sampler.ask() for _ in range(3))
    sampler.tell(plain, [0.1])
    sampler.tell(flipped, flipped_loss and [flipped_loss])

    assert flipped == plain | {"flip": 0.5}
    assert [sampler.ask()["flip"] for _ in range(2)] == [flip, flip]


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

    configs = initial_configs(TABLE, space)

    assert {config["learning_rate"] for config in configs} == {0.001}
    for config in configs:
        for name in space.entries:
            distribution = space.distribution(name, config)
            assert (name in config) == (distribution is not None)
            assert distribution is None or distribution.position(config[name]) is not None


def test_a_space_of_one_configuration_gets_it_once():
    space = parse_space(auto_configs(TABLE)[0])
    sampler = make_sampler("auto", space, 0, auto_initial_configs(TABLE, space))

    assert [sampler.ask(), sampler.ask()] == [auto_configs(TABLE)[0], None]


def test_more_time_buys_more_folds_and_larger_trials():
    short_of_time = replace(TABLE, core_seconds=6)

    assert auto_folds(short_of_time) < auto_folds(TABLE)
    assert 4 * cost(auto_configs(short_of_time)[0]) < cost(
        auto_configs(replace(TABLE, core_seconds=1200))[0]
    )


def test_cheap_configurations_come_first():
    configs = auto_configs(TABLE)

    assert max(map(cost, configs[:4])) < min(map(cost, configs[-4:]))


def test_a_wide_table_gets_no_bins():
    assert not any("bins" in config for config in auto_configs(replace(TABLE, numbers=5_000)))


@pytest.mark.parametrize("algorithm", ["auto", "gp", "tpe"])
def test_the_sampler_goes_on_from_the_list(algorithm):
    space = parse_space(auto_entries(TABLE))
    configs = initial_configs(TABLE, space)
    sampler, asked = make_sampler(algorithm, space, 0, auto_initial_configs(TABLE, space)), []
    for loss in range(len(configs) + 1):
        asked.append(sampler.ask())
        sampler.tell(asked[-1], [loss])

    assert asked[:-1] == configs
    assert asked[-1] not in [*configs, None]


@pytest.mark.parametrize("shape", [{}, *MEDIA.values()], ids=["table", *MEDIA])
def test_small_models_are_added_to_the_usual_ones(shape):
    usual = auto_configs(replace(TABLE, **shape))

    configs = auto_configs(replace(TABLE, wants_small_models=True, **shape))

    assert all(config in configs for config in usual)
    assert any(config["layers"] == 0 for config in configs[:8] if config not in usual)


def test_a_warm_starts_best_trials_come_first():
    space, usual = parse_space(auto_entries(TABLE)), auto_configs(TABLE)
    earlier = [(usual[0], None), (usual[5], [0.2]), (usual[6], [0.3]), (usual[7], [0.1])]

    first = [initial([]) for initial in auto_initial_configs(TABLE, space, earlier)]

    assert first == [usual[7], usual[5], *usual]
