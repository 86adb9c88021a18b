from dataclasses import asdict

import numpy as np
import pytest

from foldwise.trainers.data.schema import Schema
from foldwise.trainers.evaluation.selection import Candidate, select
from foldwise.trainers.inference.predictor import EnsemblePredictor
from foldwise.trainers.inference.saved_model import SavedModel

TRIALS = {
    3: {"layers": 0, "epochs": 8},
    5: {"number_encoding": "robust", "dropout": 0.2, "schedule": "cosine"},
    8: {"number_encoding": "piecewise_linear", "cuts": 4, "input_gain_rate": 3.0},
}


@pytest.mark.parametrize("chosen", [[3], [5], [8], [3, 5, 8]], ids=str)
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_saved_model_predicts_what_training_scored(
    task, chosen, make_problem, make_config, train, tmp_path
):
    problem = make_problem(task, folds=3, holdout=0.2)
    results = {trial: train(problem, **TRIALS[trial]) for trial in chosen}
    candidates = {t: Candidate(each.validation, each.predictions) for t, each in results.items()}
    selection = select(problem, candidates, ensemble=True)
    SavedModel(
        Schema(task, ("y",), tuple(range(problem.targets.classes)), ()),
        selection.ensemble,
        selection.threshold,
        {trial: asdict(make_config(**TRIALS[trial])) for trial in selection.ensemble.shares},
        {trial: results[trial].artifacts for trial in selection.ensemble.shares},
    ).save(tmp_path)

    answer = EnsemblePredictor(tmp_path).predict(problem.inputs.take(selection.held_out.rows))

    predicted = answer.predictions if task == "regression" else answer.probabilities
    np.testing.assert_allclose(predicted, selection.held_out.predicted, rtol=1e-4)
