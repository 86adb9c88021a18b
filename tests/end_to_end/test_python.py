import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import QUICK, TARGETS, loans, only
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import foldwise


def test_client_goes_from_a_data_frame_to_predictions(service):
    client, table = foldwise.Client(service.url), loans().to_pandas()
    table.index += 100

    job = client.submit(client.upload(table), **only("repaid"), **QUICK, trials=2)
    result = client.wait(job)

    trials = client.trials(job).set_index("id")
    assert trials["validation.mean"].idxmin() == result.best.id
    assert set(trials["config.learning_rate"]) == {0.03, 0.01}
    predicted = client.predict(job, table)
    assert list(predicted) == ["repaid", "probability_no", "probability_yes"]
    assert (predicted["repaid"] == table["repaid"]).mean() > 0.8
    # So many rows go as a file.
    many = client.predict(job, pd.concat([table] * 20))
    pd.testing.assert_frame_equal(many, pd.concat([predicted] * 20), atol=1e-6)
    with pytest.raises(foldwise.FoldwiseError, match="'scheduler'"):
        client.submit(job.spec["dataset"], "repaid", sheduler="none")


def test_client_keeps_a_frames_types_and_labels(service):
    client, random = foldwise.Client(service.url), np.random.default_rng(0)
    hours, dose = random.uniform(0, 9, (2, 300))
    columns = [
        pd.to_timedelta(hours, "h"),
        dose * 1e-15,
        pd.cut(dose, 3),
        pd.Categorical([17] * 300),
    ]
    x = pd.DataFrame(dict(enumerate(columns))).set_axis(["wait", "dose", "dose", "code"], axis=1)
    y = np.array(["250.1", "250.10", "NA"])[np.digitize(hours + dose, [7, 11])]

    job = client.submit(client.upload(x.assign(y=y)), "y", **QUICK, trials=1)
    client.wait(job, progress=False)

    few, many = client.predict(job, x), client.predict(job, pd.concat([x] * 30))
    assert (few["y"] == y).mean() > 0.85
    pd.testing.assert_frame_equal(many, pd.concat([few] * 30), atol=1e-6)
    pd.testing.assert_frame_equal(client.predict(job, x, version=1), few)
    for rows in (x, pd.concat([x] * 30)):
        with pytest.raises(foldwise.FoldwiseError, match="version"):
            client.predict(job, rows, version=2)


def test_classifier_survives_cloning_and_pickling_and_leaves_no_trace(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    before, table = dict(os.environ), loans().to_pandas()
    x, y = table.drop(columns=list(TARGETS)), table["grade"].map({10: "fraud", 20: "ok", 30: "ok"})
    x["waited"] = pd.to_timedelta(x.pop("income"), "s")
    classifier = foldwise.Classifier(**QUICK, metric={"tpr_at_ppv": 0.8})

    fitted = pickle.loads(pickle.dumps(clone(classifier).fit(x, y)))

    assert (dict(os.environ), list(tmp_path.iterdir())) == (before, [])
    assert fitted.score(x, y) > 0.75
    assert fitted.result_.estimate.value > 0.6
    # The rarer class is the positive one, as for the command, though it sorts first.
    assert (fitted.result_.threshold.label, list(fitted.classes_)) == ("fraud", ["fraud", "ok"])
    is_called = fitted.predict_proba(x[x.columns[::-1]])[:, 0] >= fitted.result_.threshold.value
    assert is_called.tolist() == (fitted.predict(x) == "fraud").tolist()


def test_regressor_works_in_a_pipeline_on_arrays():
    x = np.random.default_rng(0).normal(size=(300, 3))
    pipeline = make_pipeline(StandardScaler(), foldwise.Regressor(**QUICK))

    pipeline.fit(x, pd.Series(x @ [1, -2, 0.5], index=range(5, 305)))

    assert pipeline.score(x, x @ [1, -2, 0.5]) > 0.95
    with pytest.raises(ValueError, match="features"):
        pipeline[-1].predict(x[:, :2])


def test_estimator_refuses_a_bad_job_as_scikit_learn_does():
    with pytest.raises(ValueError, match=r"space\.unit is not a hyperparameter"):
        foldwise.Regressor(space={"unit": 3}).fit(np.eye(30).cumsum(axis=1), np.arange(30) ** 1.5)


def test_estimator_keeps_to_the_memory_limit(monkeypatch):
    monkeypatch.setenv("FOLDWISE_MEMORY", "512MiB")
    space = {"units": 2000, "layers": 2, "epochs": 1}

    with pytest.raises(ValueError, match="has 512 MiB for trials"):
        foldwise.Regressor(space=space).fit(np.eye(30).cumsum(axis=1), np.arange(30) ** 1.5)


SCRIPT = """
from __future__ import annotations
import pickle
from typing import Annotated
import numpy as np
from sklearn.base import clone
from torch import nn
import foldwise

print("ran")

class Square(nn.Module):
    def forward(self, x):
        return x**POWER

def make_net(inputs: int, outputs: int, width: Annotated[int, [4, 8]] = 4) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), Square(), nn.Linear(width, outputs))

POWER = 2
x = np.random.default_rng(0).normal(size=(300, 2))
space = {"width": [1, 4], "epochs": 40, "learning_rate": 0.03}
objectives = {"metric": "minimize", "size": "minimize"}
regressor = foldwise.Regressor(model=make_net, space=space, objectives=objectives)
regressor = clone(regressor).set_params(validation={"folds": 3}, baselines=False)
assert regressor.get_params()["model"] is make_net
with open("fitted.pickle", "wb") as file:
    pickle.dump((regressor.fit(x, (x**2).sum(axis=1)), x), file)
"""


@pytest.mark.slow
def test_estimator_takes_a_scripts_function_and_loads_in_another_process(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path)

    (tmp_path / "script.py").unlink()
    fitted, x = pickle.loads((tmp_path / "fitted.pickle").read_bytes())
    assert printed.split() == [b"ran"]
    assert fitted.score(x, (x**2).sum(axis=1)) > 0.95
    assert [trial.config["width"] for trial in fitted.result_.pareto] == [4, 1]
    assert clone(fitted).model(inputs=2, outputs=1, width=5)[0].out_features == 5
