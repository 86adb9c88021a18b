"""LightGBM and the linear model, through the `Learner` interface."""

import io
import time
from dataclasses import replace

import lightgbm
import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import ElasticNet, LogisticRegression

from foldwise.trainers.data.schema import Schema
from foldwise.trainers.data.text import Texts
from foldwise.trainers.data.types import Inputs
from foldwise.trainers.data.words import read_characters
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.refit import holdout_free_folds
from foldwise.trainers.evaluation.selection import Candidate, select
from foldwise.trainers.learners.registry import learner_for

TREES = {"model": "lightgbm", "num_iterations": 30, "num_leaves": 6, "min_data_in_leaf": 5}
LINEAR = {"model": "linear"}
both = pytest.mark.parametrize("config", [TREES, LINEAR], ids=["lightgbm", "linear"])


def start(problem, config, deadline=np.inf, refit_from=None, checkpoint=None):
    return learner_for(config).prepare(problem, 1)(config, deadline, refit_from, checkpoint)


def finish(fit):
    *_, last = fit.run()
    assert last is not None
    assert fit.is_over
    return fit.result()


def fitted(problem, config, **options):
    return finish(start(problem, config, **options))


def delivered(problem, config, result):
    """Its predictor, after a trip through a file that may hold no pickle."""
    learner = learner_for(config)
    config, artifacts = learner.finalize(problem.splits, config, result.artifacts)
    np.savez(file := io.BytesIO(), allow_pickle=False, **artifacts)
    artifacts = dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))
    return learner.load(Schema(problem.targets.task, (), (), ()), config, artifacts, {})


def with_targets(problem, values):
    return replace(problem, targets=replace(problem.targets, values=values))


def assert_delivers_what_it_scored(problem, config, result):
    predictor, holdout = (
        delivered(problem, config, result),
        problem.inputs.take(problem.splits.holdout),
    )
    np.testing.assert_allclose(predictor.predict(holdout), result.predictions.holdout, 1e-4, 1e-6)
    one = predictor.predict(holdout.take(slice(1)))
    np.testing.assert_allclose(one, result.predictions.holdout[:1], 1e-4, 1e-6)
    assert predictor.predict(holdout.take(slice(0))).shape == (0, one.shape[1])


@both
@pytest.mark.parametrize(
    ("task", "metric", "bound"),
    [
        ("binary", Metric("log_loss"), 0.35),
        ("binary", Metric("auroc"), 0.92),
        ("binary", Metric("tpr_at_ppv", 0.8), 0.8),
        ("multiclass", Metric("accuracy"), 0.7),
        ("regression", Metric("rmse"), 7),
        ("regression", Metric("mae"), 6),
        ("regression", Metric("r2"), 0.75),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_learns_each_task_on_each_metric(make_problem, config, task, metric, bound):
    problem = make_problem(task, 400, metric, folds=4, holdout=0.2)

    result = fitted(problem, config)

    assert metric.sign * result.test.mean < metric.sign * bound
    assert_delivers_what_it_scored(problem, config, result)


@both
def test_several_targets_are_learnt_whatever_their_scales(make_problem, config):
    problem = make_problem("regression", 400, Metric("r2"), folds=4, holdout=0.2)
    first = problem.targets.values[:, 0]
    problem = with_targets(
        problem, np.c_[first * 1e160, 1e-200 * problem.inputs.numbers[:, 0].astype(float)]
    )

    result = fitted(problem, config)

    assert result.test.mean > 0.8
    assert_delivers_what_it_scored(problem, config, result)


def test_trees_are_those_of_lightgbm_used_directly(make_problem):
    problem = make_problem("binary", 600)
    config = TREES | {"num_iterations": 12, "min_data_per_group": 5, "cat_smooth": 1.0}
    x = np.c_[problem.inputs.numbers, np.where((c := problem.inputs.categories) < 0, np.nan, c)]
    fold, params = (
        problem.splits.folds[0],
        {"objective": "binary", "verbosity": -1, "num_threads": 1},
    )

    result = fitted(problem, config)

    rows = lightgbm.Dataset(
        x[fold.train], problem.targets.values[fold.train], categorical_feature=[4]
    )
    direct = lightgbm.train(params | {k: v for k, v in config.items() if k != "model"}, rows)
    expected = direct.predict(
        x[fold.test], num_iteration=result.artifacts["best_step"][0], num_threads=1
    )
    np.testing.assert_allclose(result.predictions.test[0][:, 1], expected, 1e-6)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.7])
def test_the_linear_model_is_scikit_learns(make_problem, task, l1_ratio):
    problem = make_problem(task, 300)
    numbers = problem.inputs.numbers[:, :3]
    problem = replace(problem, inputs=Inputs(numbers, np.zeros((300, 0), np.int32), ()))
    fold, y = problem.splits.folds[0], problem.targets.values.ravel()
    x = ((numbers - numbers[fold.train].mean(0)) / numbers[fold.train].std(0)).astype(float)

    result = fitted(problem, LINEAR | {"alpha": 0.05, "l1_ratio": l1_ratio})

    if task == "regression":
        std = y[fold.train].std()
        model = ElasticNet(0.05, l1_ratio=l1_ratio or 1e-9, tol=1e-8)
        expected = (
            std * model.fit(x[fold.train], y[fold.train] / std).predict(x[fold.test])[:, None]
        )
    else:
        c = 1 / (0.05 * len(fold.train))
        model = LogisticRegression(C=c, l1_ratio=l1_ratio, solver="saga", tol=1e-7, max_iter=9999)
        expected = model.fit(x[fold.train], y[fold.train]).predict_proba(x[fold.test])
    np.testing.assert_allclose(result.predictions.test[0], expected, 2e-3, 2e-3)
    # The third number is noise.
    assert (result.artifacts["parameters"][:, 2] == 0).any() == bool(l1_ratio)


@both
def test_hundreds_of_categories_are_told_apart(make_problem_of, config):
    random = np.random.default_rng(0)
    codes = random.integers(600, size=(9000, 1), dtype=np.int32)
    problem = make_problem_of(random.integers(2, size=600)[codes[:, 0]])
    problem = replace(problem, inputs=replace(problem.inputs, categories=codes, ordered=(False,)))
    small = {"min_data_per_group": 2, "cat_smooth": 1.0, "alpha": 1e-5}

    result = fitted(replace(problem, metric=Metric("accuracy")), config | small)

    assert result.test.mean > 0.85
    unseen = replace(problem.inputs.take(slice(2)), categories=np.int32([[-1], [5000]]))
    missing, new = delivered(problem, config, result).predict(unseen)
    np.testing.assert_allclose(missing, new)


@both
@pytest.mark.parametrize("source", ["ngrams", "embeddings"])
def test_text_is_read_beside_other_columns(make_problem, config, source):
    problem, random = make_problem("binary", 300, folds=3, holdout=0.2), np.random.default_rng(1)
    labels = random.integers(2, size=300)
    words = np.array(["an awful film", "a lovely film"])[labels * (source == "ngrams")]
    vectors = np.c_[labels * (source == "embeddings"), random.random((300, 3))].astype(np.float32)
    blank, text = (read_characters(pl.Series(each)) for each in ([""] * 300, words.tolist()))
    inputs = replace(problem.inputs, texts=(Texts(blank), Texts(text, vectors)))
    problem = replace(with_targets(problem, labels), inputs=inputs, metric=Metric("accuracy"))

    result = fitted(problem, config)

    assert result.test.mean > 0.95
    assert_delivers_what_it_scored(problem, config, result)


@both
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_table_with_nothing_to_learn_from_gets_a_constant(make_problem, config, task):
    problem = make_problem(task, 20, folds=3, holdout=0.2)
    texts = (Texts(read_characters(pl.Series(["a"] * 20))),)
    nothing = Inputs(np.zeros((20, 0), np.float32), np.zeros((20, 0), np.int32), (), None, texts)
    problem, config = (
        replace(problem, inputs=nothing),
        config | {"ngrams": 0, "bagging_fraction": 0.01},
    )

    result = fitted(problem, config)

    assert np.ptp(result.predictions.holdout, axis=0).max() == 0
    assert_delivers_what_it_scored(problem, config, result)


@both
def test_a_class_that_a_fold_never_saw_is_unlikely_but_possible(make_problem_of, config):
    labels = np.r_[np.arange(89) % 2, 2]
    problem = make_problem_of(labels)
    problem = replace(
        problem, inputs=replace(problem.inputs, numbers=np.float32(labels % 2)[:, None])
    )

    predicted = np.concatenate(fitted(problem, config).predictions.test)

    np.testing.assert_allclose(predicted.sum(axis=1), 1)
    rows = np.concatenate([fold.test for fold in problem.splits.folds])
    assert 0.005 < predicted[rows == 89, 2] < 0.05


def test_trees_stop_early_on_noise_and_keep_their_best_round(make_problem):
    problem = make_problem("binary", 300, noise=1000)
    fit = start(problem, TREES | {"num_iterations": 1000, "early_stopping_round": 10})

    *_, last = fit.run()

    assert last.number < 60
    assert fit.result().validation.mean == pytest.approx(last.best_validation)
    assert last.best_validation < last.validation


def test_every_rung_is_an_epoch(make_problem):
    config = TREES | {"num_iterations": 203, "early_stopping_round": None}

    numbers = [epoch.number for epoch in start(make_problem(), config).run() if epoch]

    assert learner_for(config).rung_epochs(config) == [25, 51, 102]
    assert {25, 51, 102, 203} <= set(numbers)
    assert numbers == sorted(set(numbers))


@both
def test_a_trial_that_is_out_of_time_still_gives_a_model(make_problem, config):
    problem = make_problem(folds=3, holdout=0.2)
    fit = start(problem, config, deadline=time.time() - 1)

    assert [epoch.number for epoch in fit.run()] == [1]
    assert fit.timed_out
    assert_delivers_what_it_scored(problem, config, fit.result())


@both
@pytest.mark.parametrize("task", ["multiclass", "regression"])
@pytest.mark.parametrize("items", [1, 3, 6])
def test_a_checkpoint_resumes_where_it_was(make_problem, config, task, items):
    problem = make_problem(task, 200, folds=3, holdout=0.2)
    fit = start(problem, config := config | {"alpha": 1e-5})
    for _ in zip(range(items), fit.run(), strict=False):
        pass

    resumed = start(problem, config, checkpoint=fit.checkpoint())

    first = next(epoch for epoch in resumed.run() if epoch)
    result, whole = finish(resumed), fitted(problem, config)
    assert first.number > 1
    np.testing.assert_allclose(result.predictions.holdout, whole.predictions.holdout, 1e-5)
    assert_delivers_what_it_scored(problem, config, result)


@both
def test_a_damaged_or_foreign_checkpoint_is_discarded(make_problem, config, caplog):
    problem = make_problem()
    next((other := start(problem, config | {"alpha": 9.0, "num_leaves": 2})).run())
    saved = other.checkpoint()

    for checkpoint in (saved, saved[:-40]):
        assert next(start(problem, config, checkpoint=checkpoint).run()).number == 1

    assert caplog.text.count("Discarded a checkpoint") == 2


@both
def test_a_trial_does_not_depend_on_those_before_it(make_problem, config):
    problem = make_problem(rows=300)
    config = config | {"bagging_fraction": 0.7, "feature_fraction": 0.7}
    start_fit = learner_for(config).prepare(problem, 1)
    for other in ({"max_bin": 4, "cuts": 2}, {"min_data_in_leaf": 60, "alpha": 1.0}):
        finish(start_fit(config | other, np.inf, None, None))

    assert finish(start_fit(config, np.inf, None, None)).test == fitted(problem, config).test


@both
@pytest.mark.parametrize("times", [None, np.arange(400)], ids=["random", "by_time"])
def test_holdout_predictions_never_depend_on_its_labels(make_problem, config, times):
    problem = make_problem("regression", 400, times=times, folds=4, holdout=0.25)
    changed = problem.targets.values.copy()
    changed[problem.splits.holdout] *= -1

    def trial_and_refit(problem):
        trial = fitted(problem, config)
        return trial, fitted(problem, config, refit_from=trial.artifacts)

    ours, others = trial_and_refit(problem), trial_and_refit(with_targets(problem, changed))

    for one, other in zip(ours, others, strict=True):
        np.testing.assert_array_equal(one.predictions.holdout, other.predictions.holdout)


@both
def test_a_refit_improves_a_fold_model_or_leaves_it(make_problem, config):
    problem = make_problem("regression", 400, folds=4, holdout=0.25)
    trial = fitted(problem, config)

    refit = fitted(problem, config, refit_from=trial.artifacts)
    late = fitted(
        problem, TREES, refit_from=(trees := fitted(problem, TREES)).artifacts, deadline=0
    )

    assert refit.validation.mean < trial.validation.mean
    assert (np.array(refit.validation.folds) <= np.array(trial.validation.folds) + 1e-5).all()
    assert late.validation.folds == pytest.approx(trees.validation.folds)
    free = list(holdout_free_folds(problem.splits))
    only_free = replace(refit, artifacts={name: a[free] for name, a in refit.artifacts.items()})
    assert_delivers_what_it_scored(problem, config, only_free)


@both
def test_a_split_by_time_delivers_one_model_that_knows_the_latest_rows(make_problem, config):
    problem = make_problem("regression", 600, times=np.arange(600), folds=3, holdout=0.1)
    # A category that first appears in the last fold's test rows.
    is_new = (np.arange(600) >= problem.splits.folds[-1].test[0]) & (np.arange(600) % 2 == 0)
    problem.inputs.categories[is_new, 0] = 12
    problem = with_targets(problem, problem.targets.values + 60 * is_new[:, None])
    config = config | {"max_cat_to_onehot": 32}

    trial = fitted(problem, config)
    refit = fitted(problem, config, refit_from=trial.artifacts)

    truth = problem.targets.values[problem.splits.holdout]
    before, after = (problem.metric.score(truth, r.predictions.holdout) for r in (trial, refit))
    assert after < before / 2
    assert len(refit.artifacts["parameters"]) == 1
    for result in (trial, refit):
        assert_delivers_what_it_scored(problem, config, result)


@pytest.mark.parametrize("holdout", [0.0, 0.3])
def test_the_estimate_of_a_mixed_ensemble_on_noise_is_chance(make_problem, holdout):
    problem = make_problem("binary", 1500, Metric("auroc"), noise=1e6, folds=4, holdout=holdout)
    configs = [TREES | {"num_leaves": n, "min_data_in_leaf": 1} for n in (8, 64)]
    configs.append(LINEAR | {"number_encoding": "bins_one_hot", "bins": 64, "alpha": 1e-5})
    trials = [fitted(problem, config) for config in configs]
    pairs = zip(configs, trials, strict=True) if holdout else []
    refits = [fitted(problem, config, refit_from=trial.artifacts) for config, trial in pairs]

    def candidates(results):
        return {at: Candidate(r.validation, r.predictions) for at, r in enumerate(results)}

    held_out = select(problem, candidates(trials), True, candidates(refits)).held_out

    assert min(trial.train.mean for trial in trials) > 0.6
    truth = problem.targets.values[held_out.rows]
    assert problem.metric.score(truth, held_out.predicted) == pytest.approx(0.5, abs=0.06)
