"""From trained members to an outcome."""

import numpy as np

from .config import TrainConfig
from .last_fit import UP_TO_DATE, witnesses
from .outcome import Outcome, Predictions, Scores, score_rotations
from .passes import Passes
from .problem import Problem
from .roster import Roster
from .sparsity import count_remaining, without_unheard_units
from .standings import Standings


def score_members(
    problem: Problem, config: TrainConfig, passes: Passes, roster: Roster, standings: Standings
) -> Outcome:
    """Of each rotation's best restart, at its best epoch."""
    splits, leaders = problem.splits, standings.leaders(roster.rotations)
    best = standings.weights.select(leaders)
    holdout = passes.predict(best, [splits.holdout] * roster.rotations)
    if roster.is_last_fit:
        holdout = [holdout[member] for member in witnesses(splits)]
    elif splits.by_time:
        holdout = holdout[-1:]
    predictions = Predictions(
        validation=passes.predict(best, [rotation.validation for rotation in splits.rotations]),
        test=passes.predict(best, [rotation.test for rotation in splits.rotations]),
        holdout=np.mean(holdout, axis=0),
    )
    sampled = roster.sampled_training[: roster.rotations]
    train = [
        problem.metric.score(problem.targets.values[rows], predicted)
        for rows, predicted in zip(sampled, passes.predict(best, sampled), strict=True)
    ]
    views, remaining = best.views, passes.weights
    if config.is_resized:
        views = without_unheard_units(passes.mlp, best)
        remaining = int(count_remaining(passes.mlp, best).max())
    sections = {
        "encoder": passes.encoder.state,
        "head": passes.head.state,
        "parameters": {name: view.cpu().numpy() for name, view in views.items()},
        "best": {"epoch": standings.epoch[leaders], "progress": standings.progress[leaders]},
    }
    networks = {f"{s}/{name}": a for s, arrays in sections.items() for name, a in arrays.items()}
    if roster.is_last_fit and splits.by_time:
        networks[UP_TO_DATE] = np.ones(roster.rotations, dtype=bool)
    validation, test = score_rotations(problem, predictions)
    return Outcome(
        Scores.over(train), validation, test, predictions, networks, passes.weights, remaining
    )
