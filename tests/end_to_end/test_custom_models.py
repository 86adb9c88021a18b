import importlib.util
import json
import subprocess

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from running import FOLDWISE, environment
from samples import loans, only

MOODY = """
from torch import nn

def moody(inputs: int, outputs: int, fails: bool = False) -> nn.Module:
    class Moody(nn.Linear):
        def forward(self, x):
            if fails and self.training:
                raise KeyError("not in the mood")
            return super().forward(x)

    return Moody(inputs, outputs)
"""


def test_the_example_plugin_is_searched_over_rest_and_exported(service, dataset, tmp_path):
    space = {"model": "residual", "width": [8, 16], "epochs": 20, "learning_rate": 0.01}
    job = service.search(dataset=dataset, **only("repaid"), space=space, validation={"folds": 3})
    new = loans(200, seed=1)

    answer = service.predict(job, new.to_dicts())

    assert sorted(trial["config"]["width"] for trial in service.trials(job)) == [8, 16]
    assert (new["repaid"] == pd.Series(answer["predictions"]).to_list()).mean() > 0.8
    listed = {each["name"]: each for each in service.call("GET", "/v1/hyperparameters")}
    assert "residual" in listed["model"]["range"]
    assert listed["blocks"]["applies_when"] == "model is residual"
    assert importlib.util.find_spec("residual") is None
    model = mlflow.pyfunc.load_model(service.export(job, tmp_path))
    exported = model.predict(new.to_pandas(), {"probabilities": True})
    np.testing.assert_allclose(exported, pd.DataFrame(answer["probabilities"]), atol=1e-6)
    assert service.call("POST", "/v1/plans", json=service.job(job)["spec"])["trials"] == 2


def test_auto_searches_the_ranges_that_a_model_declares(service, dataset):
    job = service.search(
        dataset=dataset,
        **only("amount"),
        preset="auto",
        space={"model": "residual"},
        search={"time": 2},
        validation={"holdout": 0.2},
    )

    result = service.result(job)
    assert service.job(job)["spec"]["space"]["width"] == {"log_int": [16, 128]}
    assert result["estimate"]["value"] < result["baselines"]["constant"]["value"]


@pytest.mark.parametrize("name", ["model.py:make", "os:system", "residul"])
def test_code_never_arrives_over_rest(service, dataset, name):
    forged = {
        name: {"digest": "../../x", "reads_image": False, "reads_inputs": True, "settings": []}
    }
    body = {"dataset": dataset, "target": "repaid", "space": {"model": name}, "models": forged}

    response = service.http.post("/v1/jobs", json=body)

    assert response.status_code == 422
    assert "is not installed" in response.json()["detail"]


def test_a_local_file_whose_module_raises_fails_only_that_trial(service, loans_file, tmp_path):
    (tmp_path / "model.py").write_text(MOODY)
    spec = only("repaid") | {"space": {"fails": [True, False], "epochs": 3}, "baselines": False}
    (tmp_path / "job.yaml").write_text(json.dumps(spec | {"search": {"algorithm": "grid"}}))
    arguments = [loans_file, "--model", "model.py:moody", "--spec", "job.yaml", "--json"]

    printed = subprocess.check_output(
        [FOLDWISE, "run", *arguments], cwd=tmp_path, env=environment(service.home)
    )
    (tmp_path / "model.py").unlink()

    job = json.loads(printed)["job"]
    failed, completed = service.trials(job)
    assert (failed["state"], completed["state"]) == ("failed", "completed")
    assert 'model.py", line 8, in forward\n    raise KeyError("not in the mood")' in failed["error"]
    assert len(service.predict(job, loans(3).to_dicts())["predictions"]) == 3
    assert "never sent" in service.command("submit", *arguments[:3], "--target", "repaid").stderr
