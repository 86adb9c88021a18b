"""Removing a deleted job from MLflow, all but the models that the registry points to."""

import contextlib
import shutil
from pathlib import PurePosixPath

from mlflow.entities import Run, RunInfo
from mlflow.exceptions import MlflowException

from ..config import LOCAL_USER, Settings
from ..store.rows import DeletedJob
from .entries import TRIAL_TAG
from .paging import all_pages
from .runs import Runs

# From a server that has no model registry.
NO_REGISTRY = ("ENDPOINT_NOT_FOUND", "FEATURE_DISABLED", "NOT_IMPLEMENTED")


def remove_runs(job: DeletedJob, runs: Runs, settings: Settings) -> bool:
    """Returns False if a run must stay, because a registered model uses it."""
    found = runs.of_job(job.job, job.owner or LOCAL_USER, job.mlflow)
    is_gone = True
    # Trials first, so that they disappear even if the artifact store fails.
    for run in sorted(found, key=lambda run: TRIAL_TAG not in run.data.tags):
        is_parent = TRIAL_TAG not in run.data.tags
        if is_parent and (registered := _registered_paths(run, runs)):
            _keep_only(registered, run, runs)
            is_gone = False
            continue
        remove_run(run.info, runs, settings)
        # Of the trials, only one that failed can have an artifact: its error.
        if not runs.backend and (is_parent or run.info.status == "FAILED"):
            runs.artifacts(run.info).delete_artifacts()
    return is_gone


def remove_run(run: RunInfo, runs: Runs, settings: Settings) -> None:
    """An external MLflow only marks it as deleted."""
    if run.lifecycle_stage == "active":
        runs.client.delete_run(run.run_id)
    if runs.backend:
        folder = settings.run_artifacts(run.experiment_id, run.run_id).parent
        shutil.rmtree(folder, ignore_errors=True)
        (folder.parents[1] / run.run_id).unlink(missing_ok=True)  # its path before 0.3.0
        # Private, but the public call only marks the rows, and `mlflow gc` would also delete
        # files at the run's stored URI, which may lie outside this home.
        runs.backend.store._hard_delete_run(run.run_id)


def _registered_paths(run: Run, runs: Runs) -> set[str]:
    """The run's top folders that registered versions load from. "" stands for all."""
    run_id, paths = run.info.run_id, set()
    try:
        versions = [
            version
            for query in (f"run_id = '{run_id}'", f"source_path LIKE '%{run_id}%'")
            for version in all_pages(runs.client.search_model_versions, query)
        ]
    except MlflowException as error:
        if error.error_code not in NO_REGISTRY:
            raise
        return set()
    for version in versions:
        # A copy of a version names the original as its source, and this says where the files are.
        uri = runs.client.get_model_version_download_uri(version.name, version.version)
        if run_id in uri:
            below = uri.partition(run_id)[2].removeprefix("/artifacts")
            paths.add(next(iter(PurePosixPath(below.strip("/")).parts), ""))
    return paths


def _keep_only(paths: set[str], run: Run, runs: Runs) -> None:
    """The run stays too, since the registry finds a model through it."""
    artifacts = runs.artifacts(run.info)
    for each in artifacts.list_artifacts() if "" not in paths else ():
        if each.path not in paths:
            artifacts.delete_artifacts(each.path)
    if run.data.tags.get("foldwise.state") != "deleted":
        with contextlib.suppress(MlflowException):  # the run, or its experiment, may be deleted
            runs.client.set_tag(run.info.run_id, "foldwise.state", "deleted")
