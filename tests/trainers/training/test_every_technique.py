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
MOST = {"binary": 0.45, "multiclass": 0.75, "regression": 8}

each_technique = pytest.mark.parametrize(("task", "settings"), TECHNIQUES.values(), ids=TECHNIQUES)


@each_technique
def test_learns_refits_and_is_saved(task, settings, make_problem, make_config, train, tmp_path):
    problem, settings = (
        make_problem(task, rows=400, folds=3, holdout=0.1),
        settings | {"epochs": 20},
    )
    first = train(problem, **settings)
    last = train(problem, refit_from=first.artifacts, **settings)
    schema = Schema(task, ("y",), tuple(range(problem.targets.classes)), ())
    configs = {1: asdict(make_config(**settings))}
    SavedModel(schema, Ensemble({1: 1.0}), None, configs, {1: first.artifacts}).save(tmp_path)

    answer = EnsemblePredictor(tmp_path).predict(problem.inputs.take(problem.splits.holdout))

    assert first.test.mean < MOST[task]
    assert len(first.test.folds) == len(last.validation.folds) == 3
    assert last.validation.mean <= first.validation.mean * (1 + 1e-5)
    assert last.remaining_weights <= first.remaining_weights <= first.weights
    predicted = answer.predictions if task == "regression" else answer.probabilities
    np.testing.assert_allclose(predicted, first.predictions.holdout, rtol=1e-3)


@each_technique
def test_past_its_deadline_it_ends_with_an_epoch(task, settings, make_problem, make_training):
    training = make_training(make_problem(task), deadline=0.0, **settings)

    assert list(training.run())[-1].number == 1
    assert training.timed_out
    assert np.isfinite(training.result().test.mean)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@each_technique
def test_cuda_learns_too(task, settings, make_problem, make_training):
    problem, settings = make_problem(task, rows=400), settings | {"epochs": 20, "device": "cuda"}
    training = make_training(problem, **settings)
    next(training.run())
    training = make_training(problem, checkpoint=training.checkpoint(), **settings)
    list(training.run())

    assert training.result().test.mean < MOST[task]
