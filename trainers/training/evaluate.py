"""From trained members to an outcome."""

import numpy as np

from ..config import TrainConfig
from ..evaluation.problem import Problem
from ..evaluation.refit import holdout_free_folds
from ..evaluation.trial_result import FoldScores, Predictions, TrialResult, score_folds
from ..pruning.sparsity import count_remaining, without_unheard_units
from .best_weights import BestWeights
from .forward import ForwardRunner
from .refit import UP_TO_DATE
from .row_sampler import RowSampler


def score_fold_models(
    problem: Problem,
    config: TrainConfig,
    runner: ForwardRunner,
    sampler: RowSampler,
    best_weights: BestWeights,
) -> TrialResult:
    """Of each rotation's best restart, at its best epoch."""
    splits, leaders = problem.splits, best_weights.leaders(sampler.folds)
    best = best_weights.weights.select(leaders)
    holdout = runner.predict(best, [splits.holdout] * sampler.folds)
    if sampler.is_refit:
        holdout = [holdout[model] for model in holdout_free_folds(splits)]
    elif splits.by_time:
        holdout = holdout[-1:]
    predictions = Predictions(
        validation=runner.predict(best, [fold.validation for fold in splits.folds]),
        test=runner.predict(best, [fold.test for fold in splits.folds]),
        holdout=np.mean(holdout, axis=0),
    )
    sampled = sampler.sampled_training[: sampler.folds]
    train = [
        problem.metric.score(problem.targets.values[rows], predicted)
        for rows, predicted in zip(sampled, runner.predict(best, sampled), strict=True)
    ]
    views, remaining = best.views, runner.weights
    if config.is_resized:
        views = without_unheard_units(runner.mlp, best)
        remaining = int(count_remaining(runner.mlp, best).max())
    sections = {
        "encoder": runner.encoder.state,
        "head": runner.head.state,
        "parameters": {name: view.cpu().numpy() for name, view in views.items()},
        "best": {"epoch": best_weights.epoch[leaders], "progress": best_weights.progress[leaders]},
    }
    networks = {f"{s}/{name}": a for s, arrays in sections.items() for name, a in arrays.items()}
    if sampler.is_refit and splits.by_time:
        networks[UP_TO_DATE] = np.ones(sampler.folds, dtype=bool)
    validation, test = score_folds(problem, predictions)
    return TrialResult(
        FoldScores.over(train), validation, test, predictions, networks, runner.weights, remaining
    )
