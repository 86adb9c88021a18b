"""The difference between two jobs' estimates, paired on the same rows."""

import numpy as np

from foldwise.trainers.data.npz import load_arrays

from ..config import Settings
from ..errors import Invalid
from ..report.formatting import population
from ..schemas.requests import JobSpec, metric_of
from ..schemas.responses import Comparison, Estimate, Result
from ..store.rows import StoredJob
from .estimate import EVIDENCE_FILE, HeldOutPredictions, RowSelection


def compare(jobs: tuple[StoredJob, StoredJob], settings: Settings) -> Comparison:
    _check_comparable(jobs, settings)
    folders = (settings.version_folder(job.id, job.version) for job in jobs)
    metric = metric_of(JobSpec.model_validate(jobs[0].spec).metric)
    first, second = (HeldOutPredictions.load(folder / EVIDENCE_FILE) for folder in folders)

    def difference(kept: RowSelection) -> float:
        return first.score(metric, kept) - second.score(metric, kept)

    value, margin = difference(slice(None)), first.margin(difference)
    tests = [Result.model_validate(job.result).best.test for job in jobs]
    pairs = zip(*(test.folds for test in tests if test), strict=True)
    return Comparison(
        jobs=[job.id for job in jobs],
        metric=metric.name,
        difference=Estimate(
            value=value,
            low=value - margin,
            high=value + margin,
            method=first.method,
            of=population(jobs[0].spec),
        ),
        better=jobs[metric.sign * value > 0].id if abs(value) > margin else None,
        folds=[None if a is None or b is None else a - b for a, b in pairs],
    )


def _check_comparable(jobs: tuple[StoredJob, StoredJob], settings: Settings) -> None:
    first, second = (job.spec | {"search.seed": job.spec["search"]["seed"]} for job in jobs)
    both = f"Jobs {jobs[0].id} and {jobs[1].id}"
    for field in ("dataset", "target", "task", "metric"):
        if first[field] != second[field]:
            raise Invalid(
                f"{both} differ in {field}: {first[field]} and {second[field]}. Make it the same."
            )
    folds = [load_arrays(settings.job_folder(job.id) / "folds.npz") for job in jobs]
    names = {*folds[0], *folds[1]} - {"units"}  # which older jobs lack
    if not all(np.array_equal(folds[0].get(n, -1), folds[1].get(n, -1)) for n in names):
        field = next((f for f in ("validation", "search.seed") if first[f] != second[f]), "columns")
        raise Invalid(
            f"{both} have different folds, since they differ in {field}: {first[field]} and "
            f"{second[field]}. Make it the same."
        )
