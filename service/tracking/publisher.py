"""A parent run for each job and a child run for each trial.

Everything here can be repeated after a failure without duplicates: runs are found again by their
tags, and metrics carry fixed timestamps.
"""

import contextlib

from mlflow.entities import RunInfo

from ..config import Settings
from ..errors import Conflict
from ..jobs.versions import result_of
from ..resources.scratch import scratch_folder
from ..schemas.responses import ENDED, Result
from ..schemas.studies import StudyResult
from ..serving.export.package import export_model
from ..store.rows import StoredJob, StoredTrial, TrackedRun
from ..store.store import Store
from ..studies.service import study_result
from . import entries
from .artifacts import write_artifacts
from .entries import ERROR_TAG, JOB_TAG, TRIAL_TAG
from .removal import remove_run
from .runs import Runs

TRIALS_PER_BATCH = 50
STATUS = {
    "succeeded": "FINISHED",
    "completed": "FINISHED",
    "stopped": "KILLED",
    "cancelled": "KILLED",
    "failed": "FAILED",
}

RunsByTrial = dict[int | None, RunInfo]  # the parent's key is None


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
        # Where an earlier release has duplicated a run, the one that we last wrote to wins. Of a
        # trial that ran twice, the later does.
        last_written = job.mlflow and job.mlflow.run_id
        found.sort(key=lambda run: (run.info.run_id == last_written, run.info.start_time))
        runs = {int(t) if (t := run.data.tags.get(TRIAL_TAG)) else None: run.info for run in found}
        if None not in runs:
            dataset = job.dataset and self._store.dataset(job.dataset)
            runs[None] = self._client.create_run(
                self._runs.experiment_for(job.owner),
                entries.milliseconds(job.created_at.timestamp()),
                {JOB_TAG: job.id},
                job.name or (f"{dataset.name} {job.id}" if dataset else job.id),
            ).info
        parent = runs[None]
        self._runs.experiments.restore(parent.experiment_id)
        for key, run in runs.items():
            if run.lifecycle_stage == "deleted":
                self._client.restore_run(run.run_id)
                runs[key] = self._client.get_run(run.run_id).info
        if not job.mlflow or job.mlflow.run_id != parent.run_id:
            if job.mlflow:
                self._store.mark_trials_unpublished(job.id)  # the earlier runs are gone for good
            job.mlflow = TrackedRun(run_id=parent.run_id, experiment_id=parent.experiment_id)
            self._store.update_job(job.id, mlflow=job.mlflow)
        return runs

    def _publish_trial(self, job: StoredJob, trial: StoredTrial, runs: RunsByTrial) -> None:
        parent, started = runs[None], entries.milliseconds(trial.started_at)
        if trial.id in runs and runs[trial.id].start_time != started:
            # It was interrupted and has run again. MLflow cannot take back the earlier curve.
            remove_run(runs.pop(trial.id), self._runs, self._settings)
        if trial.id not in runs:
            tags = {JOB_TAG: job.id, TRIAL_TAG: str(trial.id), "mlflow.parentRunId": parent.run_id}
            name = f"trial {trial.id}"
            runs[trial.id] = self._client.create_run(parent.experiment_id, started, tags, name).info
        run = runs[trial.id]
        self._client.log_batch(run.run_id, *entries.for_trial(job, trial), synchronous=True)
        if trial.error and len(trial.error) > entries.MAX_VALUE_LENGTH:
            with scratch_folder(self._settings) as scratch:
                (scratch / "error.txt").write_bytes(trial.error.encode())
                self._runs.artifacts(run).log_artifact(str(scratch / "error.txt"))
        ended = entries.milliseconds(trial.started_at + trial.seconds)
        self._client.set_terminated(run.run_id, STATUS[trial.state], ended)

    def _publish_job(self, job: StoredJob, run: RunInfo) -> None:
        run_id, result = run.run_id, self._result(job)
        self._client.log_batch(run_id, *entries.for_job(job, result), synchronous=True)
        if not job.error and ERROR_TAG in self._client.get_run(run_id).data.tags:
            self._client.delete_tag(run_id, ERROR_TAG)  # it had failed, and was extended
        for version in range(1, job.version + 1):
            self._publish_model(job, version, run)
        if job.ended_at is None:
            self._client.update_run(run_id, "RUNNING")
            return
        with scratch_folder(self._settings) as scratch:
            (scratch / "run").mkdir()
            write_artifacts(scratch / "run", job, result, self._store, self._settings)
            self._runs.artifacts(run).log_artifacts(str(scratch / "run"))
        ended = entries.milliseconds(job.ended_at.timestamp())
        self._client.set_terminated(run_id, STATUS[job.state], ended)

    def _result(self, job: StoredJob) -> Result | StudyResult | None:
        if job.result:
            return Result(**job.result)
        if job.ended_at and not job.dataset:
            with contextlib.suppress(Conflict):  # no trial has a result
                return study_result(job, self._store.trials_without_curves(job.id))
        return None

    def _publish_model(self, job: StoredJob, version: int, run: RunInfo) -> None:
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
