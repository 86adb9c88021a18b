import io
import itertools
import pickle
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from techniques import TECHNIQUES

from foldwise.trainers.training import checkpoint, device, forward, loop, time_budget
from foldwise.trainers.training.step import TrainStep

OTHER_PROCESS = """
import pickle, sys, torch
from foldwise.trainers.training.data_cache import ProblemCache
from foldwise.trainers.training.trainer import Trainer
torch.set_num_threads(1)
problem, config, checkpoint = pickle.load(sys.stdin.buffer)
trainer = Trainer(ProblemCache(problem, torch.device("cpu")), config, checkpoint=checkpoint)
pickle.dump((len(list(trainer.run())), trainer.result()), sys.stdout.buffer)
"""


@pytest.fixture
def _short_chunks(monkeypatch):
    monkeypatch.setattr(loop, "MAX_STEPS_PER_CHUNK", 2)
    monkeypatch.setattr(forward, "VALUES_PER_CHUNK", 2**12)


def assert_resumes_exactly(make):
    """Compare with a trainer that is rebuilt from its checkpoint after every item."""
    whole, resumed = make(), make()
    items = list(whole.run())
    for item in items:
        assert next(resumed.run()) == item
        resumed = make(checkpoint=resumed.checkpoint())
    assert resumed.is_over
    np.testing.assert_equal(resumed.result().to_arrays(), whole.result().to_arrays())
    return items


@pytest.mark.usefixtures("_short_chunks")
@pytest.mark.parametrize(("task", "hparams"), TECHNIQUES.values(), ids=TECHNIQUES)
def test_every_technique_resumes_exactly(task, hparams, make_problem, make_trainer):
    problem, hparams = make_problem(task, folds=3), hparams | {"patience": 1, "batch_size": 16}

    assert_resumes_exactly(lambda **more: make_trainer(problem, **hparams, **more))


@pytest.mark.usefixtures("_short_chunks")
def test_a_refit_in_bfloat16_resumes_mid_epoch(make_problem, make_trainer, train):
    problem = replace(make_problem(folds=3, holdout=0.2), precision="bfloat16")
    start = train(problem, dropout=0.2).artifacts

    items = assert_resumes_exactly(
        lambda **more: make_trainer(problem, refit_from=start, dropout=0.2, **more)
    )

    assert None in items


def test_resumes_across_a_switch_to_float32(make_problem, make_trainer, monkeypatch):
    monkeypatch.setattr(device, "MIN_BFLOAT16_MULTIPLICATIONS", 0)
    monkeypatch.setattr(loop, "MIN_BFLOAT16_LOSS", 10)
    problem = replace(make_problem("regression", folds=3), precision="mixed")
    hparams = {"dropout": 0.1, "growth": True, "epochs": 3}

    assert_resumes_exactly(lambda **more: make_trainer(problem, **hparams, **more))


def test_another_process_resumes(make_problem, make_config, make_trainer):
    problem, hparams = make_problem(), {"dropout": 0.2, "pruning": "obd"}
    trainer = make_trainer(problem, **hparams)
    next(trainer.run())
    sent = pickle.dumps((problem, make_config(**hparams), trainer.checkpoint()))

    answer = subprocess.run(
        [sys.executable, "-c", OTHER_PROCESS], input=sent, stdout=subprocess.PIPE
    )

    items, result = pickle.loads(answer.stdout)
    assert items == len(list(trainer.run()))
    np.testing.assert_equal(result.to_arrays(), trainer.result().to_arrays())


def test_size_does_not_grow_with_the_table(make_problem, make_trainer):
    def size(rows):
        trainer = make_trainer(make_problem(rows=rows), batch_size=4)
        next(trainer.run())
        return len(trainer.checkpoint())

    assert size(20_000) < size(1000) + 100


def test_a_checkpoint_holds_only_tensors_and_plain_values(make_problem, make_trainer):
    trainer = make_trainer(make_problem())
    next(trainer.run())

    saved = torch.load(io.BytesIO(trainer.checkpoint()), weights_only=True)

    # If these keys change, so must the format.
    assert saved["format"] == 1
    assert " ".join(saved["state"]) == (
        "epochs timed_out budget sampler runner best loop resizers is_retraining"
    )
    assert saved["state"]["best"]["epoch"].tolist() == [1] * 4


def test_an_unusable_checkpoint_is_logged_and_ignored(
    make_problem, make_trainer, monkeypatch, caplog
):
    problem = make_problem()
    trainer = make_trainer(problem)
    next(trainer.run())
    saved = trainer.checkpoint()
    flipped = bytearray(saved)
    flipped[saved.index(trainer.state_dict()["best"]["weights"]["flat"].numpy().tobytes())] ^= 1

    def why_discarded(checkpoint, **hparams):
        caplog.clear()
        assert make_trainer(problem, checkpoint=checkpoint, **hparams).epochs == 0
        (message,) = caplog.messages
        return message

    assert make_trainer(problem, checkpoint=saved).epochs == 1
    assert not caplog.messages
    assert "not a zip file" in why_discarded(saved[:-99])
    assert "is damaged" in why_discarded(bytes(flipped))
    assert "other data or hyperparameters" in why_discarded(saved, units=9)
    monkeypatch.setattr(checkpoint, "FORMAT", 2)
    assert "its format is 1, not 2" in why_discarded(saved)


def test_a_pause_neither_skips_nor_repeats_the_schedule(make_problem, make_trainer, monkeypatch):
    ticks, lr_scales, step = itertools.count(), [], TrainStep.step
    monkeypatch.setattr(time_budget, "time", SimpleNamespace(time=lambda: next(ticks)))
    monkeypatch.setattr(
        TrainStep, "step", lambda *given: lr_scales.append(given[-1]) or step(*given)
    )
    problem, hparams = make_problem(), {"schedule": "cosine", "epochs": 10_000, "deadline": 1000}
    trainer = make_trainer(problem, **hparams)
    list(itertools.islice(trainer.run(), 50))

    ticks = itertools.count(800)
    resumed = make_trainer(problem, checkpoint=trainer.checkpoint(), **hparams)
    list(resumed.run())

    assert resumed.timed_out
    assert -0.02 < np.diff(lr_scales).min() <= np.diff(lr_scales).max() <= 0
    assert lr_scales[-1] < 0.01
