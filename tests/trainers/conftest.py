import numpy as np
import pytest
import torch

from foldwise.trainers.config import TrainConfig
from foldwise.trainers.data.types import Inputs, Targets
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.splits import Scheme, make_splits
from foldwise.trainers.learners.network_hyperparameters import DEFAULTS
from foldwise.trainers.training.data_cache import ProblemCache
from foldwise.trainers.training.trainer import Trainer


@pytest.fixture(autouse=True, scope="package")
def _one_thread():
    torch.set_num_threads(1)


@pytest.fixture
def make_problem():
    """Four numbers (one skewed, one with blanks) and two categories (one ordered)."""

    def make(task="binary", rows=150, metric=None, noise=0.3, times=None, **scheme):
        random = np.random.default_rng(0)
        numbers = random.normal(size=(rows, 4)).astype(np.float32)
        categories = random.integers(-1, [12, 4], size=(rows, 2)).astype(np.int32)
        signal = numbers[:, 0] - numbers[:, 1] + 0.5 * (categories[:, 0] % 2)
        signal += noise * random.normal(size=rows)
        numbers[:, 2] = np.exp(2 * numbers[:, 2])
        numbers[random.random(rows) < 0.1, 3] = np.nan
        targets = {
            "binary": Targets("binary", (signal > 0).astype(np.int64), 2),
            "multiclass": Targets("multiclass", np.digitize(signal, [-0.5, 1.0]), 3),
            "regression": Targets("regression", np.c_[50 + 10 * signal].astype(np.float64), 0),
        }[task]
        groups = np.arange(rows) if times is None else np.unique(times, return_inverse=True)[1]
        scheme = Scheme(**scheme or {"folds": 4}, by_time=times is not None)
        splits = make_splits(targets, groups, scheme, 0)
        metric = metric or Metric("rmse" if task == "regression" else "log_loss")
        return Problem(Inputs(numbers, categories, (False, True)), targets, splits, metric, seed=0)

    return make


@pytest.fixture
def make_problem_of():
    """Classes to be told from images or texts alone."""

    def make(labels, **media):
        rows, classes = len(labels), int(labels.max()) + 1
        targets = Targets("binary" if classes == 2 else "multiclass", labels, classes)
        inputs = Inputs(np.zeros((rows, 0), np.float32), np.zeros((rows, 0), np.int32), (), **media)
        splits = make_splits(targets, np.arange(rows), Scheme(folds=3), 0)
        return Problem(inputs, targets, splits, Metric("log_loss"), seed=0)

    return make


@pytest.fixture
def make_config():
    small = {"units": 8, "epochs": 4, "batch_size": 32, "learning_rate": 0.01, "patience": None}
    return lambda **hparams: TrainConfig(**DEFAULTS | small | hparams)


@pytest.fixture
def make_trainer(make_config):
    def make(problem, deadline=np.inf, device="cpu", refit_from=None, checkpoint=None, **hparams):
        is_cache = isinstance(problem, ProblemCache)
        cache = problem if is_cache else ProblemCache(problem, torch.device(device))
        return Trainer(cache, make_config(**hparams), deadline, refit_from, checkpoint)

    return make


@pytest.fixture
def train(make_trainer):
    def run(problem, **hparams):
        trainer = make_trainer(problem, **hparams)
        list(trainer.run())
        return trainer.result()

    return run
