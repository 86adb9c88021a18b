from dataclasses import replace

import numpy as np
import pytest
import torch

from foldwise.trainers.training import data_cache, device
from foldwise.trainers.training.data_cache import ProblemCache
from foldwise.trainers.training.loop import Diverged
from foldwise.trainers.training.step import TrainStep

RECIPES = {
    "plain": {},
    "robust": {"number_encoding": "robust", "dropout": 0.2, "patience": 1},
    "everything": {
        "number_encoding": "piecewise_linear",
        "bins": 4,
        "cuts": 4,
        "input_gain_rate": 3.0,
        "activation": "silu",
        "dropout": 0.1,
        "weight_decay": 0.003,
        "schedule": "cosine",
        "beta2": 0.95,
    },
}
OVERFITTING = {"units": 64, "learning_rate": 0.03, "epochs": 40}

each_recipe = pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)


def assert_same(first, second):
    np.testing.assert_equal(first.to_arrays(), second.to_arrays())


@each_recipe
@pytest.mark.parametrize(
    ("task", "max_loss"), [("binary", 0.4), ("multiclass", 0.6), ("regression", 6)]
)
def test_learns(task, max_loss, recipe, make_problem, train):
    result = train(make_problem(task, rows=400), **recipe | {"epochs": 25, "units": 16})

    assert result.test.mean < max_loss


def test_fold_models_are_scored_at_their_best_epoch(make_problem, make_trainer):
    trainer = make_trainer(make_problem(noise=2), **OVERFITTING)
    epochs = [epoch for epoch in trainer.run() if epoch]

    assert len(epochs) == 40
    assert trainer.result().validation.mean == pytest.approx(epochs[-1].best_validation)
    assert epochs[-1].best_validation <= min(epoch.validation for epoch in epochs)
    assert epochs[-1].best_validation < epochs[-1].validation / 2


def test_patience_stops_each_fold_model_and_its_work(make_problem, make_trainer, monkeypatch):
    problem = make_problem(noise=1)
    patient = make_trainer(problem, epochs=60, learning_rate=0.02)
    best = np.array([patient.result().validation.folds for epoch in patient.run() if epoch])
    # For each fold model, the first epoch whose best score is that of three epochs before.
    stops = (best[3:] == best[:-3]).argmax(axis=0) + 4
    stepped, step = [], TrainStep.step
    monkeypatch.setattr(
        TrainStep, "step", lambda *given: stepped.append(len(given[1].x)) or step(*given)
    )

    trainer = make_trainer(problem, epochs=60, learning_rate=0.02, patience=3)
    list(trainer.run())

    assert len(set(stops)) > 1
    assert trainer.epochs == stops.max()
    assert sum(stepped) == 3 * stops.sum()
    assert trainer.result().validation.folds == pytest.approx(best[stops - 1, range(4)], rel=1e-4)


@pytest.mark.parametrize("rate", [1e4, 1e300])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_divergence_ends_the_trial_and_says_why(optimizer, rate, make_problem, make_trainer):
    trainer = make_trainer(make_problem("regression"), optimizer=optimizer, learning_rate=rate)

    with pytest.raises(Diverged, match="Lower the learning rate"):
        list(trainer.run())
    assert trainer.epochs <= 1


def test_a_trial_past_its_deadline_is_scored_as_it_stands(make_problem, make_trainer):
    trainer = make_trainer(make_problem(), deadline=0.0)
    list(trainer.run())

    assert (trainer.timed_out, trainer.epochs) == (True, 1)
    assert np.isfinite(trainer.result().test.mean)


@each_recipe
def test_scores_repeat_whatever_ran_before(recipe, make_problem, train):
    problem = make_problem()
    cache = ProblemCache(problem, torch.device("cpu"))
    for other in RECIPES.values():
        train(cache, **other | {"units": 5, "patience": 1})

    assert_same(train(cache, **recipe), train(problem, **recipe))
    assert train(replace(problem, seed=1), **recipe).test != train(problem, **recipe).test


@each_recipe
@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_test_fold_changes_nothing_that_its_fold_fits(task, recipe, make_problem, train):
    problem, changed = make_problem(task), make_problem(task)
    rows = problem.splits.folds[0].test
    changed.inputs.numbers[rows] = 1000 * changed.inputs.numbers[rows, ::-1]
    changed.inputs.categories[rows, 0] = 20 + np.arange(len(rows))
    changed.targets.values[rows] = 1 - changed.targets.values[rows]

    before, after = train(problem, **recipe), train(changed, **recipe)

    # Other fold models now have more inputs, and the padding moves the last bits of a sum.
    np.testing.assert_allclose(
        after.predictions.validation[0], before.predictions.validation[0], rtol=1e-4
    )
    assert after.train.folds[0] == pytest.approx(before.train.folds[0], rel=1e-4)
    assert after.train.folds[1] != pytest.approx(before.train.folds[1], rel=1e-3)


@each_recipe
def test_rows_encoded_on_demand_equal_cached_ones(recipe, make_problem, train, monkeypatch):
    cached = train(make_problem(), **recipe)
    monkeypatch.setattr(data_cache, "MAX_CACHED_BYTES", 0)

    assert_same(train(make_problem(), **recipe), cached)


@each_recipe
def test_bfloat16_scores_as_float32_does(recipe, make_problem, train):
    problem = make_problem("regression")
    rounded = train(replace(problem, precision="bfloat16"), **recipe)
    exact = train(problem, **recipe)

    assert rounded.test.mean != exact.test.mean
    assert rounded.test.mean == pytest.approx(exact.test.mean, rel=0.05)


def test_mixed_precision_does_not_blur_an_exact_regression(make_problem, train):
    problem = make_problem("regression", rows=1600)
    problem.targets.values[:, 0] = problem.inputs.numbers[:, 0]
    hparams = {"layers": 0, "epochs": 60, "schedule": "cosine", "learning_rate": 0.05}

    def error(precision):
        return train(replace(problem, precision=precision), **hparams).test.mean

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device, "MIN_BFLOAT16_MULTIPLICATIONS", 0)
        assert error("mixed") < error("bfloat16") / 10


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@each_recipe
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_cuda_scores_as_the_cpu_does(task, recipe, make_problem, train):
    problem, hparams = make_problem(task), recipe | {"patience": 1}

    on_gpu = train(problem, device="cuda", **hparams)

    assert on_gpu.test.mean == pytest.approx(train(problem, **hparams).test.mean, rel=0.02)
