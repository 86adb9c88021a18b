"""The home's own MLflow: its database and its permissions."""

import os
from dataclasses import replace

import mlflow
import sqlalchemy as sql
from alembic import command, config
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from foldwise.service.config import Settings
from foldwise.service.schemas.responses import Plan
from foldwise.service.store.rows import TrackedRun
from foldwise.service.store.store import Store
from foldwise.service.tracking.backend import Backend
from foldwise.service.tracking.permissions import Permissions


def go_back_a_revision(url):
    scripts = config.Config()
    scripts.set_main_option("script_location", "mlflow.store:db_migrations")
    with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
        scripts.attributes["connection"] = connection
        command.downgrade(scripts, "-1")


def test_shared_experiment_on_an_older_schema_is_migrated_and_split_by_user(postgres, tmp_path):
    url = postgres.new_database()
    settings = Settings(tmp_path, mlflow_database=url, users=("ann",))
    store = Store(settings)
    store.add_dataset("d", "ann", "table", {})
    plan = Plan.model_construct(spec={"dataset": "d"}, trials=1, warnings=[])
    job = store.add_job(plan, "ann", "serve", None, "")
    shared = SqlAlchemyStore(url, "mlflow-artifacts:/").create_experiment("foldwise")
    client = mlflow.MlflowClient(url, url)
    run = client.create_run(shared, tags={"foldwise.job": job}).info
    store.update_job(job, mlflow=TrackedRun(run_id=run.run_id, experiment_id=shared))
    client.create_registered_model("loans")
    client.create_model_version("loans", f"{run.artifact_uri}/model", run.run_id)
    settings.run_artifacts(shared, run.run_id).joinpath("model").mkdir(parents=True)
    go_back_a_revision(url)

    own = Backend(settings, store, is_service=True).experiments.find("ann")

    assert shared != own == client.get_run(run.run_id).info.experiment_id
    assert store.job(job).mlflow.experiment_id == own
    address = client.get_model_version_download_uri("loans", "1")
    assert address == f"mlflow-artifacts:/{own}/{run.run_id}/artifacts/model"
    assert settings.run_artifacts(own, run.run_id).joinpath("model").is_dir()


def test_runs_of_a_user_without_a_token_go_to_nobody_else(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    settings = Settings(tmp_path, users=("local",))
    backend = Backend(settings, Store(settings), is_service=True)
    client, bobs = (
        mlflow.MlflowClient(backend.uri, backend.uri),
        backend.experiments.find_or_create("bob"),
    )
    run = client.create_run(bobs).info
    client.create_registered_model("loans")
    client.create_model_version("loans", f"{run.artifact_uri}/model", run.run_id)
    by_hand = client.create_experiment("made before there were tokens")

    Permissions(settings, backend, tmp_path)
    auth = Permissions(replace(settings, users=("bob", "local")), backend, tmp_path)._store

    def users(kind, name):
        grants = auth.list_per_user_grants_for_resource([kind], [name])
        return [grant.username for grant in grants]

    assert users("experiment", bobs) == users("registered_model", "loans") == ["bob"]
    assert users("experiment", by_hand) == ["local"]
