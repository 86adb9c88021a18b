import os
import pickle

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


def test_classifier_survives_cloning_and_pickling_and_leaves_no_trace(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    before, table = dict(os.environ), loans().to_pandas()
    x, y = table.drop(columns=list(TARGETS)), table["grade"].map({10: "c", 20: "b", 30: "a"})

    fitted = pickle.loads(pickle.dumps(clone(foldwise.Classifier(**QUICK)).fit(x, y)))

    assert (dict(os.environ), list(tmp_path.iterdir())) == (before, [])
    assert fitted.score(x, y) > 0.75
    assert fitted.result_.estimate.value < 0.7
    likeliest = fitted.classes_[fitted.predict_proba(x[x.columns[::-1]]).argmax(axis=1)]
    assert likeliest.tolist() == fitted.predict(x).tolist()


def test_regressor_works_in_a_pipeline_on_arrays():
    x = np.random.default_rng(0).normal(size=(300, 3))
    pipeline = make_pipeline(StandardScaler(), foldwise.Regressor(**QUICK))

    pipeline.fit(x, pd.Series(x @ [1, -2, 0.5], index=range(5, 305)))

    assert pipeline.score(x, x @ [1, -2, 0.5]) > 0.95
    with pytest.raises(ValueError, match="features"):
        pipeline[-1].predict(x[:, :2])


def test_estimator_refuses_a_bad_job_as_scikit_learn_does():
    with pytest.raises(ValueError, match=r"space\.unit is not a setting"):
        foldwise.Regressor(space={"unit": 3}).fit(np.eye(30).cumsum(axis=1), np.arange(30) ** 1.5)
