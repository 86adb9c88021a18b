"""What a user can do with jobs. The API and `foldwise run` both come through here."""

import hashlib
import json
import time
from pathlib import Path

from foldwise.search_spaces.entry_parser import shown
from foldwise.search_spaces.parsing import models_named

from ..config import Settings
from ..datasets.service import Datasets
from ..errors import Conflict, Invalid, NotFound, Unavailable
from ..evaluation.comparison import compare
from ..evaluation.hard_examples import hard_example_page
from ..plugins.registry import ModelRegistry
from ..processes.group import ProcessGroup
from ..report.pages import report_page
from ..resources.call_limits import CallRunner, planning_limits, run_in_process
from ..resources.cluster import Cluster
from ..resources.disk import DiskReserve
from ..schemas.requests import Extension, JobSpec, Search
from ..schemas.responses import (
    ENDED,
    Comparison,
    HardExamplePage,
    Job,
    JobPage,
    MlflowLinks,
    Plan,
    Result,
    TrialPage,
)
from ..schemas.validation import check_text, parse
from ..schemas.warnings import JobWarning
from ..store.rows import StoredJob
from ..store.store import Store
from .deletion import finish_deletions, shared_files_lock
from .planning.space import planned_trials
from .versions import checked_version, result_of

MAX_RAY_WAIT_SECONDS = 120
MAKE_PLAN = f"{__package__}.planning.plan:make_plan"


class Jobs:
    """The jobs of one user. Another user's job is reported as not found."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        processes: ProcessGroup,
        models: ModelRegistry,
        owner: str,
        run_call: CallRunner = run_in_process,
        service_url: str = "",
    ) -> None:
        self._models, self._run_call, self._service_url = models, run_call, service_url
        self._settings, self._store = settings, store
        self._processes, self._owner = processes, owner
        self._reserve = DiskReserve(settings.home)
        self.datasets = Datasets(settings, store, owner, run_call)

    def plan(self, spec: JobSpec) -> Plan:
        check_text(spec.model_dump())
        try:
            table = self.datasets.table(spec.dataset)
        except NotFound as error:
            raise Invalid(str(error)) from None
        cluster = self._cluster(spec)
        cluster.check(cluster.trial_resources(spec.resources.cpus, spec.resources.gpus))
        spec = spec.model_copy(update={"models": self._models.find(models_named(spec.space or {}))})
        limits = planning_limits(self._settings, table.info.rows, len(table.info.columns))
        return self._run_call(limits, MAKE_PLAN, spec, table, cluster, self._settings.text_models)

    def submit(self, spec: JobSpec, key: str | None = None) -> Job:
        check_text(spec.model_dump())
        fields = spec.model_dump(mode="json", exclude={"models"})
        if spec.validation.split == "auto":
            del fields["validation"]["split"]  # so that stored idempotency keys still match
        request = json.dumps(fields, sort_keys=True)
        digest = hashlib.sha256(request.encode()).hexdigest()
        if not (key and self._store.job_with_key(self._owner, key)):
            plan = self.plan(spec)
            with shared_files_lock(self._settings):
                self._models.find(plan.spec["models"])  # a deletion may just have removed one
                job = self._store.add_job(plan, self._owner, self._processes.id, key, digest)
            if job:
                self._processes.wake()
                return self.get(job)
        earlier = self._store.job_with_key(self._owner, key) if key else None
        if earlier is None:
            raise Invalid(f"dataset={shown(spec.dataset)} was just deleted. Upload it again.")
        if earlier.request_digest != digest:
            raise Invalid(
                f"Idempotency-Key={shown(key)} was used for a different job, {earlier.id}. "
                "Use a new key for a new job."
            )
        return Job(**dict(earlier))

    def get(self, job: str) -> Job:
        return Job(**dict(self._find(job)))

    def page(self, cursor: int | None, limit: int) -> JobPage:
        return self._store.job_page(self._owner, cursor, limit)

    def trials(self, job: str, cursor: int, limit: int) -> TrialPage:
        found = self._store.trial_page(self._find(job).id, cursor, limit + 1)
        next_cursor = str(found[limit - 1].id) if len(found) > limit else None
        return TrialPage(items=found[:limit], next=next_cursor)

    def result(self, job: str, version: int | None = None) -> Result:
        stored = require_result(self._find(job))
        result = result_of(self._settings, stored, checked_version(stored, version))
        result.mlflow = self._mlflow_links(stored, result.version)
        if not result.mlflow and (cause := self._processes.tracking_error(job)):
            result.warnings.append(JobWarning(code="mlflow", message=f"MLflow is behind. {cause}"))
        return result

    def model_folder(self, job: str, version: int | None = None) -> Path:
        stored = require_result(self._find(job))
        return self._settings.model_folder(stored.id, checked_version(stored, version))

    def report(self, job: str) -> str:
        return report_page(self._find(job), self._store, self._settings)

    def hard_examples(self, job: str, cursor: int, limit: int) -> HardExamplePage:
        return hard_example_page(self.model_folder(job).parent, cursor, limit)

    def compare(self, job: str, other: str) -> Comparison:
        first, second = (require_result(self._find(each)) for each in (job, other))
        return compare((first, second), self._settings)

    def cancel(self, job: str) -> Job:
        stored = self._find(job)
        if stored.state not in ENDED:
            self._reserve.run(lambda: self._store.update_job(job, is_cancelled=True))
            if stored.progress.finished == 0:
                self._reserve.run(lambda: self._store.set_job_state(job, ("queued",), "cancelled"))
            self._processes.wake()
        return self.get(job)

    def extend(self, job: str, extension: Extension) -> Job:
        stored = self._find(job)
        if extension.trials is None and extension.time is None:
            raise Invalid("trials or time is required: how many more trials, or seconds.")
        self.datasets.table(stored.dataset)
        progress, size = stored.progress, JobSpec.model_validate(stored.spec).parsed_space().size()
        if stored.state == "succeeded" and size is not None and progress.finished >= size:
            raise Conflict(
                f"Job {job} has tried all {size} configuration(s) of its space. Submit a wider one."
            )
        budget = {
            "trials": extension.trials and progress.finished + extension.trials,
            "time": extension.time and progress.seconds + extension.time,
        }
        search = parse(Search, stored.spec["search"] | budget)
        progress.trials = planned_trials(search, size)
        changes = {"spec": stored.spec | {"search": search}, "progress": progress, "error": None}
        # A job that ended only after it was read has more progress than `changes` would write.
        if stored.state not in ENDED or not self._store.set_job_state(
            job, ENDED, "queued", engine=self._processes.id, is_cancelled=False, **changes
        ):
            raise Conflict(f"Job {job} has not ended. Extend it once it has.")
        self._processes.wake()
        return self.get(job)

    def delete(self, job: str) -> None:
        self._find(job)
        if not self._reserve.run(lambda: self._store.delete_job(job)):
            self._find(job)  # another call may just have deleted it
            raise Conflict(f"Job {job} has not ended. Cancel it first, or wait for it.")
        finish_deletions(self._settings, self._store)
        self._processes.wake()

    def _mlflow_links(self, job: StoredJob, version: int) -> MlflowLinks | None:
        run, is_behind = job.mlflow, job.published_revision < job.revision
        if not run or version not in run.models:
            return None
        if is_behind and version == job.version and job.state in ENDED:
            return None
        folder = self._settings.run_artifacts(run.experiment_id, run.run_id) / run.models[version]
        # A file URI loads without a tracking server, but only on this machine.
        is_local = not self._processes.has_mlflow_login and folder.exists()
        server = self._processes.mlflow_url(self._service_url)
        return MlflowLinks(
            run_id=run.run_id,
            model_uri=folder.as_uri() if is_local else f"runs:/{run.run_id}/{run.models[version]}",
            url=server and f"{server}/#/experiments/{run.experiment_id}/runs/{run.run_id}",
        )

    def _find(self, job: str) -> StoredJob:
        stored = self._store.job(job) if job.isalnum() else None
        if stored is None or stored.owner != self._owner:
            raise NotFound(
                f"There is no job {shown(job)}. `foldwise jobs` and GET /v1/jobs list them."
            )
        return stored

    def _cluster(self, spec: JobSpec) -> Cluster:
        """The cluster to plan for. Only a job that may not fit waits for Ray to report it."""
        always_fits = spec.resources.cpus <= 1 and not spec.resources.gpus
        deadline = time.monotonic() + MAX_RAY_WAIT_SECONDS
        while True:
            cluster = self._processes.known_cluster
            if cluster and (cluster.slots(cluster.trial_resources()) or not always_fits):
                return cluster
            if always_fits:
                return Cluster.guess(self._settings.cpus, self._settings.memory)
            self._processes.raise_if_start_failed()
            if time.monotonic() > deadline:
                raise Unavailable(
                    "Ray has not started, so `resources` cannot be checked. Try again."
                )
            time.sleep(0.1)


def require_result(job: StoredJob) -> StoredJob:
    if job.result is None and job.state not in ENDED:
        raise Conflict(
            f"Job {job.id} is {job.state}. Wait for it, or cancel it to keep its best so far."
        )
    if job.result is None:
        cause = job.error or "It was cancelled before any trial had a score."
        raise Conflict(f"Job {job.id} has no result. {cause}")
    return job
