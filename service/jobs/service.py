"""What a user can do with jobs. The API and `foldwise run` both come through here."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

from foldwise.search_spaces.entry_parser import shown
from foldwise.search_spaces.parsing import models_named

from ..config import Settings
from ..datasets.embeddings.cache_keys import PretrainedModels
from ..datasets.service import Datasets
from ..errors import Conflict, Invalid, NotFound, Unavailable
from ..evaluation.comparison import compare
from ..evaluation.hard_examples import hard_example_page
from ..plugins.registry import ModelRegistry
from ..processes.group import SERVICE, ProcessGroup
from ..report.pages import report_page
from ..resources.call_limits import CallRunner, planning_limits, run_in_process
from ..resources.cluster import Cluster
from ..resources.disk import DiskReserve
from ..schemas.names import is_job_reference
from ..schemas.requests import MAX_TRIALS, Extension, JobFilter, JobSpec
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
from ..schemas.studies import StudyResult, StudySpec
from ..schemas.validation import check_text
from ..schemas.warnings import JobWarning
from ..store.rows import StoredJob
from ..store.store import Store
from ..studies.service import Studies, plan_study, resumed_spec, study_result
from ..studies.stored_study import StoredStudy
from .budget import extended, planned_trials, require_untried
from .deletion import finish_deletions, shared_files_lock
from .delivery import require_on_front
from .versions import checked_version, result_of
from .warm_start import earlier_trials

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
        studies: Studies | None = None,
    ) -> None:
        self._models, self._run_call, self._service_url = models, run_call, service_url
        self._settings, self._store = settings, store
        self._processes, self._owner = processes, owner
        self.studies = studies or Studies(settings, store)
        self._reserve = DiskReserve(settings.home)
        self.datasets = Datasets(settings, store, owner, run_call)

    def plan(self, spec: JobSpec | StudySpec) -> Plan:
        check_text(spec.model_dump())
        if spec.warm_start:
            spec = spec.model_copy(update={"warm_start": self._warm_start_source(spec).id})
        if isinstance(spec, StudySpec):
            return plan_study(spec)
        try:
            table = self.datasets.table(spec.dataset)
        except NotFound as error:
            raise Invalid(str(error)) from None
        cluster = self._cluster(spec)
        cluster.check(cluster.trial_resources(spec.resources.cpus, spec.resources.gpus))
        spec = spec.model_copy(update={"models": self._models.find(models_named(spec.space or {}))})
        limits = planning_limits(self._settings, table.info.rows, len(table.info.columns))
        allowed = PretrainedModels.of(self._settings, table.id)
        return self._run_call(limits, MAKE_PLAN, spec, table, cluster, allowed)

    def submit(
        self, spec: JobSpec | StudySpec, key: str | None = None, resume: bool = False
    ) -> Job:
        """With `resume`, a study of the same name goes on, under the budget of `spec`."""
        check_text(spec.model_dump())
        digest = _request_digest(spec)
        if not self._earlier(spec, key) and (job := self._add(spec, key, digest)):
            if isinstance(spec, StudySpec):
                self._settings.folder("jobs", job)  # by which commands see that it is in this home
            self._processes.wake()
            return self.get(job)
        if not (earlier := self._earlier(spec, key)):
            raise Invalid("The job's dataset was just deleted. Upload it again.")
        if key and earlier.idempotency_key == key:
            if earlier.request_digest != digest:
                raise Invalid(
                    f"Idempotency-Key={shown(key)} was used for a different job, {earlier.id}. "
                    "Use a new key for a new job."
                )
        elif resume and isinstance(spec, StudySpec) and not earlier.dataset:
            self.studies[earlier.id].resume(
                lambda stored: resumed_spec(stored, spec), self._study_group
            )
        else:
            raise Conflict(f"name={shown(spec.name)} is taken by job {earlier.id}. Choose another.")
        return self.get(earlier.id)

    def study(self, job: str) -> StoredStudy:
        if (stored := self._find(job)).dataset:
            raise Conflict(f"Job {stored.id} is a search on a dataset, which runs its own trials.")
        return self.studies[stored.id]

    def get(self, job: str) -> Job:
        return Job(**dict(self._find(job)))

    def page(self, cursor: int | None, limit: int, only: JobFilter | None = None) -> JobPage:
        return self._store.job_page(self._owner, cursor, limit, only)

    def trials(self, job: str, cursor: int, limit: int) -> TrialPage:
        found = self._store.trial_page(self._find(job).id, cursor, limit + 1)
        next_cursor = str(found[limit - 1].id) if len(found) > limit else None
        return TrialPage(items=found[:limit], next=next_cursor)

    def result(self, job: str, version: int | None = None) -> Result | StudyResult:
        stored = self._find(job)
        result: Result | StudyResult
        if stored.dataset:
            version = checked_version(require_result(stored), version)
            result = result_of(self._settings, stored, version)
        else:
            result = study_result(stored, self._store.trial_page(stored.id, 0, MAX_TRIALS))
        result.mlflow = self._mlflow_links(stored, version if stored.dataset else None)
        if not result.mlflow and (cause := self._processes.tracking_error(stored.id)):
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
        job = stored.id
        if not stored.dataset:
            self._reserve.run(self.studies[job].cancel)
        elif stored.state not in ENDED:
            self._reserve.run(lambda: self._store.update_job(job, is_cancelled=True))
            if stored.progress.finished == 0:
                self._reserve.run(lambda: self._store.set_job_state(job, ("queued",), "cancelled"))
        self._processes.wake()
        return self.get(job)

    def extend(self, job: str, extension: Extension) -> Job:
        stored = self._find(job)
        spec = (JobSpec if stored.dataset else StudySpec).model_validate(stored.spec)
        job, space, progress = stored.id, spec.parsed_space(), stored.progress
        search = extended(spec.search, progress, extension)
        is_extended = stored.state in ENDED
        if stored.state == "succeeded":
            require_untried(job, space, progress)
        if is_extended and stored.dataset:
            self.datasets.table(stored.dataset)
            progress.trials, progress.delivering = planned_trials(search, space), None
            is_extended = self._queue_again(stored, spec=stored.spec | {"search": search})
        elif is_extended:
            self.studies[job].resume(
                lambda old: old.model_copy(update={"search": search}), self._study_group
            )
        if not is_extended:
            raise Conflict(f"Job {job} has not ended. Extend it once it has.")
        self._processes.wake()
        return self.get(job)

    def deliver(self, job: str, trial: int) -> Job:
        """Queue the job to make a trial of its Pareto front the model's next version."""
        stored = require_result(self._find(job))
        if stored.state in ENDED:
            require_on_front(stored, self._store.trial_page(stored.id, 0, MAX_TRIALS), trial)
        stored.progress.delivering = trial
        if stored.state not in ENDED or not self._queue_again(stored):
            raise Conflict(f"Job {stored.id} has not ended. Deliver a trial once it has.")
        self._processes.wake()
        return self.get(stored.id)

    def delete(self, job: str) -> None:
        job = self._find(job).id
        if not self._reserve.run(lambda: self._store.delete_job(job)):
            self._find(job)  # another call may just have deleted it
            raise Conflict(f"Job {job} has not ended. Cancel it first, or wait for it.")
        finish_deletions(self._settings, self._store)
        self._processes.wake()

    @property
    def _study_group(self) -> str:
        """Who copies a study to MLflow: our tracker if we have one, or else the service's."""
        return self._processes.id if self._processes.is_tracked else SERVICE

    def _queue_again(self, job: StoredJob, **changes: Any) -> bool:
        """False if the job has not ended."""
        changes |= {"progress": job.progress, "error": None, "is_cancelled": False}
        return self._store.set_job_state(
            job.id, ENDED, "queued", engine=self._processes.id, **changes
        )

    def _earlier(self, spec: JobSpec | StudySpec, key: str | None) -> StoredJob | None:
        by_key = self._store.job_with_key(self._owner, key) if key else None
        return by_key or (self._store.named_job(self._owner, spec.name) if spec.name else None)

    def _add(self, spec: JobSpec | StudySpec, key: str | None, digest: str) -> str | None:
        plan, earlier = self.plan(spec), None
        if spec.warm_start:
            source = self._warm_start_source(spec)
            trials = self._store.trial_page(source.id, 0, MAX_TRIALS)
            earlier = earlier_trials(type(spec).model_validate(plan.spec), source, trials)
        group = self._processes.id if isinstance(spec, JobSpec) else self._study_group
        with shared_files_lock(self._settings):
            self._models.find(plan.spec.get("models", ()))  # a deletion may just have removed one
            return self._store.add_job(plan, self._owner, group, key, digest, earlier)

    def _warm_start_source(self, spec: JobSpec | StudySpec) -> StoredJob:
        try:
            return self._find(spec.warm_start or "")
        except NotFound as error:
            raise Invalid(f"warm_start: {error}") from None

    def _mlflow_links(self, job: StoredJob, version: int | None) -> MlflowLinks | None:
        """`version` is None for a job that has no model."""
        run, is_behind = job.mlflow, job.published_revision < job.revision
        if not run or (version and version not in run.models):
            return None
        if is_behind and version in (None, job.version) and job.state in ENDED:
            return None
        server, model_uri = self._processes.mlflow_url(self._service_url), None
        if version:
            path = run.models[version]
            folder = self._settings.run_artifacts(run.experiment_id, run.run_id) / path
            # A file URI loads without a tracking server, but only on this machine.
            is_local = not self._processes.has_mlflow_login and folder.exists()
            model_uri = folder.as_uri() if is_local else f"runs:/{run.run_id}/{path}"
        url = server and f"{server}/#/experiments/{run.experiment_id}/runs/{run.run_id}"
        return MlflowLinks(run_id=run.run_id, model_uri=model_uri, url=url)

    def _find(self, job: str) -> StoredJob:
        """By its id or its name."""
        stored = self._store.job(job) if job.isalnum() else None
        if not stored and is_job_reference(job):
            stored = self._store.named_job(self._owner, job)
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


def _request_digest(spec: JobSpec | StudySpec) -> str:
    """Later fields are left out at their defaults, so that stored idempotency keys still match."""
    fields = spec.model_dump(mode="json", exclude={"models"})
    for name in ("name", "tags", "warm_start"):
        if not fields[name]:
            del fields[name]
    if not spec.objectives:
        del fields["objectives"]
    if isinstance(spec, JobSpec) and spec.validation.split == "auto":
        del fields["validation"]["split"]
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def require_result(job: StoredJob) -> StoredJob:
    if not job.dataset:
        raise Conflict(f"Job {job.id} tunes your own code, so it has trials but no model.")
    if job.result is None and job.state not in ENDED:
        raise Conflict(
            f"Job {job.id} is {job.state}. Wait for it, or cancel it to keep its best so far."
        )
    if job.result is None:
        cause = job.error or "It was cancelled before any trial had a score."
        raise Conflict(f"Job {job.id} has no result. {cause}")
    return job
