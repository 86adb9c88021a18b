import numpy as np
import pytest

from foldwise.search_spaces.pareto import pareto_front
from foldwise.service.runner.candidate_store import CandidateStore
from foldwise.trainers.data.types import Inputs, Targets
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.selection import Candidate, select
from foldwise.trainers.evaluation.splits import Scheme, make_splits
from foldwise.trainers.evaluation.trial_result import Predictions, TrialResult, score_folds

ROWS = 120


def random_labels(seed, holdout=0.0):
    rows = np.arange(ROWS)
    inputs = Inputs(np.zeros((ROWS, 1), np.float32), np.zeros((ROWS, 0), np.int32), ())
    targets = Targets("binary", rows % 2, 2)
    splits = make_splits(targets, rows, Scheme(4, holdout=holdout), seed)
    return Problem(inputs, targets, splits, Metric("accuracy"), seed)


def search(problem, folder, trials, n_costs):
    """Trials that guess at random. Returns the store, and every trial as a candidate."""
    random, splits = np.random.default_rng(problem.seed), problem.splits
    costs, every = {}, {}
    store = CandidateStore(folder, problem, False, {}, costs, {})
    for trial in range(1, trials + 1):
        guess = random.dirichlet([1, 1], ROWS)
        predictions = Predictions(
            [guess[fold.validation] for fold in splits.folds],
            [guess[fold.test] for fold in splits.folds],
            guess[splits.holdout],
        )
        scores, test = score_folds(problem, predictions)
        costs[trial] = tuple(random.integers(1, 50, n_costs).tolist())
        every[trial] = Candidate(scores, predictions, costs[trial])
        artifacts = {"weights": np.array([trial])}
        store.add_if_shortlisted(
            trial, TrialResult(test, scores, test, predictions, artifacts, 1, 1)
        )
        store.evict()
    return store, every


@pytest.mark.parametrize("holdout", [0.0, 0.2])
@pytest.mark.parametrize("n_costs", [1, 2])
def test_it_keeps_what_the_front_needs_and_no_other_weights(tmp_path, n_costs, holdout):
    problem = random_labels(0, holdout)
    store, every = search(problem, tmp_path, 200, n_costs)
    kept = store.load()

    losses = [(-each.validation.mean, *each.costs) for each in every.values()]
    front = {losses.index(losses[row]) + 1 for row in pareto_front(losses)}
    assert {trial for trial in kept if store.artifacts(trial)} == front
    assert len(list(tmp_path.iterdir())) == len(kept) < 70
    for trial in front:
        ours, ideal = (select(problem, c, False, within=every[trial].costs) for c in (kept, every))
        assert ours.ensemble.shares == {trial: 1.0}
        np.testing.assert_equal(ours.held_out.predicted, ideal.held_out.predicted)


def test_estimate_of_a_trial_on_the_front_is_at_chance_on_random_labels(tmp_path):
    scores = []
    for seed in range(8):
        problem = random_labels(seed)
        store, every = search(problem, tmp_path / str(seed), 60, 1)
        best = max(store.with_weights, key=lambda trial: every[trial].validation.mean)
        held_out = select(problem, store.load(), False, within=every[best].costs).held_out
        truth = problem.targets.values[held_out.rows]
        scores.append(
            (problem.metric.score(truth, held_out.predicted), every[best].validation.mean)
        )

    estimate, validation = np.mean(scores, axis=0)
    assert estimate < 0.53 < 0.58 < validation
