"""A `Study` in the home folder, with no service and no other process."""

import contextlib
from typing import Any

from ..config import Settings
from ..errors import LeaseLost
from ..jobs.local_search import LocalJobs
from ..processes.group import ProcessGroup
from ..schemas.requests import MAX_TRIALS
from ..schemas.responses import Job, Trial
from ..schemas.studies import Ask, LeasedTrial, Report, StudyResult, StudySpec, Tell
from .outages import patiently


class HomeBackend:
    def __init__(self, settings: Settings) -> None:
        # Its trials are held for as long as its lock is, so no lease needs renewing.
        self._holder = ProcessGroup(settings, runner=(), is_tracked=False).lock()
        self._local = LocalJobs(settings, self._holder)
        self._jobs, self._studies = self._local.jobs, self._local.jobs.studies

    def submit(self, spec: StudySpec) -> Job:
        return self._jobs.submit(spec, resume=True)

    def get(self, job: str) -> Job:
        return patiently(self._jobs.get, job)

    def ask(self, job: str, request: Ask) -> LeasedTrial | None:
        return patiently(self._studies[job].ask, request, self._holder.id)

    def report(self, job: str, trial: int, report: Report) -> bool:
        return patiently(self._studies[job].report, trial, report)

    def tell(self, job: str, trial: int, told: Tell) -> Trial | None:
        with contextlib.suppress(LeaseLost):
            return patiently(self._studies[job].tell, trial, told)
        return None

    def result(self, job: str) -> StudyResult:
        result = patiently(self._jobs.result, job)
        assert isinstance(result, StudyResult)
        return result

    def trials(self, job: str) -> list[dict[str, Any]]:
        return [trial.model_dump() for trial in self._jobs.trials(job, 0, MAX_TRIALS).items]

    def cancel(self, job: str) -> None:
        self._jobs.cancel(job)

    def delete(self, job: str) -> None:
        self._jobs.delete(job)

    def close(self) -> None:
        self._holder.unlock()
        self._local.store.close()
