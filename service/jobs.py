"""What a user can do with jobs. The API and `foldwise run` both come through here."""

import hashlib
import json
import shutil
import time
from pathlib import Path

from foldwise.search_spaces.parsing import models_named, shown

from .cluster import Cluster
from .datasets import Datasets
from .errors import Conflict, Invalid, NotFound, Unavailable
from .own_models.catalogue import Catalogue
from .planning.plans import make_plan
from .planning.searching import planned_trials
from .processes.engine import Engine
from .records import ENDED, Comparison, HardExamplePage, Job, JobPage, Plan, Result, TrialPage
from .report.pages import report_page
from .scoring.comparison import compare
from .scoring.hard_examples import hard_example_page
from .settings import Settings
from .spec import Extension, JobSpec, Search
from .store.rows import StoredJob
from .store.store import Store
from .strict import parse

LONGEST_WAIT_FOR_RAY = 120


class Jobs:
    """One owner's view. Another owner's job looks like none at all."""

    def __init__(
        self, settings: Settings, store: Store, engine: Engine, models: Catalogue, owner: str
    ) -> None:
        self._models = models
        self._settings, self._store, self._engine, self._owner = settings, store, engine, owner
        self.datasets = Datasets(settings, store, owner)

    def plan(self, spec: JobSpec) -> Plan:
        try:
            table = self.datasets.table(spec.dataset)
        except NotFound as error:
            raise Invalid(str(error)) from None
        cluster = self._cluster(spec)
        cluster.check(cluster.shape(spec.resources.cpus, spec.resources.gpus))
        spec = spec.model_copy(update={"models": self._models.find(models_named(spec.space or {}))})
        return make_plan(spec, table, cluster, self._settings.text_models)

    def submit(self, spec: JobSpec, key: str | None = None) -> Job:
        request = json.dumps(spec.model_dump(mode="json", exclude={"models"}), sort_keys=True)
        digest = hashlib.sha256(request.encode()).hexdigest()
        if not (key and self._store.job_with_key(self._owner, key)):
            job = self._store.add_job(self.plan(spec), self._owner, self._engine.id, key, digest)
            if job:
                self._engine.wake()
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
        following = str(found[limit - 1].id) if len(found) > limit else None
        return TrialPage(items=found[:limit], next=following)

    def result(self, job: str) -> Result:
        stored = require_result(self._find(job))
        result = Result.model_validate(stored.result)
        if stored.mlflow and stored.published_revision == stored.revision:
            # Only the page is stored, since the server's port may change.
            server = self._engine.mlflow_url
            result.mlflow = stored.mlflow.model_copy(
                update={"url": server and f"{server}{stored.mlflow.url}"}
            )
        return result

    def model_folder(self, job: str) -> Path:
        stored = require_result(self._find(job))
        return self._settings.model_folder(stored.id, stored.version)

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
            self._store.update_job(job, is_cancelled=True)
            if stored.progress.finished == 0:
                self._store.move_job(job, ("queued",), "cancelled")
            self._engine.wake()
        return self.get(job)

    def extend(self, job: str, more: Extension) -> Job:
        stored = self._find(job)
        if more.trials is None and more.time is None:
            raise Invalid("trials or time is required: how many more trials, or seconds.")
        progress, size = stored.progress, JobSpec.model_validate(stored.spec).parsed_space().size()
        if stored.state == "succeeded" and size is not None and progress.finished >= size:
            raise Conflict(
                f"Job {job} has tried all {size} configuration(s) of its space. Submit a wider one."
            )
        budget = {
            "trials": more.trials and progress.finished + more.trials,
            "time": more.time and progress.seconds + more.time,
        }
        search = parse(Search, stored.spec["search"] | budget)
        progress.trials = planned_trials(search, size)
        changes = {"spec": stored.spec | {"search": search}, "progress": progress, "error": None}
        if not self._store.move_job(
            job, ENDED, "queued", engine=self._engine.id, is_cancelled=False, **changes
        ):
            raise Conflict(f"Job {job} has not ended. Extend it once it has.")
        self._engine.wake()
        return self.get(job)

    def delete(self, job: str) -> None:
        if not self._store.delete_job(self._find(job).id):
            raise Conflict(f"Job {job} has not ended. Cancel it first, or wait for it.")
        shutil.rmtree(self._settings.job_folder(job), ignore_errors=True)

    def _find(self, job: str) -> StoredJob:
        stored = self._store.job(job) if job.isalnum() else None
        if stored is None or stored.owner != self._owner:
            raise NotFound(
                f"There is no job {shown(job)}. `foldwise jobs` and GET /v1/jobs list them."
            )
        return stored

    def _cluster(self, spec: JobSpec) -> Cluster:
        """Only a job that may not fit has to wait for Ray to say what there is."""
        is_ordinary = spec.resources.cpus <= 1 and not spec.resources.gpus
        deadline = time.monotonic() + LONGEST_WAIT_FOR_RAY
        while True:
            cluster = self._engine.known_cluster
            if cluster and (cluster.slots(cluster.shape()) or not is_ordinary):
                return cluster
            if is_ordinary:
                return Cluster.guess(self._settings.cpus, self._settings.memory)
            self._engine.check_starting()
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
