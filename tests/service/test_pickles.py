"""Fitted estimators that users have pickled. Those stored here were fitted on generated data."""

import io
import json
import pickle
import pickletools
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import foldwise

STORED = zipfile.Path(Path(__file__).with_name("stored") / "estimators-0.2.0.zip")
EXPECTED = json.loads((STORED / "expected.json").read_bytes())


def as_stored(name):
    return pickle.loads((STORED / f"{name}.pkl").read_bytes())


def pickled_again(name):
    return pickle.loads(pickle.dumps(as_stored(name)))


def through_joblib(name):
    joblib.dump(as_stored(name), file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("load", [as_stored, pickled_again, through_joblib])
def test_estimators_of_0_2_0_predict_the_same(load):
    classifier, regressor = load("classifier"), load("regressor")
    rows = pd.read_csv(io.BytesIO((STORED / "rows.csv").read_bytes()))

    assert (type(classifier), type(regressor)) == (foldwise.Classifier, foldwise.Regressor)
    assert classifier.predict(rows).tolist() == EXPECTED["labels"]
    np.testing.assert_allclose(classifier.predict_proba(rows), EXPECTED["probabilities"], atol=1e-6)
    images = np.array(EXPECTED["images"], np.uint8)
    np.testing.assert_allclose(regressor.predict(images), EXPECTED["numbers"], rtol=1e-6)
    assert classifier.result_.estimate.value == EXPECTED["estimate"]
    assert {each.model for each in classifier.result_.ensemble} == {"mlp"}
    assert clone(classifier).metric == {"tpr_at_ppv": 0.8}


def test_pickle_names_no_class_of_ours_but_the_public_estimator():
    regressor = as_stored("regressor")
    regressor.predict(np.array(EXPECTED["images"], np.uint8))

    steps = pickletools.genops(pickle.dumps(regressor, protocol=2))

    named = {name for step, name, _ in steps if step.name == "GLOBAL" and "foldwise" in name}
    assert named == {"foldwise Regressor"}
