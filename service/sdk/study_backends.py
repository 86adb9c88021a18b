"""Where a `Study` or an agent keeps its trials: in the home folder, or with a service."""

import contextlib
import secrets
import threading
from dataclasses import dataclass
from typing import Any, Protocol, Self

from pydantic import BaseModel

from ..config import Settings
from ..errors import FoldwiseError, LeaseLost
from ..schemas.responses import Job, Trial
from ..schemas.studies import (
    DEFAULT_LEASE_SECONDS,
    Ask,
    LeasedTrial,
    Report,
    StudyResult,
    StudySpec,
    Tell,
)
from .http import HttpClient, job_path

# This client renews its leases by itself, so unless the job sets their length they are short,
# and a dead client is soon noticed.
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
    def cancel(self, job: str) -> None: ...
    def delete(self, job: str) -> None: ...
    def close(self) -> None: ...


@dataclass(frozen=True)
class Location:
    """A service's URL and token, or else a home."""

    url: str | None
    token: str | None
    settings: Settings | None

    @classmethod
    def of(cls, url: str | None, token: str | None) -> Self:
        return cls(url, token, None if url else Settings.from_environment())

    def open(self) -> Backend:
        if not self.settings:
            return ServiceBackend(self.url, self.token)
        from ..studies.home_backend import HomeBackend  # a client of a service needs no database

        return HomeBackend(self.settings)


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
        # If its lease was lost, another thread of this client may hold it by now.
        if stored or self._held.get((job, trial)) == told.attempt:
            self._held.pop((job, trial), None)
        return stored

    def result(self, job: str) -> StudyResult:
        return StudyResult(**self._http.call_patiently("GET", f"{job_path(job)}/result"))

    def trials(self, job: str) -> list[dict[str, Any]]:
        return self._http.trials(job)

    def cancel(self, job: str) -> None:
        self._http.call_patiently("POST", f"{job_path(job)}/cancel")

    def delete(self, job: str) -> None:
        self._http.call("DELETE", job_path(job))

    def release(self, job: str, trial: int) -> None:
        """Give back an unfinished trial, so that the next `ask` gets it."""
        if attempt := self._held.pop((job, trial), None):
            self._try_once(f"{job_path(job)}/trials/{trial}/release", attempt)

    def close(self) -> None:
        self._closed.set()
        for job, trial in list(self._held):
            self.release(job, trial)

    def _renew_leases(self) -> None:
        while not self._closed.wait(self._lease_seconds / RENEWALS_PER_LEASE):
            for (job, trial), attempt in list(self._held.items()):
                self._try_once(f"{job_path(job)}/trials/{trial}/report", attempt)

    def _try_once(self, path: str, attempt: int) -> None:
        with contextlib.suppress(FoldwiseError):  # an outage; the service waits for us after it
            self._http.call("POST", path, json={"attempt": attempt}, timeout=10)

    def _note_lease(self, job: Job) -> Job:
        if (seconds := job.spec.get("lease", DEFAULT_LEASE_SECONDS)) != DEFAULT_LEASE_SECONDS:
            self._lease_seconds = seconds
        return job

    def _post(self, path: str, body: BaseModel, **options: Any) -> dict[str, Any]:
        # As pydantic writes it, in which NaN becomes null.
        content = body.model_dump_json(exclude_unset=True)
        headers = {"Content-Type": "application/json"} | options.pop("headers", {})
        return self._http.call_patiently("POST", path, content=content, headers=headers, **options)
