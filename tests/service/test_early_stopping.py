import numpy as np
import pytest

from foldwise.service.runner.early_stopping import MAX_REMEMBERED, EarlyStopper


@pytest.mark.parametrize(
    ("kind", "share"), [("asha", 1 / 3), ("median", 1 / 2), ("hyperband", 0.56), ("none", 1)]
)
def test_share_that_passes_the_first_rung_holds_past_the_remembered_trials(kind, share):
    judge, losses = EarlyStopper(kind, seed=0), np.random.default_rng(0).random(2 * MAX_REMEMBERED)

    passed = np.array([judge.passes(trial, loss) for trial, loss in enumerate(losses)])

    assert passed.mean() == pytest.approx(share, abs=0.06)
    assert passed[losses < 0.05].all()
