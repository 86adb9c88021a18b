"""What every sampler promises. How well the model-based ones search is in test_model_based.py."""

import math
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest

from foldwise.search_spaces.auto import DatasetProfile
from foldwise.search_spaces.distributions import SpaceError
from foldwise.search_spaces.free_space import parse_free_space
from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.presets import preset_entries
from foldwise.search_spaces.samplers import make_sampler

MODEL_BASED = ["auto", "tpe"]
CONTINUOUS = {
    "learning_rate": {"log_uniform": [1e-6, 100]},
    "units": {"log_int": [1, 1000]},
    "layers": [0, 1, 2],
}
PROFILE = DatasetProfile(
    rows=100, numbers=4, levels=0, outputs=1, is_regression=False, core_seconds=None
)


def bowl(config):
    return [(math.log10(config["learning_rate"]) + 2) ** 2 + abs(config["layers"] - 2)]


def search(sampler, trials, losses=bowl):
    configs = []
    for config in islice(iter(sampler.ask, None), trials):
        sampler.tell(config, losses(config))
        configs.append(config)
    return configs


def is_in(space, config):
    def pick(name, distribution):
        assert distribution.position(config[name]) is not None
        return config[name]

    return space.build(pick) == config


@pytest.mark.parametrize("algorithm", ["grid", "random", *MODEL_BASED])
@pytest.mark.parametrize(
    "entries",
    [
        {},
        {"layers": [0, 1, 2], "units": {"log_int": [1, 12]}},
        {
            "layers": [0, 1],
            "batch_size": [64, "full", 16],
            "dropout": {"choice": [0, 0.5], "when": {"batch_size": "full"}},
            "units": {"choice": [4, 8], "when": {"dropout": 0}},
        },
    ],
)
def test_finite_space_is_used_up_with_no_repeat(algorithm, entries):
    space = parse_space(entries)

    configs = search(make_sampler(algorithm, space, 0), 1000, lambda c: [c.get("units", 0)])

    assert len(configs) == space.size()
    assert all(config in configs for config in space.grid())


@pytest.mark.parametrize("algorithm", ["random", *MODEL_BASED])
def test_space_is_used_up_by_trials_that_are_still_running(algorithm):
    sampler = make_sampler(algorithm, parse_free_space({"x": range(30)}), 0)
    ended = search(sampler, 8, lambda config: [config["x"]])

    assert sorted(config["x"] for config in [*ended, *iter(sampler.ask, None)]) == list(range(30))


def test_rare_continuous_branch_is_never_used_up():
    gates = {f"gate{i}": {"choice": [0, 1], "when": {f"gate{i - 1}": 1}} for i in range(1, 15)}
    entries = {"gate0": [0, 1], **gates, "x": {"uniform": [0, 1], "when": {"gate14": 1}}}

    assert (
        len(search(make_sampler("random", parse_free_space(entries), 0), 20, lambda _: [0])) == 20
    )


@pytest.mark.parametrize("algorithm", ["random", *MODEL_BASED])
def test_seed_decides_the_proposals(algorithm):
    space = parse_space(CONTINUOUS)
    first, again, other = (search(make_sampler(algorithm, space, seed), 14) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("algorithm", ["random", *MODEL_BASED])
def test_replayed_search_goes_on_with_new_configurations(algorithm):
    earlier = search(make_sampler("random", parse_space(CONTINUOUS), 0), 300)
    sampler = make_sampler(algorithm, parse_space(CONTINUOUS), 0)
    for config in earlier:
        sampler.claim(config)
        sampler.tell(config, bowl(config))

    later = search(sampler, 3)

    assert len(later) == 3
    assert not any(config in earlier for config in later)


@pytest.mark.parametrize("algorithm", ["random", *MODEL_BASED])
def test_initial_configurations_come_first_and_see_the_best_so_far(algorithm):
    first = [lambda _: {"x": 7}, lambda _: {"x": 2}, lambda ranked: {"x": ranked[0]["x"] + 1}]
    sampler = make_sampler(algorithm, parse_free_space({"x": range(10)}), 0, first)

    assert search(sampler, 3, lambda config: [config["x"]]) == [{"x": 7}, {"x": 2}, {"x": 3}]


@pytest.mark.parametrize("algorithm", MODEL_BASED)
def test_proposals_lie_in_the_auto_preset(algorithm):
    space, random = parse_space(preset_entries("auto", PROFILE)), np.random.default_rng(0)

    configs = search(make_sampler(algorithm, space, 0), 15, lambda _: [random.random()])

    assert all(is_in(space, config) for config in configs)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("algorithm", MODEL_BASED)
@pytest.mark.parametrize("n_objectives", [1, 3])
@pytest.mark.parametrize(
    "values",
    [
        [0.0],
        [7],
        [math.nan],
        [0.0, 0.0, 0.0, 1.0],
        [-1.7e308, 1.7e308, 1.0],
        [5e-324, 0.0, 1.0],
        [1.0, 2.0, math.inf, math.nan],
    ],
)
def test_any_losses_give_valid_proposals(algorithm, n_objectives, values):
    space = parse_free_space(
        {
            "wide": {"uniform": [-1e300, 1e300]},
            "deep": {"log_uniform": [1e-300, 1e300]},
            "count": {"log_int": [1, 2**53]},
            "word": [f"w{i}" for i in range(100)],
            "mixed": [None, 3, "1e-3", 1.5],
            "child": {"int": [-2, 2], "when": {"mixed": [None, 3]}},
        }
    )
    random = np.random.default_rng(0)

    def losses():
        return random.choice(values, n_objectives).tolist()

    earlier = make_sampler("random", space, 1)
    warm_start = [(earlier.ask(), losses()) for _ in range(5 * (n_objectives > 1))]
    sampler = make_sampler(algorithm, space, 0, n_objectives=n_objectives, warm_start=warm_start)
    for _ in range(14):
        config = sampler.ask()
        assert is_in(space, config)
        sampler.tell(config, losses(), stopped_early=random.random() < 0.4)


def test_bad_calls_are_refused():
    space = parse_free_space({"x": {"uniform": [0, 1]}})
    with pytest.raises(ValueError, match="must be auto, gp, tpe, random or grid"):
        make_sampler("bayes", space, 0)
    with pytest.raises(SpaceError, match=r"space\.x is a continuous range"):
        make_sampler("grid", space, 0)
    with pytest.raises(ValueError, match="Expected 2 losses"):
        make_sampler("auto", space, 0, n_objectives=2).tell({"x": 0.5}, [1.0])


def test_random_search_imports_nothing_heavy():
    code = """
import sys
from foldwise.search_spaces.free_space import parse_free_space
from foldwise.search_spaces.samplers import make_sampler
make_sampler("random", parse_free_space({"x": [1, 2]}), 0).ask()
print(*{"hyperopt", "scipy", "polars", "torch"} & set(sys.modules), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b""


def test_lecture_presets():
    grid, random = (
        parse_space(preset_entries(name, PROFILE)) for name in ("comp135_grid", "comp135_random")
    )

    assert grid.size() == 30
    configs = search(make_sampler("random", random, 0), 200)
    assert all(c["optimizer"] == "sgd" and 18 <= c["units"] <= 1024 for c in configs)
    assert np.mean(np.log10([c["learning_rate"] for c in configs])) == pytest.approx(-1, abs=0.25)
