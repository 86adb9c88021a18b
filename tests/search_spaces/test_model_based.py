"""What the samplers that learn from results make of each kind of information."""

import math

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from threadpoolctl import threadpool_info, threadpool_limits

from foldwise.search_spaces.free_space import parse_free_space
from foldwise.search_spaces.pareto import hypervolume
from foldwise.search_spaces.samplers import make_sampler
from foldwise.search_spaces.samplers.acquisition import ExpectedHypervolumeImprovement
from foldwise.search_spaces.samplers.gaussian_process import Inputs, Kernel

UNIT = {"uniform": [0, 1]}
CUBE = {"x": UNIT, "y": UNIT, "z": UNIT}


def bowl(config):
    return [(config["x"] - 0.2) ** 2 + (config["y"] - 0.7) ** 2 + (config["z"] - 0.4) ** 2]


def search(algorithm, entries, losses, trials, seed=0, **options):
    sampler = make_sampler(algorithm, parse_free_space(entries), seed, **options)
    configs = []
    for _ in range(trials):
        configs.append(sampler.ask())
        sampler.tell(configs[-1], losses(configs[-1]))
    return configs


def typical_best(algorithm, entries, losses, trials, true=bowl, **options):
    runs = (search(algorithm, entries, losses, trials, seed, **options) for seed in range(5))
    return np.median([min(true(config)[0] for config in run) for run in runs])


def earlier_job(losses):
    return [(config, losses(config)) for config in search("random", CUBE, losses, 60, seed=99)]


@pytest.mark.parametrize(("algorithm", "share"), [("auto", 0.02), ("tpe", 0.6)])
def test_search_beats_random_search(algorithm, share):
    assert typical_best(algorithm, CUBE, bowl, 40) < share * typical_best("random", CUBE, bowl, 40)


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
def test_unit_of_the_losses_changes_nothing(scale):
    scaled = search("auto", CUBE, lambda config: [scale * bowl(config)[0]], 15)
    assert scaled == search("auto", CUBE, bowl, 15)


def test_diverged_trials_do_not_hide_the_best_region():
    assert typical_best("auto", CUBE, lambda c: [1e30] if c["x"] > 0.8 else bowl(c), 35) < 0.005


@pytest.mark.parametrize("algorithm", ["auto", "tpe"])
def test_listed_numbers_are_ordered_however_they_are_written(algorithm):
    shuffled = np.random.default_rng(0).permutation(1000).tolist()

    listed, in_order = (
        search(algorithm, {"n": options}, lambda config: [abs(config["n"] - 700)], 30)
        for options in (shuffled, range(1000))
    )

    assert listed[:12] == in_order[:12]
    assert np.median([abs(config["n"] - 700) for config in listed[15:]]) < 130


def test_best_branch_is_found_and_tuned_on_a_log_scale():
    entries = {
        "model": ["a", "b", "c"],
        "rate": {"log_uniform": [1e-8, 1], "when": {"model": "b"}},
        "depth": {"int": [1, 20], "when": {"model": ["a", "c"]}},
    }

    def losses(c):
        return [(math.log10(c["rate"]) + 6) ** 2 / 30 if "rate" in c else 0.5 + c["depth"] / 20]

    assert typical_best("auto", entries, losses, 25, true=losses) < 1e-4


@pytest.mark.parametrize(("algorithm", "share"), [("auto", 0.25), ("tpe", 0.4)])
def test_failures_steer_the_search_away(algorithm, share):
    def losses(config):
        return None if config["x"] > 0.5 else bowl(config)

    runs = (search(algorithm, CUBE, losses, 30, seed)[10:] for seed in range(4))

    # Random draws would fail half of the time.
    assert np.mean([config["x"] > 0.5 for run in runs for config in run]) < share


def test_running_trials_are_not_crowded():
    sampler = make_sampler("auto", parse_free_space(CUBE), 0)
    for _ in range(10):
        config = sampler.ask()
        sampler.tell(config, bowl(config))

    points = np.array([list(sampler.ask().values()) for _ in range(6)])

    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert distances[np.triu_indices(6, 1)].min() > 0.025


@pytest.mark.parametrize("algorithm", ["auto", "tpe"])
def test_good_looking_losses_of_stopped_trials_do_not_draw_the_search(algorithm):
    sampler, xs = make_sampler(algorithm, parse_free_space(CUBE), 0), []
    for _ in range(40):
        config = sampler.ask()
        is_stopped = config["x"] > 0.6
        sampler.tell(config, [-1.0] if is_stopped else bowl(config), is_stopped)
        xs.append(config["x"])

    assert np.median(xs[20:]) < 0.4


@pytest.mark.parametrize(("algorithm", "factor"), [("auto", 1.2), ("tpe", 1.03)])
def test_several_objectives_cover_more_than_random_search(algorithm, factor):
    def losses(c):
        away = 4 * ((c["y"] - 0.7) ** 2 + (c["z"] - 0.4) ** 2)
        return [c["x"] + away, 1000 * (1 - math.sqrt(c["x"]) + away)]

    def covered(name):
        runs = (search(name, CUBE, losses, 40, seed, n_objectives=2) for seed in range(3))
        return np.mean([hypervolume(list(map(losses, run)), [1, 1000]) for run in runs])

    assert covered(algorithm) > factor * covered("random")


def test_objective_that_no_trial_has_reported_does_not_halt_the_search():
    sampler, best = make_sampler("auto", parse_free_space(CUBE), 0, n_objectives=2), math.inf
    for _ in range(30):
        config = sampler.ask()
        sampler.tell(config, [*bowl(config), math.nan], stopped_early=True)
        best = min(best, *bowl(config))

    assert best < 0.01


def test_warm_start_saves_trials_when_the_space_and_the_scale_differ():
    earlier = [
        (config | {"removed": 1, "kind": ["kept", "gone"][number % 2]}, [500 * loss + 7])
        for number, (config, (loss,)) in enumerate(earlier_job(bowl))
    ]
    entries = CUBE | {"x": {"uniform": [0.1, 1.2]}, "added": UNIT, "kind": ["kept", "new"]}

    warm = typical_best("auto", entries, bowl, 7, warm_start=earlier)

    assert warm < typical_best("auto", entries, bowl, 14) / 2


@pytest.mark.parametrize("algorithm", ["auto", "tpe"])
def test_warm_start_begins_at_the_earlier_best(algorithm):
    earlier = earlier_job(bowl)
    best, _ = min(earlier, key=lambda trial: trial[1])

    assert search(algorithm, CUBE, bowl, 1, warm_start=earlier) == [pytest.approx(best)]


def test_misleading_warm_start_is_overruled():
    earlier = earlier_job(lambda config: [-bowl(config)[0]])
    assert typical_best("auto", CUBE, bowl, 25, warm_start=earlier) < 0.002


@pytest.mark.parametrize("earlier", [[({"other": 1}, [0.5])] * 5, [({"x": 0.5}, None)] * 5])
def test_warm_start_with_nothing_to_teach_is_a_cold_start(earlier):
    assert search("auto", CUBE, bowl, 10, warm_start=earlier) == search("auto", CUBE, bowl, 10)


def test_long_history_keeps_its_best_trials():
    sampler = make_sampler("auto", parse_free_space(CUBE), 0)
    for config in search("random", CUBE, bowl, 2000):
        sampler.tell(config, bowl(config))

    assert min(bowl(sampler.ask())[0] for _ in range(3)) < 0.002


def test_blas_threads_are_given_back():
    with threadpool_limits(2):
        before = threadpool_info()
        search("auto", CUBE, bowl, 10)
        assert threadpool_info() == before


def test_gradient_of_the_likelihood():
    random = np.random.default_rng(0)
    kernel = Kernel(np.array([0, 1, 1, 2]), np.array([0, 1, 1]), np.zeros(3))
    data = Inputs(random.random((12, 4)), random.random((12, 3))), *random.random((2, 12))
    at = random.standard_normal(7)

    numeric = approx_fprime(at, lambda p: kernel.negative_log_likelihood(p, *data)[0], 1e-6)

    assert kernel.negative_log_likelihood(at, *data)[1] == pytest.approx(numeric, abs=1e-3)


@pytest.mark.parametrize("n_objectives", [1, 2, 3])
def test_expected_hypervolume_improvement_agrees_with_sampling(n_objectives):
    random = np.random.default_rng(0)
    reached = random.standard_normal((6, n_objectives))
    reference, mean = reached.max(axis=0) + 0.1, reached.min(axis=0)
    draws = mean + 0.4 * random.standard_normal((600, n_objectives))
    volumes = [hypervolume([*reached, draw], reference) for draw in draws]

    exact = ExpectedHypervolumeImprovement(reached)(mean[:, None], np.full((n_objectives, 1), 0.4))

    assert exact == pytest.approx([np.mean(volumes) - hypervolume(reached, reference)], rel=0.15)
