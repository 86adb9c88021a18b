"""TPE and ASHA read every fold's validation rows, which are other folds' test rows."""

import numpy as np
import torch

from foldwise.search_spaces.early_stopping import EarlyStopper
from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.samplers.tpe import TpeSampler
from foldwise.trainers.config import TrainConfig
from foldwise.trainers.data.types import Inputs, Targets
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.selection import Candidate, select
from foldwise.trainers.evaluation.splits import Scheme, make_splits
from foldwise.trainers.learners.network_hyperparameters import DEFAULTS
from foldwise.trainers.training.data_cache import ProblemCache
from foldwise.trainers.training.rungs import rung_epochs
from foldwise.trainers.training.trainer import Trainer

SPACE = {"learning_rate": {"log_uniform": [0.001, 0.1]}, "units": {"int": [4, 32]}, "epochs": 8}


def accuracies_on_noise(seed):
    """The nested estimate, and the winner's validation score."""
    random, rows = np.random.default_rng(seed), np.arange(200)
    inputs = Inputs(random.standard_normal((200, 10), np.float32), np.zeros((200, 0), np.int32), ())
    targets = Targets("binary", rows % 2, 2)
    splits = make_splits(targets, rows, Scheme(5), seed)
    problem = Problem(inputs, targets, splits, Metric("accuracy"), seed)
    cache, candidates = ProblemCache(problem, torch.device("cpu")), {}
    sampler, stopper = TpeSampler(parse_space(SPACE, {}), seed), EarlyStopper("asha", seed)
    for trial in range(20):
        settings = sampler.ask()
        config = TrainConfig(**DEFAULTS | settings)
        training = Trainer(cache, config)
        for epoch in filter(None, training.run()):
            if epoch.number in rung_epochs(config) and not stopper.should_continue(
                trial, -epoch.best_validation
            ):
                break
        outcome = training.result()
        sampler.tell(settings, [-outcome.validation.mean])
        candidates[trial] = Candidate(outcome.validation, outcome.predictions)
    unseen = select(problem, candidates, ensemble=False).held_out
    winner = max(candidate.validation.mean for candidate in candidates.values())
    return problem.metric.score(targets.values[unseen.rows], unseen.predicted), winner


def test_nested_estimate_stays_at_chance_on_noise_under_tpe_and_asha():
    estimate, winner = np.mean([accuracies_on_noise(seed) for seed in range(6)], axis=0)

    assert estimate < 0.53 < 0.57 < winner
