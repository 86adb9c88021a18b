import hashlib
import itertools
import pickle
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from techniques import TECHNIQUES

from foldwise.trainers.training import checkpoint, forward, loop, time_budget
from foldwise.trainers.training.step import TrainStep

ELSEWHERE = """
import pickle, sys, torch
from foldwise.trainers.feed import Workbench
from foldwise.trainers.training import Training
torch.set_num_threads(1)
problem, config, checkpoint = pickle.load(sys.stdin.buffer)
training = Training(Workbench(problem, torch.device("cpu")), config, checkpoint=checkpoint)
pickle.dump((len(list(training.run())), training.result()), sys.stdout.buffer)
"""


@pytest.fixture
def _short_chunks(monkeypatch):
    monkeypatch.setattr(loop, "MAX_STEPS_PER_CHUNK", 2)
    monkeypatch.setattr(forward, "VALUES_PER_CHUNK", 2**12)


def assert_breaks_change_nothing(make):
    """Against a training that is made anew from its checkpoint after every item."""
    whole, broken = make(), make()
    items = list(whole.run())
    for item in items:
        assert next(broken.run()) == item
        broken = make(checkpoint=broken.checkpoint())
    assert broken.is_over
    np.testing.assert_equal(broken.result().to_arrays(), whole.result().to_arrays())
    return items


@pytest.mark.usefixtures("_short_chunks")
@pytest.mark.parametrize(("task", "settings"), TECHNIQUES.values(), ids=TECHNIQUES)
def test_every_technique_goes_on_exactly(task, settings, make_problem, make_training):
    problem, settings = make_problem(task, folds=3), settings | {"patience": 1, "batch_size": 16}

    assert_breaks_change_nothing(lambda **more: make_training(problem, **settings, **more))


@pytest.mark.usefixtures("_short_chunks")
def test_a_refit_in_bfloat16_goes_on_mid_epoch(make_problem, make_training, train):
    problem = replace(make_problem(folds=3, holdout=0.2), precision="bfloat16")
    start = train(problem, dropout=0.2).artifacts

    items = assert_breaks_change_nothing(
        lambda **more: make_training(problem, refit_from=start, dropout=0.2, **more)
    )

    assert None in items


def test_another_process_goes_on(make_problem, make_config, make_training):
    problem, settings = make_problem(), {"dropout": 0.2, "pruning": "obd"}
    training = make_training(problem, **settings)
    next(training.run())
    sent = pickle.dumps((problem, make_config(**settings), training.checkpoint()))

    answer = subprocess.run([sys.executable, "-c", ELSEWHERE], input=sent, stdout=subprocess.PIPE)

    items, outcome = pickle.loads(answer.stdout)
    assert items == len(list(training.run()))
    np.testing.assert_equal(outcome.to_arrays(), training.result().to_arrays())


def test_size_does_not_grow_with_the_table(make_problem, make_training):
    def size(rows):
        training = make_training(make_problem(rows=rows), batch_size=4)
        next(training.run())
        return len(training.checkpoint())

    assert size(20_000) < size(1000) + 100


def test_a_checkpoint_that_does_not_fit_is_ignored(make_problem, make_training, monkeypatch):
    problem = make_problem()
    training = make_training(problem)
    next(training.run())
    saved = training.checkpoint()

    assert make_training(problem, checkpoint=saved).epochs == 1
    assert make_training(problem, checkpoint=saved[:-9]).epochs == 0
    assert make_training(problem, checkpoint=saved, units=9).epochs == 0
    monkeypatch.setattr(checkpoint, "_RELEASE", hashlib.sha256(b"a later release"))
    assert not make_training(problem, checkpoint=saved).is_resumed


def test_a_pause_neither_skips_nor_repeats_the_schedule(make_problem, make_training, monkeypatch):
    ticks, shares, step = itertools.count(), [], TrainStep.step
    monkeypatch.setattr(time_budget, "time", SimpleNamespace(time=lambda: next(ticks)))
    monkeypatch.setattr(TrainStep, "step", lambda *given: shares.append(given[-1]) or step(*given))
    problem, settings = make_problem(), {"schedule": "cosine", "epochs": 10_000, "deadline": 1000}
    training = make_training(problem, **settings)
    list(itertools.islice(training.run(), 50))

    ticks = itertools.count(800)
    resumed = make_training(problem, checkpoint=training.checkpoint(), **settings)
    list(resumed.run())

    assert resumed.timed_out
    assert -0.02 < np.diff(shares).min() <= np.diff(shares).max() <= 0
    assert shares[-1] < 0.01
