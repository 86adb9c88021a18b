from collections import namedtuple

import numpy as np
import pytest
from ray.tune.schedulers import ASHAScheduler, MedianStoppingRule

from foldwise.search_spaces.early_stopping import MAX_REMEMBERED, EarlyStopper


@pytest.mark.parametrize(
    ("kind", "share"), [("asha", 1 / 3), ("median", 1 / 2), ("hyperband", 0.56), ("none", 1)]
)
def test_share_that_passes_the_first_rung_holds_past_the_remembered_trials(kind, share):
    stopper, losses = (
        EarlyStopper(kind, seed=0),
        np.random.default_rng(0).random(2 * MAX_REMEMBERED),
    )

    passed = np.array([stopper.should_continue(trial, loss) for trial, loss in enumerate(losses)])

    assert passed.mean() == pytest.approx(share, abs=0.06)
    assert passed[losses < 0.05].all()


TuneTrial = namedtuple("TuneTrial", "trial_id")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["asha", "hyperband", "median"])
def test_decisions_are_those_of_ray_tune(kind, seed):
    shared = {"time_attr": "step", "metric": "loss", "mode": "min", "grace_period": 1}
    tunes = (
        MedianStoppingRule(**shared, min_time_slice=float("inf"))
        if kind == "median"
        else ASHAScheduler(
            **shared, max_t=26, reduction_factor=3, brackets=1 + 2 * (kind != "asha")
        )
    )
    ours, random, rungs = EarlyStopper(kind, seed), np.random.default_rng(seed), {}
    for trial in range(60):
        np.random.seed([seed, trial])
        tunes.on_trial_add(None, TuneTrial(trial))
        rungs[trial] = 0

    while rungs:
        trial, loss = int(random.choice(list(rungs)[:8])), float(random.random())
        result = {"step": 3 ** rungs[trial], "loss": loss}
        goes_on = tunes.on_trial_result(None, TuneTrial(trial), result) != "STOP"
        assert ours.should_continue(trial, loss) == goes_on
        rungs[trial] += 1
        if not goes_on or rungs[trial] == 3:
            del rungs[trial]


@pytest.mark.parametrize("kind", ["asha", "median"])
def test_a_trial_is_compared_only_with_those_it_competes_with(kind):
    sizes, losses = [9, 9, 9, 1, 1, 1, 1], [0.3, 0.2, 0.1, 0.9, 0.8, 0.7, 1.0]
    stopper = EarlyStopper(kind, 0, lambda trial, other: sizes[other] <= sizes[trial])

    passed = [stopper.should_continue(trial, loss) for trial, loss in enumerate(losses)]

    assert passed == [True] * 6 + [False]
