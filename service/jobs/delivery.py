"""The Pareto front of a job on a dataset, and which of its trials can become the job's model."""

from collections.abc import Iterable, Mapping

from ..errors import Conflict
from ..schemas.responses import Job, Trial
from ..studies.scores import front_of

MAX_LISTED = 30


def deliverable_front(trials: Iterable[Trial], objectives: Mapping[str, str]) -> list[Trial]:
    """Of trials with equal values only the earliest, since each has to keep its weights."""
    distinct: dict[tuple[float, ...], Trial] = {}
    for trial in front_of(trials, objectives):
        distinct.setdefault(tuple((trial.values or {}).values()), Trial(**dict(trial)))
    return list(distinct.values())


def require_on_front(job: Job, trials: Iterable[Trial], trial: int) -> None:
    if not (objectives := job.spec.get("objectives")):
        raise Conflict(
            f"Job {job.id} has no Pareto front, so it has kept no other model. Submit it with "
            "`objectives: {metric: minimize, size: minimize}`."
        )
    front = [each.id for each in deliverable_front(trials, objectives)]
    if trial not in front:
        listed = ", ".join(map(str, front[:MAX_LISTED])) + ", ..." * (len(front) > MAX_LISTED)
        raise Conflict(
            f"Trial {trial} is not on the Pareto front of job {job.id}, whose trials are {listed}."
        )
