"""What a new job learns from an earlier one. It is copied, so the earlier job may be deleted."""

import math
from collections.abc import Sequence

from ..errors import Invalid
from ..schemas.requests import JobSpec, metric_of
from ..schemas.responses import Job, Trial
from ..schemas.studies import StudySpec
from ..store.rows import EarlierTrials
from ..studies.scores import losses_of

# Of a longer job, the best trials and an even spread of the others are kept.
MAX_TRIALS, BEST_KEPT = 1_000, 200


def earlier_trials(
    spec: JobSpec | StudySpec, source: Job, trials: Sequence[Trial]
) -> EarlierTrials:
    """Each with its losses for the new job's objectives, or None if it failed."""
    if spec.search.algorithm in ("grid", "random"):
        raise Invalid(
            f"warm_start has no effect with search.algorithm={spec.search.algorithm}, which learns "
            "nothing from trials. Remove one of the two."
        )
    earlier = JobSpec(**source.spec) if source.spec.get("dataset") else StudySpec(**source.spec)
    if not spec.parsed_space().searched.keys() & earlier.parsed_space().entries.keys():
        raise Invalid(f"warm_start: job {source.id} has none of this job's hyperparameters.")
    wanted, had = _objectives(spec), _objectives(earlier)
    if not wanted.keys() & had.keys():
        if len(wanted) > 1:
            raise Invalid(f"warm_start: job {source.id} has none of this job's objectives.")
        wanted = dict([next(iter(had.items()))])  # taken for the same thing under another name
    scored = []
    for trial in trials:
        if trial.validation and isinstance(earlier, JobSpec):
            # As a loss, since the two jobs' metrics may point in opposite directions.
            loss = metric_of(earlier.metric).sign * trial.validation.mean
            trial.values = (trial.values or {}) | {"metric": loss}
        if losses := losses_of(trial, wanted):
            scored.append((trial.config, [None if math.isnan(loss) else loss for loss in losses]))
    if not scored:
        raise Invalid(f"warm_start: job {source.id} has no trial with a score yet.")
    scored.sort(key=lambda pair: math.inf if pair[1][0] is None else pair[1][0])
    others: EarlierTrials = [*scored[BEST_KEPT:]]
    others += [(trial.config, None) for trial in trials if trial.state == "failed"]
    stride = math.ceil(len(others) / (MAX_TRIALS - BEST_KEPT)) or 1
    return [*scored[:BEST_KEPT], *others[::stride]]


def _objectives(spec: JobSpec | StudySpec) -> dict[str, str]:
    if isinstance(spec, StudySpec):
        return dict(spec.objectives)
    return dict.fromkeys(("metric", *spec.costs), "minimize")
