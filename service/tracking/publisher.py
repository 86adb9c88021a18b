"""A parent run for each job and a child run for each trial.

Everything here can be repeated after a failure without duplicates: runs are found again by their
tags, and metrics carry fixed timestamps.
"""

from mlflow.entities import Run

from ..config import Settings
from ..jobs.versions import result_of
from ..resources.scratch import scratch_folder
from ..schemas.responses import ENDED
from ..serving.export.package import export_model
from ..store.rows import StoredJob, StoredTrial, TrackedRun
from ..store.store import Store
from . import entries
from .artifacts import write_artifacts
from .entries import JOB_TAG, TRIAL_TAG
from .runs import Runs

TRIALS_PER_BATCH = 50
STATUS = {
    "succeeded": "FINISHED",
    "completed": "FINISHED",
    "stopped": "KILLED",
    "cancelled": "KILLED",
    "failed": "FAILED",
}

RunsByTrial = dict[int | None, Run]  # the parent's key is None


class Publisher:
    def __init__(self, settings: Settings, store: Store, runs: Runs) -> None:
        self._settings, self._store, self._runs, self._client = settings, store, runs, runs.client
        self._cached_runs: dict[str, RunsByTrial] = {}  # of the jobs that are running

    def publish(self, job: StoredJob) -> None:
        # Cached again only after a success: a failure may have left MLflow in any state.
        runs = self._cached_runs.pop(job.id, None) or self._open_runs(job)
        parent = runs[None]
        while batch := self._store.trials_to_publish(job.id, TRIALS_PER_BATCH):
            for trial in batch:
                self._publish_trial(job, trial, runs)
            self._store.mark_trials_published(job.id, batch)
            if job.state not in ENDED:
                break
        if job.published_revision < job.revision:
            self._publish_job(job, parent)
            self._store.update_job(job.id, published_revision=job.revision)
        if job.state not in ENDED:
            self._cached_runs[job.id] = runs

    def _open_runs(self, job: StoredJob) -> RunsByTrial:
        """The job's runs, ready to be written to, whatever was done to them in MLflow's UI."""
        found = self._runs.of_job(job.id, job.owner, job.mlflow)
        # Where an earlier release has duplicated a run, the one that we last wrote to wins.
        found.sort(key=lambda run: bool(job.mlflow and job.mlflow.run_id == run.info.run_id))
        runs = {int(tag) if (tag := run.data.tags.get(TRIAL_TAG)) else None: run for run in found}
        if None not in runs:
            dataset = job.dataset and self._store.dataset(job.dataset)
            runs[None] = self._client.create_run(
                self._runs.experiment_for(job.owner),
                entries.milliseconds(job.created_at.timestamp()),
                {JOB_TAG: job.id},
                f"{dataset and dataset.name} {job.id}",
            )
        parent = runs[None].info
        self._runs.experiments.restore(parent.experiment_id)
        for run in runs.values():
            if run.info.lifecycle_stage == "deleted":
                self._client.restore_run(run.info.run_id)
        if not job.mlflow or job.mlflow.run_id != parent.run_id:
            if job.mlflow:
                self._store.mark_trials_unpublished(job.id)  # the earlier runs are gone for good
            job.mlflow = TrackedRun(run_id=parent.run_id, experiment_id=parent.experiment_id)
            self._store.update_job(job.id, mlflow=job.mlflow)
        return runs

    def _publish_trial(self, job: StoredJob, trial: StoredTrial, runs: RunsByTrial) -> None:
        parent = runs[None].info
        tags = {JOB_TAG: job.id, TRIAL_TAG: str(trial.id), "mlflow.parentRunId": parent.run_id}
        run = runs.pop(trial.id, None) or self._client.create_run(
            parent.experiment_id, entries.milliseconds(trial.started_at), tags, f"trial {trial.id}"
        )
        self._client.log_batch(run.info.run_id, *entries.for_trial(job, trial), synchronous=True)
        ended = entries.milliseconds(trial.started_at + trial.seconds)
        self._client.set_terminated(run.info.run_id, STATUS[trial.state], ended)

    def _publish_job(self, job: StoredJob, run: Run) -> None:
        run_id = run.info.run_id
        self._client.log_batch(run_id, *entries.for_job(job), synchronous=True)
        for version in range(1, job.version + 1):
            self._publish_model(job, version, run)
        if job.ended_at is None:
            self._client.update_run(run_id, "RUNNING")
            return
        with scratch_folder(self._settings) as scratch:
            (scratch / "run").mkdir()
            write_artifacts(scratch / "run", job, self._store, self._settings)
            self._runs.artifacts(run).log_artifacts(str(scratch / "run"))
        ended = entries.milliseconds(job.ended_at.timestamp())
        self._client.set_terminated(run_id, STATUS[job.state], ended)

    def _publish_model(self, job: StoredJob, version: int, run: Run) -> None:
        """Each version has a path of its own and is written once, since it may be registered."""
        assert job.mlflow
        if version in job.mlflow.models:
            return
        path = "model" if version == 1 and not job.mlflow.models else f"model-v{version}"
        artifacts = self._runs.artifacts(run)
        with scratch_folder(self._settings) as scratch:
            export_model(self._settings.model_folder(job.id, version), scratch / "model")
            result = result_of(self._settings, job, version).model_dump_json(indent=2)
            (scratch / "model" / "result.json").write_text(result, encoding="utf-8")
            # This file makes the folder loadable as a model, so it is written last.
            mlmodel = (scratch / "model" / "MLmodel").rename(scratch / "MLmodel")
            artifacts.log_artifacts(str(scratch / "model"), path)
            artifacts.log_artifact(str(mlmodel), path)
        job.mlflow.models[version] = path
        self._store.update_job(job.id, mlflow=job.mlflow)
