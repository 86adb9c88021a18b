"""The job files in examples/techniques, on the real service."""

import zipfile
from io import BytesIO
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import yaml

EXAMPLES = Path(__file__).parents[2] / "examples"
JOBS = {file.stem: yaml.safe_load(file.read_text()) for file in EXAMPLES.glob("techniques/*.yaml")}


@pytest.fixture(scope="module")
def churn(service):
    return service.upload(EXAMPLES / "churn.csv")


@pytest.mark.parametrize("name", sorted(JOBS))
def test_example_runs_without_a_failed_trial_or_an_ignored_setting(name, service, churn):
    short = {"validation": {"folds": 3}, "baselines": False} | JOBS[name]
    short["space"] = short.get("space", {}) | {"epochs": 2}
    if "preset" in short:
        short["search"] = {"trials": 2}

    job = service.job(service.search(dataset=churn, **short))

    assert job["progress"]["failed"] == 0
    assert "ignored_setting" not in {warning["code"] for warning in job["warnings"]}


def test_a_pruned_model_is_refitted_tracked_and_exported_without_its_units(
    service, churn, tmp_path
):
    pruned = {"pruning": "obd", "prune": "units", "prune_limit": 0.75, "prune_tolerance": 100}
    encoded = {"category_encoding": "embedding", "number_encoding": "bins_thermometer"}
    job = service.search(
        dataset=churn,
        target=["monthly_fee", "weekly_hours"],
        space={"layers": 1, "units": 16, "epochs": 8, "restarts": 1, "target_encoding": "bins"}
        | pruned
        | encoded,
        validation={"folds": 3, "holdout": 0.2},
        ensemble=True,
        baselines=False,
    )
    result, rows = service.tracked_result(job), pd.read_csv(EXAMPLES / "churn.csv").dropna()[:20]

    zipfile.ZipFile(BytesIO(service.http.get(f"/v1/jobs/{job}/model").content)).extractall(tmp_path)

    assert result["weights"]["remaining"] < result["weights"]["total"] / 2
    with np.load(next(tmp_path.rglob("trial-*.npz"))) as arrays:
        assert arrays["parameters/weight0"].shape[2] == 4
    served = service.predict(job, rows.to_dict("records"))["predictions"]
    np.testing.assert_allclose(mlflow.pyfunc.load_model(tmp_path).predict(rows), served, rtol=1e-5)
