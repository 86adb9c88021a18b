import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from foldwise.trainers.evaluation.metrics import Metric

seeded = settings(derandomize=True, deadline=None, max_examples=25)


def tied_predictions(seed, classes):
    random = np.random.default_rng(seed)
    truth = np.append(np.arange(classes), random.integers(classes, size=40))
    votes = random.integers(1, 4, size=(len(truth), classes)) + 2 * np.eye(classes)[
        truth
    ] * random.integers(2, size=(len(truth), 1))
    return truth, votes / votes.sum(axis=1, keepdims=True)


@seeded
@given(st.integers(0, 10**6), st.integers(2, 5))
def test_class_metrics_equal_scikit_learns_with_ties(seed, classes):
    truth, chances = tied_predictions(seed, classes)
    ranked = chances[:, 1] if classes == 2 else chances
    expected = {
        "log_loss": metrics.log_loss(truth, chances),
        "accuracy": metrics.accuracy_score(truth, chances.argmax(axis=1)),
        "auroc": metrics.roc_auc_score(truth, ranked, multi_class="ovr"),
    }
    assert {name: Metric(name).score(truth, chances) for name in expected} == pytest.approx(
        expected
    )


@seeded
@given(st.integers(0, 10**6), st.integers(1, 3), st.booleans())
def test_number_metrics_equal_scikit_learns(seed, targets, is_constant):
    truth, predicted = np.random.default_rng(seed).normal(size=(2, 30, targets))
    truth[:, 0] *= not is_constant
    expected = {
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "mae": metrics.mean_absolute_error(truth, predicted),
        "r2": metrics.r2_score(truth, predicted),
    }
    assert {name: Metric(name).score(truth, predicted) for name in expected} == pytest.approx(
        expected
    )


@seeded
@given(st.integers(0, 10**6), st.sampled_from([0.5, 0.75, 0.9, 1.0]))
def test_tpr_at_ppv_is_the_best_recall_on_scikit_learns_curve(seed, ppv):
    truth, chances = tied_predictions(seed, 2)
    precision, recall, _ = metrics.precision_recall_curve(truth, chances[:, 1])

    assert Metric("tpr_at_ppv", ppv).score(truth, chances) == pytest.approx(
        recall[precision >= ppv].max()
    )


def test_threshold_from_other_rows_is_applied_as_it_is():
    chances = np.array([[0.1, 0.9], [0.4, 0.6], [0.8, 0.2]])
    assert Metric("tpr_at_ppv", 0.9).score(np.array([1, 1, 0]), chances, threshold=0.7) == 0.5
