"""Jobs that run without a service: for `foldwise run`, the estimators and local studies."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from ..config import LOCAL_USER, Settings
from ..errors import Invalid
from ..plugins.registry import ModelRegistry
from ..processes.group import ProcessGroup
from ..schemas.requests import JobSpec, ReadRequest
from ..schemas.responses import ENDED, Job, Result
from ..schemas.validation import parse
from ..store.database import is_outage
from ..store.store import Store
from .service import Jobs

POLL_SECONDS = 0.05

logger = logging.getLogger(__name__)


class LocalJobs:
    """The local user's jobs in a home, run by `processes`."""

    def __init__(
        self, settings: Settings, processes: ProcessGroup, models: ModelRegistry | None = None
    ) -> None:
        self.processes, self.store = processes, Store(settings)
        models = models or ModelRegistry(settings)
        self.jobs = Jobs(settings, self.store, processes, models, LOCAL_USER)

    def spec_for(self, file: Path, read_options: dict[str, Any], body: dict[str, Any]) -> JobSpec:
        """Add the file as a dataset, and return the job on it."""
        # Checked first, since the table may take long to read.
        spec = parse(JobSpec, body | {"dataset": ""})
        spec.dataset = self.jobs.datasets.add(file, file.name, parse(ReadRequest, read_options)).id
        return spec

    def updates(self, job_id: str) -> Iterator[Job]:
        """Poll the job until it ends, waiting out a full disk or a database outage."""
        logged = None
        while True:
            try:
                yield (job := self.jobs.get(job_id))
                if job.state in ENDED:
                    return
            except Exception as error:
                if not is_outage(error):
                    raise
            self.processes.raise_if_start_failed()
            if (blocked_reason := self.processes.blocked_reason) and blocked_reason != logged:
                logger.warning(logged := blocked_reason)
            time.sleep(POLL_SECONDS)

    def run(self, file: Path, body: dict[str, Any]) -> Result:
        with closing(self.store):
            for job in self.updates(self.jobs.submit(self.spec_for(file, {}, body)).id):
                if job.state == "failed":
                    raise Invalid(job.error)
            return Result.model_validate(self.jobs.result(job.id))
