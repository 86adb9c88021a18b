"""From a finished search to its model and its result."""

import shutil
from collections.abc import Iterator

import numpy as np

from foldwise.search_spaces.distributions import Range
from foldwise.search_spaces.settings import DEFAULTS, SETTINGS
from foldwise.trainers.model_files import SavedModel
from foldwise.trainers.selection import Selection, select

from ..errors import Invalid
from ..notices import Notice
from ..records import Estimate, Result, Share, Threshold, Trial, Weights
from .context import JobContext
from .estimate import estimate
from .search import JobSearch

EDGE = 0.05
BASELINE_NAMES = {
    "constant": "A constant guess",
    "linear": "A linear model",
    "trees": "A boosted-tree model",
}


def deliver(search: JobSearch) -> Result | None:
    """None if the job was cancelled before any trial had a score."""
    context, ledger = search.context, search.ledger
    best_id = ledger.progress.best_trial
    if best_id is None:
        if search.is_cancelled:
            return None
        errors = [trial.error for trial in ledger.in_state("failed")]
        raise Invalid(f"All {len(errors)} trial(s) failed. The first: {errors[0]}")
    selection = select(context.problem, search.shelf.candidates(), bool(context.spec.ensemble))
    _save_model(search, selection)
    best, expected = ledger.trials[best_id], estimate(context.problem, selection.unseen)
    assert best.weights is not None
    return Result(
        job=context.job.id,
        metric=context.problem.metric.name,
        best=Trial(**dict(best)),
        estimate=expected,
        baselines=search.baselines,
        ensemble=[Share(trial=t, weight=share) for t, share in selection.blend.shares.items()],
        threshold=_threshold(context, selection),
        weights=Weights(total=best.weights, remaining=best.weights),
        warnings=[
            *search.notices,
            *_baseline_notices(search, expected),
            *_edge_notices(context, best),
        ],
    )


def _save_model(search: JobSearch, selection: Selection) -> None:
    context, chosen = search.context, selection.blend.shares
    model = SavedModel(
        context.schema,
        selection.blend,
        selection.threshold,
        configs={trial: DEFAULTS | search.ledger.trials[trial].config for trial in chosen},
        networks={trial: search.shelf.networks(trial) for trial in chosen},
    )
    # Nothing reads the folder while the job is running.
    shutil.rmtree(context.folder / "model", ignore_errors=True)
    model.save(context.folder / "model")


def _threshold(context: JobContext, selection: Selection) -> Threshold | None:
    unseen = selection.unseen
    if selection.threshold is None or unseen.thresholds is None:
        return None
    called = context.problem.targets.values[unseen.rows][
        unseen.predicted[:, 1] >= unseen.thresholds
    ]
    ppv = float(np.mean(called)) if len(called) else None
    return Threshold(value=selection.threshold, label=context.schema.labels[1], ppv=ppv)


def _baseline_notices(search: JobSearch, expected: Estimate) -> Iterator[Notice]:
    metric = search.context.problem.metric
    scores = {name: baseline.value for name, baseline in (search.baselines or {}).items()}
    name = min(scores, key=lambda name: metric.sign * scores[name], default=None)
    if name and metric.sign * scores[name] < metric.sign * expected.value:
        is_within_noise = expected.low <= scores[name] <= expected.high
        yield Notice(
            code="baseline_wins",
            message=f"{BASELINE_NAMES[name]} scores better than the network: {metric.name} "
            f"{scores[name]:.5g} against {expected.value:.5g}. The gap is "
            f"{'within' if is_within_noise else 'beyond'} the estimate's interval.",
        )


def _edge_notices(context: JobContext, best: Trial) -> Iterator[Notice]:
    """Only for ranges that the user chose, and could move."""
    for name, distribution in (
        context.space.searched.items() if context.spec.preset != "auto" else ()
    ):
        value, setting = best.config.get(name), SETTINGS[name]
        if not isinstance(value, int | float):
            continue
        if isinstance(distribution, Range):
            position = distribution.position(value)
            is_low = position is not None and (position < EDGE or value == distribution.low)
            is_high = position is not None and (position > 1 - EDGE or value == distribution.high)
        else:
            numbers = [option for option in distribution.options if isinstance(option, int | float)]
            is_low, is_high = (len(numbers) > 2 and value == end(numbers) for end in (min, max))
        if (is_low and value > setting.low) or (is_high and value < setting.high):
            yield Notice(
                code="edge_of_range",
                message=f"The best {name}, {value:.4g}, is at the {'low' if is_low else 'high'} "
                "end of its range. A wider range may do better.",
            )
