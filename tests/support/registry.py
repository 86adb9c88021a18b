"""Using MLflow as a user does, through its own client."""

import contextlib
import os

import mlflow
import numpy as np
import pandas as pd
from mlflow.entities import ViewType
from running import until
from samples import QUICK, loans, only

ROWS = loans(40, seed=7).select("income", "age", "region").to_dicts()
# Its second trial is far better than its first, so an extension changes the model.
EXTENSIBLE = only("repaid") | QUICK | {"search": {"algorithm": "grid", "trials": 1}}
EXTENSIBLE["space"] = QUICK["space"] | {"learning_rate": [1e-5, 0.03, 0.01]}


@contextlib.contextmanager
def mlflow_at(uri, token=""):
    os.environ["MLFLOW_TRACKING_TOKEN"] = token
    mlflow.set_tracking_uri(uri)
    try:
        yield mlflow.MlflowClient()
    finally:
        mlflow.set_tracking_uri(None)
        del os.environ["MLFLOW_TRACKING_TOKEN"]


def loaded(model_uri, rows=ROWS):
    """The probabilities that an MLflow model gives."""
    model = mlflow.pyfunc.load_model(model_uri)
    return model.predict(pd.DataFrame(rows), params={"probabilities": True}).to_numpy()


def served(service, job, version=None, rows=ROWS):
    options = {"json": {"rows": rows}, "params": {"version": version} if version else {}}
    answer = service.call("POST", f"/v1/jobs/{job}/predict", **options)
    return pd.DataFrame(answer["probabilities"]).to_numpy()


def runs_of(client, job, view=ViewType.ALL):
    experiments = [each.experiment_id for each in client.search_experiments(ViewType.ALL)]
    return client.search_runs(experiments, f"tags.`foldwise.job` = '{job}'", view)


def extend(service, job):
    service.call("POST", f"/v1/jobs/{job}/extend", json={"trials": 1})
    assert service.wait(job)["state"] == "succeeded"
    return service.tracked_result(job)


def register_extend_and_delete(service, dataset, client, name):
    """Version 1 must load by its name, unchanged, until it leaves the registry."""
    job = service.search(dataset=dataset, **EXTENSIBLE)
    first, expected = service.tracked_result(job), served(service, job)
    mlflow.register_model(first["mlflow"]["model_uri"], name)

    second = extend(service, job)

    assert (first["version"], second["version"]) == (1, 2)
    assert np.abs(served(service, job) - expected).max() > 0.1
    np.testing.assert_allclose(loaded(second["mlflow"]["model_uri"]), served(service, job), 0, 1e-5)
    np.testing.assert_allclose(loaded(f"models:/{name}/1"), expected, atol=1e-5)
    np.testing.assert_array_equal(served(service, job, version=1), expected)
    assert service.call("GET", f"/v1/jobs/{job}/result?version=1") == first

    service.call("DELETE", f"/v1/jobs/{job}")

    parent = first["mlflow"]["run_id"]
    until(lambda: client.get_run(parent).data.tags["foldwise.state"] == "deleted")
    assert [each.path for each in client.list_artifacts(parent)] == ["model"]
    assert [run.info.run_id for run in runs_of(client, job, ViewType.ACTIVE_ONLY)] == [parent]
    np.testing.assert_allclose(loaded(f"models:/{name}/1"), expected, atol=1e-5)
    return job, parent
