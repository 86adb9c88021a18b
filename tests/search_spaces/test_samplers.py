import math
from itertools import islice

import numpy as np
import pytest

from foldwise.search_spaces.auto import DatasetProfile
from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.presets import preset_entries
from foldwise.search_spaces.samplers.base import GridSampler, RandomSampler
from foldwise.search_spaces.samplers.tpe import TpeSampler

CONTINUOUS = {
    "learning_rate": {"log_uniform": [1e-6, 100]},
    "units": {"log_int": [1, 1000]},
    "layers": [0, 1, 2],
}


def bowl(config):
    return (math.log10(config["learning_rate"]) + 2) ** 2 + abs(config["layers"] - 2)


def search(sampler, trials, loss=bowl):
    configs = []
    for config in islice(iter(sampler.ask, None), trials):
        sampler.tell(config, None if (value := loss(config)) is None else [value])
        configs.append(config)
    return configs


@pytest.mark.parametrize("kind", [GridSampler, RandomSampler, TpeSampler])
@pytest.mark.parametrize("entries", [{}, {"layers": [0, 1, 2], "units": {"log_int": [1, 12]}}])
def test_finite_space_is_used_up_with_no_repeat(kind, entries):
    space = parse_space(entries)

    configs = search(kind(space, seed=0), 1000)

    assert len(configs) == space.size()
    assert all(config in configs for config in space.grid())


@pytest.mark.parametrize("kind", [RandomSampler, TpeSampler])
def test_seed_decides_the_proposals(kind):
    first, again, other = (search(kind(parse_space(CONTINUOUS), seed), 14) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("kind", [RandomSampler, TpeSampler])
def test_replayed_search_goes_on_with_new_configurations(kind):
    earlier = search(RandomSampler(parse_space(CONTINUOUS), 0), 300)
    sampler = kind(parse_space(CONTINUOUS), 0)
    for config in earlier:
        sampler.claim(config)
        sampler.tell(config, [bowl(config)])

    later = search(sampler, 3)

    assert len(later) == 3
    assert not any(config in earlier for config in later)


def test_tpe_gathers_where_the_loss_is_low():
    def late_loss(kind):
        runs = (search(kind(parse_space(CONTINUOUS), seed), 40)[20:] for seed in range(8))
        return np.median([bowl(config) for run in runs for config in run])

    assert late_loss(TpeSampler) < 0.75 * late_loss(RandomSampler)


def test_failures_steer_tpe_away():
    def failing(config):
        return None if config["learning_rate"] > 0.01 else 1.0

    runs = (
        search(TpeSampler(parse_space(CONTINUOUS), seed), 40, failing)[15:] for seed in range(8)
    )

    # Random draws would fail half of the time.
    assert np.mean([failing(config) is None for run in runs for config in run]) < 0.4


def test_lecture_presets():
    profile = DatasetProfile(
        rows=100, numbers=4, levels=0, outputs=1, is_regression=False, core_seconds=None
    )
    grid, random = (
        parse_space(preset_entries(name, profile)) for name in ("comp135_grid", "comp135_random")
    )

    assert grid.size() == 30
    configs = search(RandomSampler(random, 0), 200)
    assert all(c["optimizer"] == "sgd" and 18 <= c["units"] <= 1024 for c in configs)
    assert np.mean(np.log10([c["learning_rate"] for c in configs])) == pytest.approx(-1, abs=0.25)
