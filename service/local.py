"""A search in this process's own engine, for `foldwise run` and the estimators."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from foldwise.search_spaces.distributions import SpaceError
from foldwise.trainers.data import DataError

from .errors import Invalid
from .jobs import Jobs
from .own_models.catalogue import Catalogue
from .processes.engine import Engine
from .records import ENDED, Job, Plan, Result
from .settings import LOCAL_USER, Settings
from .spec import JobSpec, Reading
from .store.store import Store
from .strict import parse

POLL_SECONDS = 0.05


class LocalSearch:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        file: Path,
        reading: dict[str, Any],
        body: dict[str, Any],
        models: Catalogue | None = None,
    ) -> None:
        self.engine, self._store = engine, Store(settings)
        self.jobs = Jobs(settings, self._store, engine, models or Catalogue(settings), LOCAL_USER)
        # Checked first, since the table may take long to read.
        self._spec = parse(JobSpec, body | {"dataset": ""})
        with as_invalid():
            self._spec.dataset = self.jobs.datasets.add(file, file.name, parse(Reading, reading)).id

    def plan(self) -> Plan:
        with as_invalid():
            return self.jobs.plan(self._spec)

    def submit(self) -> Job:
        with as_invalid():
            return self.jobs.submit(self._spec)

    def updates(self, job_id: str) -> Iterator[Job]:
        """Until the job ends."""
        while (job := self.jobs.get(job_id)).state not in ENDED:
            yield job
            self.engine.check_starting()
            time.sleep(POLL_SECONDS)
        yield job

    def run_quietly(self) -> Result:
        with closing(self._store):
            for job in self.updates(self.submit().id):
                if job.state == "failed":
                    raise Invalid(job.error)
            return self.jobs.result(job.id)


@contextmanager
def as_invalid() -> Iterator[None]:
    try:
        yield
    except (DataError, SpaceError) as error:
        raise Invalid(str(error)) from None
