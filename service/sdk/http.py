"""Calls to a running service."""

import json
import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import httpx

from ..errors import Conflict, FoldwiseError, Invalid, LeaseLost, NotFound, Unavailable
from ..schemas.names import is_job_reference

DEFAULT_URL = "http://127.0.0.1:8000"
ERRORS = {kind.status: kind for kind in (Conflict, Invalid, LeaseLost, NotFound, Unavailable)}
# 502 and 504 come from a proxy whose service is down, and 507 from one whose disk is full.
OUTAGE_STATUSES = (502, 503, 504, 507)
RETRY_SECONDS, MAX_OUTAGE_SECONDS = 0.5, 900
# An event stream sends a keep-alive every 15 s.
EVENTS_TIMEOUT = httpx.Timeout(60, connect=10)
# A machine that has vanished closes no connection, so its answer would be awaited for ever.
REPEATABLE_TIMEOUT = httpx.Timeout(300, connect=10)
Json = dict[str, Any]

logger = logging.getLogger(__name__)


class HttpClient:
    def __init__(self, url: str | None, token: str | None = None) -> None:
        self._url = url or DEFAULT_URL
        self._has_answered, self._down_since = False, math.inf
        token = token or os.environ.get("FOLDWISE_TOKEN")
        address = httpx.URL(self._url if "://" in self._url else f"http://{self._url}")
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx.Timeout(None, connect=10),
            # A proxy that is set for the internet cannot reach this machine's loopback.
            trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),
        )

    def call(self, method: str, path: str, **options: Any) -> Json:
        with self._stream(method, path, **options) as response:
            return json.loads(response.read() or b"{}")

    def download(self, path: str, params: Json | None = None) -> bytes:
        with self._stream("GET", path, params=params) as response:
            return response.read()

    def upload(self, file: Path, read_options: Json) -> Json:
        with file.open("rb") as content:
            return self.call(
                "POST", "/v1/datasets", files={"file": (file.name, content)}, data=read_options
            )

    def events(self, job: str) -> Iterator[Json]:
        """Yield the job at each change until it ends, reconnecting if the service restarts."""
        while True:
            try:
                for update in self._read_events(job):
                    yield update
                    if update["state"] not in ("queued", "running"):
                        return
                time.sleep(RETRY_SECONDS)  # a service that is stopping ends its streams
            except FoldwiseError as error:
                self._sleep_or_raise(error)

    def final_result(self, job: Json) -> Json:
        """The result of a job that has just ended, retrying through an outage."""
        if job["state"] == "failed":  # after a failed extension, /result has the previous model's
            raise Conflict(f"Job {job['id']} failed. {job['error']}")
        return self.call_patiently("GET", f"{job_path(job['id'])}/result")

    def call_patiently(self, method: str, path: str, **options: Any) -> Json:
        """Retry through an outage. Only for calls that are safe to repeat."""
        while True:
            try:
                return self.call(method, path, timeout=REPEATABLE_TIMEOUT, **options)
            except FoldwiseError as error:
                self._sleep_or_raise(error)

    def trials(self, job: str) -> list[Json]:
        items: list[Json] = []
        cursor = "0"
        while cursor:
            query = {"limit": 1000, "cursor": cursor}
            page = self.call_patiently("GET", f"{job_path(job)}/trials", params=query)
            items, cursor = items + page["items"], page["next"]
        return items

    def predict(
        self,
        job: str,
        content: IO[bytes],
        read_options: Json,
        media_type: str = "text/csv",
        params: Json | None = None,
    ) -> Iterator[bytes]:
        request = {
            "files": {"file": content},
            "data": read_options,
            "headers": {"Accept": media_type},
        }
        with self._stream(
            "POST", f"{job_path(job)}/predict-file", params=params, **request
        ) as response:
            yield from response.iter_bytes()

    def _read_events(self, job: str) -> Iterator[Json]:
        with self._stream("GET", f"{job_path(job)}/events", timeout=EVENTS_TIMEOUT) as response:
            pending = b""
            # Not `iter_lines`, which also breaks at Unicode separators inside a column's name.
            for chunk in response.iter_bytes():
                *lines, pending = (pending + chunk).split(b"\n")
                yield from (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))

    def _sleep_or_raise(self, error: FoldwiseError) -> None:
        """Retry only an outage. A URL that has never answered is more likely just wrong."""
        is_new = self._down_since == math.inf
        self._down_since = min(self._down_since, time.monotonic())
        is_brief = time.monotonic() < self._down_since + MAX_OUTAGE_SECONDS
        if not (error.status in OUTAGE_STATUSES and self._has_answered and is_brief):
            self._down_since = math.inf
            raise error
        if is_new:
            logger.warning("%s Trying again for %d minutes.", error, MAX_OUTAGE_SECONDS // 60)
        time.sleep(RETRY_SECONDS)

    @contextmanager
    def _stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                self._has_answered = True
                if not response.is_success:
                    failure = ERRORS.get(response.status_code, FoldwiseError)(_detail(response))
                    failure.status = response.status_code
                    raise failure
                self._down_since = math.inf
                yield response
        except httpx.TransportError as error:
            raise Unavailable(
                f"No service answers at {self._url} ({error}). Start one with `foldwise serve`, "
                "or name it with --url or FOLDWISE_URL."
            ) from None


def url_part(job: str) -> str:
    """A job's id or name, as one part of a URL's path."""
    if not is_job_reference(job):
        raise Invalid(f"{job!r} is not a job's id or name. `foldwise jobs` lists them.")
    return quote(job, safe="")


def job_path(job: str) -> str:
    return f"/v1/jobs/{url_part(job)}"


def _detail(response: httpx.Response) -> str:
    response.read()
    if response.headers.get("content-type", "").startswith("application/problem+json"):
        return response.json()["detail"]
    return f"{response.url} answered {response.status_code}. Is it a Foldwise service?"
