"""What must hold whichever technique is chosen."""

from dataclasses import asdict

import numpy as np
import pytest
import torch
from techniques import TECHNIQUES

from foldwise.trainers.data.schema import Schema
from foldwise.trainers.inference.ensemble import Ensemble
from foldwise.trainers.inference.predictor import EnsemblePredictor
from foldwise.trainers.inference.saved_model import SavedModel

# A constant guess scores about 0.69, 1.08 and 14.
MAX_LOSS = {"binary": 0.45, "multiclass": 0.75, "regression": 8}

each_technique = pytest.mark.parametrize(("task", "hparams"), TECHNIQUES.values(), ids=TECHNIQUES)


@each_technique
def test_learns_refits_and_is_saved(task, hparams, make_problem, make_config, train, tmp_path):
    problem, hparams = (
        make_problem(task, rows=400, folds=3, holdout=0.1),
        hparams | {"epochs": 20},
    )
    first = train(problem, **hparams)
    last = train(problem, refit_from=first.artifacts, **hparams)
    schema = Schema(task, ("y",), tuple(range(problem.targets.classes)), ())
    configs = {1: asdict(make_config(**hparams))}
    SavedModel(schema, Ensemble({1: 1.0}), None, configs, {1: first.artifacts}).save(tmp_path)

    answer = EnsemblePredictor(tmp_path).predict(problem.inputs.take(problem.splits.holdout))

    assert first.test.mean < MAX_LOSS[task]
    assert len(first.test.folds) == len(last.validation.folds) == 3
    assert last.validation.mean <= first.validation.mean * (1 + 1e-5)
    assert last.remaining_weights <= first.remaining_weights <= first.weights
    predicted = answer.predictions if task == "regression" else answer.probabilities
    np.testing.assert_allclose(predicted, first.predictions.holdout, rtol=1e-3)


@each_technique
def test_past_its_deadline_it_ends_with_an_epoch(task, hparams, make_problem, make_trainer):
    trainer = make_trainer(make_problem(task), deadline=0.0, **hparams)

    assert list(trainer.run())[-1].number == 1
    assert trainer.timed_out
    assert np.isfinite(trainer.result().test.mean)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@each_technique
def test_cuda_learns_too(task, hparams, make_problem, make_trainer):
    problem, hparams = make_problem(task, rows=400), hparams | {"epochs": 20, "device": "cuda"}
    trainer = make_trainer(problem, **hparams)
    next(trainer.run())
    trainer = make_trainer(problem, checkpoint=trainer.checkpoint(), **hparams)
    list(trainer.run())

    assert trainer.result().test.mean < MAX_LOSS[task]
