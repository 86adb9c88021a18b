"""A search in this process's own engine, for `foldwise run` and the estimators."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from foldwise.search_spaces.distributions import SpaceError
from foldwise.trainers.data.types import DataError

from ..config import LOCAL_USER, Settings
from ..errors import Invalid
from ..plugins.registry import ModelRegistry
from ..processes.group import ProcessGroup
from ..schemas.requests import JobSpec, ReadRequest
from ..schemas.responses import ENDED, Job, Plan, Result
from ..schemas.validation import parse
from ..store.database import is_outage
from ..store.store import Store
from .service import Jobs

POLL_SECONDS = 0.05

logger = logging.getLogger(__name__)


class LocalSearch:
    def __init__(
        self,
        settings: Settings,
        engine: ProcessGroup,
        file: Path,
        reading: dict[str, Any],
        body: dict[str, Any],
        models: ModelRegistry | None = None,
    ) -> None:
        self.engine, self._store = engine, Store(settings)
        self.jobs = Jobs(
            settings, self._store, engine, models or ModelRegistry(settings), LOCAL_USER
        )
        # Checked first, since the table may take long to read.
        self._spec = parse(JobSpec, body | {"dataset": ""})
        self._spec.dataset = self.jobs.datasets.add(file, file.name, parse(ReadRequest, reading)).id

    def plan(self) -> Plan:
        return self.jobs.plan(self._spec)

    def submit(self) -> Job:
        return self.jobs.submit(self._spec)

    def updates(self, job_id: str) -> Iterator[Job]:
        """Until the job ends. A full disk, or a database that is down, is waited out."""
        told = None
        while True:
            try:
                yield (job := self.jobs.get(job_id))
                if job.state in ENDED:
                    return
            except Exception as error:
                if not is_outage(error):
                    raise
            self.engine.check_starting()
            if (obstacle := self.engine.obstacle) and obstacle != told:
                logger.warning(told := obstacle)
            time.sleep(POLL_SECONDS)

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
