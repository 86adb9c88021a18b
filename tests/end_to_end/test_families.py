"""LightGBM and the linear model, from a job to its export."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
from samples import loans, only

# Loads an export where Foldwise and Ray cannot be imported, and checks that it needs no torch.
ELSEWHERE = """
import json, sys
sys.modules.update(foldwise=None, ray=None)
import mlflow.pyfunc, pandas
model, rows = mlflow.pyfunc.load_model(sys.argv[1]), pandas.read_csv(sys.argv[2])
print(json.dumps(model.predict(rows, params={"probabilities": True}).to_numpy().tolist()))
assert "torch" not in sys.modules
"""


def test_auto_mixes_the_families_in_one_refitted_ensemble(service, dataset):
    families = ["mlp", "lightgbm", "linear"]
    spec = {"preset": "auto", "space": {"model": families, "epochs": 10}, "search": {"trials": 6}}
    validation = {"folds": 3, "holdout": 0.2}
    job = service.search(
        dataset=dataset, **only("amount"), **spec, validation=validation, baselines=False
    )
    new = loans(200, seed=1)

    result, trials = service.result(job), service.trials(job)

    assert [trial["config"]["model"] for trial in trials] == families * 2
    assert {trial["state"] for trial in trials} == {"completed"}
    for each in result["ensemble"]:
        assert each["model"] == trials[each["trial"] - 1]["config"]["model"]
    assert len({each["model"] for each in result["ensemble"]}) > 1
    errors = new["amount"].to_numpy() - service.predict(job, new.to_dicts())["predictions"]
    assert np.sqrt(np.mean(errors**2)) < 500
    assert "lightgbm.learning_rate" in service.http.get(f"/v1/jobs/{job}/report").text
    listed = {each["name"]: each["default"] for each in service.call("GET", "/v1/hyperparameters")}
    assert (listed["learning_rate"], listed["lightgbm.learning_rate"]) == (0.001, 0.1)


def test_trees_are_scheduled_and_exported_without_torch(service, dataset, tmp_path):
    space = {"model": "lightgbm", "num_iterations": 80, "learning_rate": [0.1, 0.08, 0.06, 0.001]}
    spec = {"space": space, "search": {"algorithm": "grid"}, "validation": {"folds": 3}}
    job = service.search(dataset=dataset, **only("repaid"), **spec, baselines=False)
    (new := loans(50, seed=1)).write_csv(tmp_path / "new.csv")

    folder = service.export(job, tmp_path / "model")

    slowest = service.trials(job)[-1]
    assert (slowest["state"], slowest["epochs"]) == ("stopped", 10)
    required = {line.split("==")[0] for line in (folder / "requirements.txt").read_text().split()}
    assert required & {"lightgbm", "torch"} == {"lightgbm"}
    printed = subprocess.check_output(
        [sys.executable, "-c", ELSEWHERE, folder, tmp_path / "new.csv"]
    )
    served = pd.DataFrame(service.predict(job, new.to_dicts())["probabilities"])
    np.testing.assert_allclose(json.loads(printed), served, atol=1e-9)
