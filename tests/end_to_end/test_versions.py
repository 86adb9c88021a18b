"""What has been delivered never changes, and what is deleted goes."""

from contextlib import closing

import mlflow
import numpy as np
import pytest
from registry import EXTENSIBLE, extend, mlflow_at, register_extend_and_delete, runs_of, served
from running import until
from samples import ENDLESS, only

from foldwise.service.config import Settings
from foldwise.service.store.store import Store
from foldwise.trainers.data.npz import load_arrays


@pytest.fixture
def client(service):
    with mlflow_at(service.call("GET", "/health")["mlflow"]) as client:
        yield client


def test_registered_model_outlives_an_extension_and_its_job(service, dataset, client):
    job, run = register_extend_and_delete(service, dataset, client, "kept")

    client.delete_registered_model("kept")

    until(lambda: not runs_of(client, job))
    assert not [*service.home.rglob(run), *service.home.rglob(job)]


def test_delete_that_was_interrupted_after_its_commit_is_finished(service, dataset):
    job = service.search(dataset=dataset, **EXTENSIBLE)

    with closing(Store(Settings(service.home))) as store:
        assert store.delete_job(job)
        until(lambda: job not in [each.job for each in store.deleted_jobs()])

    assert not list(service.home.rglob(job))


def test_last_model_answers_while_its_job_is_extended(service, dataset):
    space = ENDLESS["space"] | {"l2": 0, "epochs": [2, 1_000_000]}
    spec = ENDLESS | {"space": space, "search": {"algorithm": "grid", "trials": 1}}
    job = service.search(dataset=dataset, **only("repaid"), **spec)
    result, expected = service.tracked_result(job), served(service, job)

    service.call("POST", f"/v1/jobs/{job}/extend", json={"trials": 1})
    until(lambda: service.job(job)["progress"]["running"])

    assert service.result(job) == result
    np.testing.assert_array_equal(served(service, job), expected)
    assert service.http.get(f"/v1/jobs/{job}/model").is_success
    assert "no version 2" in service.http.get(f"/v1/jobs/{job}/model?version=2").json()["detail"]
    service.call("POST", f"/v1/jobs/{job}/cancel")
    service.wait(job)


def test_extension_uses_the_stored_folds(service, dataset):
    job = service.search(dataset=dataset, **EXTENSIBLE)
    file = service.home / "jobs" / job / "folds.npz"
    # As another splitter might have made them: four blocks of rows, in the file's order.
    blocks = np.split(np.arange(400, dtype=np.int32), 4)
    folds = load_arrays(file) | {f"test/{i}": blocks[i] for i in range(4)}
    folds |= {f"validation/{i}": blocks[(i + 1) % 4] for i in range(4)}
    np.savez(file, **folds)
    stored = file.read_bytes()

    extend(service, job)

    assert file.read_bytes() == stored
    before, after = (load_arrays(file.parent / v / "evidence.npz")["rows"] for v in ("", "v2"))
    assert before.tolist() != after.tolist() == list(range(400))


@pytest.mark.parametrize("change", ["delete the runs", "rename the experiment"])
def test_changes_in_mlflows_ui_neither_double_a_run_nor_keep_one(service, dataset, client, change):
    job = service.search(dataset=dataset, **EXTENSIBLE)
    parent = service.tracked_result(job)["mlflow"]["run_id"]
    experiment = client.get_run(parent).info.experiment_id

    def meddle(name):
        if change == "rename the experiment":
            client.rename_experiment(experiment, name)
        else:
            for run in runs_of(client, job):
                client.delete_run(run.info.run_id)

    meddle("renamed")
    assert extend(service, job)["mlflow"]["run_id"] == parent
    assert [run.info.lifecycle_stage for run in runs_of(client, job)] == ["active"] * 3
    assert mlflow.artifacts.load_dict(f"runs:/{parent}/result.json")["version"] == 2

    meddle("foldwise")
    service.call("DELETE", f"/v1/jobs/{job}")

    until(lambda: not runs_of(client, job))
    assert not list(service.home.rglob(parent))
