"""Where a `Study` or an agent keeps its trials: in the home folder, or with a service."""

import contextlib
import secrets
import threading
from typing import Any, Protocol

from pydantic import BaseModel

from ..errors import FoldwiseError, LeaseLost
from ..schemas.responses import Job, Trial
from ..schemas.studies import Ask, LeasedTrial, Report, StudyResult, StudySpec, Tell
from .http import HttpClient, job_path

# This client renews its leases by itself, so they can be short, and a dead one is soon noticed.
LEASE_SECONDS, RENEWALS_PER_LEASE = 30, 5


class Backend(Protocol):
    def submit(self, spec: StudySpec) -> Job:
        """Resumes the job of that name, if there is one."""

    def get(self, job: str) -> Job: ...
    def ask(self, job: str, request: Ask) -> LeasedTrial | None: ...
    def report(self, job: str, trial: int, report: Report) -> bool: ...
    def tell(self, job: str, trial: int, told: Tell) -> Trial | None: ...
    def result(self, job: str) -> StudyResult: ...
    def trials(self, job: str) -> list[dict[str, Any]]: ...
    def close(self) -> None: ...


def open_backend(url: str | None, token: str | None) -> Backend:
    if url:
        return ServiceBackend(url, token)
    from ..studies.home_backend import HomeBackend  # a client of a service needs no database

    return HomeBackend()


class ServiceBackend(Backend):
    """Every call can be repeated safely, so each is retried while the service restarts."""

    def __init__(self, url: str | None, token: str | None = None) -> None:
        self._http = HttpClient(url, token)
        self._held: dict[tuple[str, int], int] = {}  # each trial's attempt
        self._lease_seconds: float = LEASE_SECONDS
        self._closed = threading.Event()
        self._renewer = threading.Thread(target=self._renew_leases, daemon=True)
        self._starting = threading.Lock()

    def submit(self, spec: StudySpec) -> Job:
        options = {"params": {"resume": True}, "headers": {"Idempotency-Key": secrets.token_hex(8)}}
        return self._note_lease(Job(**self._post("/v1/jobs", spec, **options)))

    def get(self, job: str) -> Job:
        return self._note_lease(Job(**self._http.call_patiently("GET", job_path(job))))

    def ask(self, job: str, request: Ask) -> LeasedTrial | None:
        request.lease = self._lease_seconds
        if not (answer := self._post(f"{job_path(job)}/ask", request)):
            return None
        trial = LeasedTrial(**answer)
        self._held[job, trial.id] = trial.attempt
        with self._starting:
            if self._renewer.ident is None:
                self._renewer.start()
        return trial

    def report(self, job: str, trial: int, report: Report) -> bool:
        return self._post(f"{job_path(job)}/trials/{trial}/report", report)["stop"]

    def tell(self, job: str, trial: int, told: Tell) -> Trial | None:
        stored = None
        with contextlib.suppress(LeaseLost):
            stored = Trial(**self._post(f"{job_path(job)}/trials/{trial}/tell", told))
        self._held.pop((job, trial), None)
        return stored

    def result(self, job: str) -> StudyResult:
        return StudyResult(**self._http.call_patiently("GET", f"{job_path(job)}/result"))

    def trials(self, job: str) -> list[dict[str, Any]]:
        return self._http.trials(job)

    def close(self) -> None:
        """Unfinished trials are released, so that the next `ask` gets them."""
        self._closed.set()
        self._report_held(release=True)

    def _renew_leases(self) -> None:
        while not self._closed.wait(self._lease_seconds / RENEWALS_PER_LEASE):
            self._report_held(release=False)

    def _report_held(self, release: bool) -> None:
        for (job, trial), attempt in list(self._held.items()):
            path = f"{job_path(job)}/trials/{trial}/{'release' if release else 'report'}"
            with contextlib.suppress(FoldwiseError):  # an outage; the service waits for us after it
                self._http.call("POST", path, json={"attempt": attempt}, timeout=10)

    def _note_lease(self, job: Job) -> Job:
        self._lease_seconds = min(LEASE_SECONDS, job.spec.get("lease", LEASE_SECONDS))
        return job

    def _post(self, path: str, body: BaseModel, **options: Any) -> dict[str, Any]:
        # As pydantic writes it, in which NaN becomes null.
        content = body.model_dump_json(exclude_unset=True)
        headers = {"Content-Type": "application/json"} | options.pop("headers", {})
        return self._http.call_patiently("POST", path, content=content, headers=headers, **options)
