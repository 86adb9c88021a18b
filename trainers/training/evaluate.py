"""Scoring a trial's trained fold models, and collecting what is needed to predict with them."""

import numpy as np

from ..evaluation.refit import holdout_free_folds
from ..evaluation.trial_result import FoldScores, Predictions, TrialResult, score_folds
from ..pruning.sparsity import count_remaining, without_dead_units
from .best_weights import BestWeights
from .forward import ForwardRunner
from .refit import UP_TO_DATE
from .row_sampler import RowSampler


def evaluate(runner: ForwardRunner, sampler: RowSampler, best: BestWeights) -> TrialResult:
    """Score each fold's best restart, at its best epoch."""
    problem, splits = runner.problem, runner.problem.splits
    models = best.best_restarts(sampler.folds)
    params = best.weights.select(models)
    holdout = runner.predict(params, [splits.holdout] * sampler.folds)
    if sampler.is_refit:
        holdout = [holdout[fold] for fold in holdout_free_folds(splits)]
    elif splits.by_time:
        holdout = holdout[-1:]
    predictions = Predictions(
        validation=runner.predict(params, [fold.validation for fold in splits.folds]),
        test=runner.predict(params, [fold.test for fold in splits.folds]),
        holdout=np.mean(holdout, axis=0),
    )
    samples = sampler.train_sample[: sampler.folds]
    train = FoldScores.over(
        [
            problem.metric.score(problem.targets.values[rows], predicted)
            for rows, predicted in zip(samples, runner.predict(params, samples), strict=True)
        ]
    )
    views, total, remaining = params.views, runner.weight_count, runner.weight_count
    if runner.config.is_resized:
        views = without_dead_units(runner.mlp, params)
        remaining = int(count_remaining(runner.mlp, params).max())
    sections = {
        "encoder": runner.encoder.state,
        "head": runner.head.state,
        "parameters": {name: view.cpu().numpy() for name, view in views.items()},
        "best": {"epoch": best.epoch[models], "progress": best.progress[models]},
    }
    artifacts = {f"{s}/{name}": a for s, arrays in sections.items() for name, a in arrays.items()}
    if sampler.is_refit and splits.by_time:
        artifacts[UP_TO_DATE] = np.ones(sampler.folds, dtype=bool)
    validation, test = score_folds(problem, predictions)
    return TrialResult(train, validation, test, predictions, artifacts, total, remaining)
