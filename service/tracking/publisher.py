"""A parent run for each job and a child run for each trial.

Everything here can be repeated after a failure without duplicates: runs are found again by their
tags, and metrics carry fixed timestamps.
"""

import tempfile
from pathlib import Path

import mlflow
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from ..records import ENDED, MlflowLinks
from ..settings import Settings
from ..store.rows import StoredJob, StoredTrial
from ..store.store import Store
from . import entries
from .artifacts import write_artifacts
from .backend import artifact_root, tracking_uri

EXPERIMENT = "foldwise"
JOB_TAG, TRIAL_TAG = "foldwise.job", "foldwise.trial"
TRIALS_A_BATCH = 50
STATUS = {
    "succeeded": "FINISHED",
    "completed": "FINISHED",
    "stopped": "KILLED",
    "cancelled": "KILLED",
    "failed": "FAILED",
}


class Publisher:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._client = mlflow.MlflowClient(tracking_uri(settings))
        self._experiment = self._find_experiment()
        self._runs: dict[str, dict[int | None, Run]] = {}  # by job, then by trial

    def publish_all(self, engine: str) -> bool:
        """Whether there was any job. One job's trouble is raised once the others are done."""
        errors, jobs = [], self._store.jobs_to_publish(engine)
        for job in jobs:
            try:
                self._publish(job)
            except Exception as error:
                errors.append(error)
        for job_id in self._store.discarded_jobs():
            self._discard(job_id)
        if errors:
            raise errors[0]
        return bool(jobs)

    def _find_experiment(self) -> str:
        experiment = self._client.get_experiment_by_name(EXPERIMENT)
        if experiment is None:
            location = None if self._settings.mlflow_uri else artifact_root(self._settings)
            # This kind opens on the table of runs.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            try:
                return self._client.create_experiment(EXPERIMENT, location, tags)
            except MlflowException:
                # Another engine on this home may just have made it.
                if (experiment := self._client.get_experiment_by_name(EXPERIMENT)) is None:
                    raise
        if experiment.lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def _publish(self, job: StoredJob) -> None:
        if job.id not in self._runs:
            self._runs[job.id] = self._existing_runs(job.id)
        runs = self._runs[job.id]
        if None not in runs:
            dataset = self._store.dataset(job.dataset)
            name = f"{dataset and dataset.name} {job.id}"
            runs[None] = self._create_run(name, job.created_at.timestamp(), {JOB_TAG: job.id})
        parent = runs[None].info.run_id
        while batch := self._store.trials_to_publish(job.id, TRIALS_A_BATCH):
            for trial in batch:
                self._publish_trial(job, trial, parent)
            self._store.mark_trials_published(job.id, [trial.id for trial in batch])
            if job.state not in ENDED:
                break
        if job.published_revision < job.revision:
            self._store.mark_job_published(job.id, job.revision, self._publish_job(job, runs[None]))
        if job.state in ENDED:
            del self._runs[job.id]

    def _publish_trial(self, job: StoredJob, trial: StoredTrial, parent: str) -> None:
        runs = self._runs[job.id]
        if trial.id not in runs:
            tags = {JOB_TAG: job.id, TRIAL_TAG: str(trial.id), "mlflow.parentRunId": parent}
            runs[trial.id] = self._create_run(f"trial {trial.id}", trial.started_at, tags)
        run = runs[trial.id].info.run_id
        self._client.log_batch(run, *entries.of_trial(job, trial), synchronous=True)
        ended = entries.milliseconds(trial.started_at + trial.seconds)
        self._client.set_terminated(run, STATUS[trial.state], ended)
        del runs[trial.id]

    def _publish_job(self, job: StoredJob, run: Run) -> MlflowLinks | None:
        run_id = run.info.run_id
        self._client.log_batch(run_id, *entries.of_job(job), synchronous=True)
        if job.ended_at is None:
            self._client.update_run(run_id, "RUNNING")
            return None
        with tempfile.TemporaryDirectory(dir=self._settings.folder("scratch")) as folder:
            write_artifacts(Path(folder), job, self._store, self._settings)
            self._client.log_artifacts(run_id, folder)
        ended = entries.milliseconds(job.ended_at.timestamp())
        self._client.set_terminated(run_id, STATUS[job.state], ended)
        # A file's address loads without a tracking server; `runs:/` needs the one it is on.
        root = f"runs:/{run_id}" if self._settings.mlflow_uri else run.info.artifact_uri
        page = f"/#/experiments/{self._experiment}/runs/{run_id}"
        return MlflowLinks(
            run_id=run_id, model_uri=f"{root}/model" if job.result else None, url=page
        )

    def _discard(self, job: str) -> None:
        for run in self._existing_runs(job).values():
            if TRIAL_TAG not in run.data.tags:
                get_artifact_repository(
                    run.info.artifact_uri, tracking_uri=self._client.tracking_uri
                ).delete_artifacts()
            self._client.delete_run(run.info.run_id)
            if not self._settings.mlflow_uri:
                # What `mlflow gc` does; otherwise the rows are only marked.
                self._client._tracking_client.store._hard_delete_run(run.info.run_id)
        self._runs.pop(job, None)
        self._store.forget_discarded(job)

    def _create_run(self, name: str, started: float, tags: dict[str, str]) -> Run:
        return self._client.create_run(self._experiment, entries.milliseconds(started), tags, name)

    def _existing_runs(self, job: str) -> dict[int | None, Run]:
        runs: list[Run] = []
        token = None
        while True:
            page = self._client.search_runs(
                [self._experiment],
                f"tags.`{JOB_TAG}` = '{job}'",
                ViewType.ACTIVE_ONLY,
                page_token=token,
            )
            runs += page
            if not (token := page.token):
                break
        return {int(tag) if (tag := run.data.tags.get(TRIAL_TAG)) else None: run for run in runs}
