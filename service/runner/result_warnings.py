"""The warnings in a job's result."""

from collections.abc import Iterator

from foldwise.search_spaces.distributions import Range
from foldwise.trainers.evaluation.selection import Selection

from ..report.baselines import compare_with_baselines
from ..schemas.responses import Estimate, Threshold, Trial
from ..schemas.warnings import JobWarning
from .job_context import JobContext
from .job_run import JobRun

EDGE = 0.05  # the fraction of a range that counts as one of its ends


def result_warnings(
    search: JobRun,
    best: Trial,
    expected: Estimate,
    threshold: Threshold | None,
    selection: Selection,
) -> list[JobWarning]:
    return [
        *search.baselines.warnings,
        *_precision_warnings(search.context, threshold),
        *_refit_warnings(search, selection),
        *_baseline_warnings(search, expected),
        *_edge_warnings(search.context, best),
        *_overfitting_warnings(search),
    ]


def _precision_warnings(context: JobContext, threshold: Threshold | None) -> Iterator[JobWarning]:
    wanted = context.problem.metric.ppv
    if threshold is None or wanted is None or (threshold.ppv or 0) >= wanted:
        return
    outcome = (
        "predicts the positive class for none of the rows of the estimate"
        if threshold.ppv is None
        else f"has a precision of {threshold.ppv:.4g} on the rows of the estimate"
    )
    message = f"The precision of {wanted:g} was missed: the model's threshold {outcome}."
    yield JobWarning(code="precision_missed", message=message)


def _refit_warnings(search: JobRun, selection: Selection) -> Iterator[JobWarning]:
    splits = search.context.problem.splits
    if splits.by_time and not search.search.candidates.refitted >= selection.ensemble.shares.keys():
        missed = len(splits.folds[-1].validation) + len(splits.folds[-1].test)
        yield JobWarning(
            code="no_last_fit",
            message=f"No refit was finished, so the model has not trained on the latest "
            f"{missed:,} rows. Extend the job, or give it more time.",
        )


def _baseline_warnings(search: JobRun, expected: Estimate) -> Iterator[JobWarning]:
    metric = search.context.problem.metric
    baselines = compare_with_baselines(expected, search.baselines.estimates, metric.sign)
    best = min(baselines.values(), key=lambda each: metric.sign * each.score, default=None)
    if best and best.baseline_wins:
        yield JobWarning(
            code="baseline_wins",
            message=f"The model scores worse than {best.name}: {metric.name} "
            f"{expected.value:.5g} against {best.score:.5g}. The gap is "
            f"{'beyond' if best.is_significant else 'within'} the estimate's interval.",
        )


def _edge_warnings(context: JobContext, best: Trial) -> Iterator[JobWarning]:
    """Only for the best trial, and for ranges that the user chose and could move."""
    is_exempt = context.spec.preset == "auto" or context.delivering
    searched = {} if is_exempt else context.space.searched
    config = context.space.by_entry(best.config)
    for name, distribution in searched.items():
        value, allowed = config.get(name), context.space.hyperparameters[name]
        if not isinstance(value, int | float):
            continue
        if isinstance(distribution, Range):
            position = distribution.position(value)
            is_low = position is not None and (position < EDGE or value == distribution.low)
            is_high = position is not None and (position > 1 - EDGE or value == distribution.high)
        else:
            numbers = [option for option in distribution.options if isinstance(option, int | float)]
            is_low, is_high = (len(numbers) > 2 and value == end(numbers) for end in (min, max))
        if (is_low and value > allowed.low) or (is_high and value < allowed.high):
            yield JobWarning(
                code="edge_of_range",
                message=f"The best {name}, {value:.4g}, is at the {'low' if is_low else 'high'} "
                "end of its range. A wider range may do better.",
            )


def _overfitting_warnings(search: JobRun) -> Iterator[JobWarning]:
    """The first size past the best at which training scores go on improving."""
    if search.context.spec.preset != "comp135_sizing":
        return
    sign = search.context.problem.metric.sign
    for name in ("units", "layers"):
        # For each size, its best trial's validation and training loss.
        losses: dict[int, tuple[float, float]] = {}
        for trial in search.log.trials.values():
            if trial.validation and trial.train and name in trial.config:
                size = trial.config[name]
                pair = (sign * trial.validation.mean, sign * trial.train.mean)
                losses[size] = min(pair, losses.get(size, pair))
        if len(losses) < 2:
            continue
        best = min(losses, key=losses.__getitem__)
        onset = min(
            (s for s in losses if s > best and losses[s][1] < losses[best][1]), default=None
        )
        message = (
            f"Overfitting had not set in by {name}={max(losses)}, the most that was tried."
            if onset is None
            else f"Overfitting sets in at {name}={onset}: it fits the training rows better than "
            f"{name}={best} does, and the validation rows worse."
        )
        yield JobWarning(code="overfitting", message=message)
