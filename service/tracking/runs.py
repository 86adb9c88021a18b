"""Finding a job's runs and their artifacts, in the built-in MLflow or an external one."""

import mlflow
from mlflow.entities import Run, RunInfo, ViewType
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from ..config import Settings
from ..store.rows import TrackedRun
from .backend import Backend
from .entries import JOB_TAG
from .experiments import Experiments
from .paging import all_pages
from .permissions import Permissions


class Runs:
    def __init__(
        self, settings: Settings, backend: Backend | None, permissions: Permissions | None
    ) -> None:
        self._settings, self.backend, self._permissions = settings, backend, permissions
        uri = backend.uri if backend else settings.mlflow_uri
        assert uri
        self.client = mlflow.MlflowClient(uri, uri if backend else None)
        self.experiments = backend.experiments if backend else Experiments(uri, settings)

    def of_job(self, job: str, owner: str, tracked: TrackedRun | None) -> list[Run]:
        """The job's runs, including those that were soft-deleted in MLflow's UI."""
        experiments = {self.experiments.find(owner), tracked and tracked.experiment_id} - {None}
        if not experiments:
            return []
        query = f"tags.`{JOB_TAG}` = '{job}'"
        return list(all_pages(self.client.search_runs, list(experiments), query, ViewType.ALL))

    def experiment_for(self, owner: str) -> str:
        experiment = self.experiments.find_or_create(owner)
        self.experiments.restore(experiment)
        if self._permissions:
            self._permissions.grant("experiment", experiment, owner)
        return experiment

    def artifacts(self, run: RunInfo) -> ArtifactRepository:
        uri = run.artifact_uri
        if self.backend:
            # Not its stored URI, so that nothing outside this home is ever written or deleted.
            uri = self._settings.run_artifacts(run.experiment_id, run.run_id).as_uri()
        return get_artifact_repository(uri, tracking_uri=self.client.tracking_uri)
