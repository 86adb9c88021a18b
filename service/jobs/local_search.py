"""A search that runs without a service, for `foldwise run` and the estimators."""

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


class LocalSearch:
    def __init__(
        self,
        settings: Settings,
        processes: ProcessGroup,
        file: Path,
        read_options: dict[str, Any],
        body: dict[str, Any],
        models: ModelRegistry | None = None,
    ) -> None:
        self.processes, self._store = processes, Store(settings)
        self.jobs = Jobs(
            settings, self._store, processes, models or ModelRegistry(settings), LOCAL_USER
        )
        # Checked first, since the table may take long to read.
        self.spec = parse(JobSpec, body | {"dataset": ""})
        self.spec.dataset = self.jobs.datasets.add(
            file, file.name, parse(ReadRequest, read_options)
        ).id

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

    def run(self) -> Result:
        with closing(self._store):
            for job in self.updates(self.jobs.submit(self.spec).id):
                if job.state == "failed":
                    raise Invalid(job.error)
            return self.jobs.result(job.id)
