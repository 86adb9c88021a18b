from dataclasses import replace

import numpy as np
import pytest
import torch

from foldwise.trainers.config import EncodingConfig
from foldwise.trainers.data.types import Inputs, Targets
from foldwise.trainers.encoding.encoder import fit_encoder

NORMAL = np.random.default_rng(0).normal(size=1000)
EVERYTHING = EncodingConfig("piecewise_linear", bins=8, cuts=8)


def column(values):
    return Inputs(np.float32(values)[:, None], np.empty((len(values), 0), np.int32), ())


def encode(seen, encoding, new=None, targets=None):
    """(rows, inputs) of `new`, as fitted on `seen`."""
    targets = targets or Targets("regression", NORMAL[::-1, None][: len(seen)], 0)
    rows = [np.arange(len(seen))]
    encoder = fit_encoder(column(seen), targets, rows, encoding, torch.device("cpu"))
    new = seen if new is None else new
    return encoder.encode(column(new), np.arange(len(new))[None], np.arange(1))[0].numpy()


def test_a_wild_outlier_does_not_wreck_robust():
    spoilt = np.append(NORMAL[:-1], 1e12)

    encoded = encode(spoilt, EncodingConfig("robust"))

    np.testing.assert_allclose(
        encoded[:-1], encode(NORMAL, EncodingConfig("robust"))[:-1], atol=0.02
    )
    assert encoded[-1] == pytest.approx(3)
    assert encode(spoilt, EncodingConfig())[:-1].std() < 1e-6


def test_ramps_rise_one_after_another():
    ramps = encode(NORMAL, EncodingConfig("piecewise_linear", 8), np.sort(NORMAL))[:, 1:]
    is_rising = np.diff(ramps, axis=0) > 1e-6

    assert ramps.shape[1] == 8
    assert is_rising.sum(axis=0) == pytest.approx([125] * 8, abs=3)
    assert (np.diff(is_rising.argmax(axis=1)[is_rising.any(axis=1)]) >= 0).all()


def test_a_sparse_column_keeps_its_bins():
    sparse = np.where(np.arange(1000) < 900, 0, np.exp(NORMAL))

    assert encode(sparse, EncodingConfig("piecewise_linear", 8)).shape[1] >= 1 + 6


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_cuts_fall_where_the_target_changes(task):
    x = np.arange(1000) % 100
    inside = (x >= 37) & (x < 60)
    values = inside.astype(np.int64) if task == "binary" else inside[:, None] * 5.0
    targets = Targets(task, values, 2 * (task == "binary"))

    steps = encode(x, EncodingConfig(cuts=8), np.arange(100), targets)[:, 1:]

    assert np.argwhere(np.diff(steps, axis=0) > 1e-3).tolist() == [[36, 0], [59, 1]]


def test_noise_gets_hardly_any_cuts():
    columns = np.random.default_rng(1).normal(size=(30, 1000))

    assert np.mean([encode(each, EncodingConfig(cuts=8)).shape[1] - 1 for each in columns]) < 0.5


def test_a_blank_is_zeros_and_a_flag():
    seen = np.append(NORMAL[:-1], np.nan)

    *others, flag = encode(seen, EVERYTHING, [np.nan])[0]

    assert (any(others), flag) == (False, 1)


@pytest.mark.parametrize(
    "encoding",
    [EncodingConfig(), EncodingConfig("robust"), EncodingConfig("bins_one_hot", 4), EVERYTHING],
)
@pytest.mark.parametrize(
    "seen",
    [[1, 1, 1], [np.nan] * 3, [0, 1, 1], [-3e38, 0, 3e38], [0, 1e-44, 2e-44], [1, 2, 3]],
    ids=str,
)
def test_odd_columns_give_finite_inputs(seen, encoding):
    assert np.isfinite(encode(seen, encoding, [*seen, 3e38, -3e38, np.nan])).all()


def test_one_hot_bins_part_the_values_evenly_and_take_in_new_extremes():
    encoding = EncodingConfig("bins_one_hot", 5)

    encoded = encode(NORMAL, encoding)

    assert (encoded.sum(axis=1) == 1).all()
    assert encoded.sum(axis=0).tolist() == [200] * 5
    assert encode(NORMAL, encoding, [-1e9, 1e9, np.nan]).tolist() == [
        [1, 0, 0, 0, 0],
        [0, 0, 0, 0, 1],
        [0, 0, 0, 0, 0],
    ]


def test_a_thermometer_has_a_bit_for_each_edge_reached():
    bin_of_row = encode(NORMAL, EncodingConfig("bins_one_hot", 5)).argmax(axis=1)

    encoded = encode(NORMAL, EncodingConfig("bins_thermometer", 5))

    assert (encoded == (bin_of_row[:, None] > np.arange(4))).all()


def test_few_values_get_a_bin_each():
    encoded = encode([0] * 97 + [1, 2, 2], EncodingConfig("bins_one_hot", 16), [0, 1, 2])

    assert encoded.tolist() == np.eye(3).tolist()


def test_a_level_is_one_hot_or_a_thermometer_and_an_unseen_one_is_zeros():
    def categories(codes):
        both = np.array([codes, codes], np.int32).T
        return Inputs(np.empty((len(codes), 0), np.float32), both, (False, True))

    targets, rows = Targets("binary", np.array([0, 1, 0]), 2), [np.arange(3)]
    encoder = fit_encoder(
        categories([0, 1, 2]), targets, rows, EncodingConfig(), torch.device("cpu")
    )

    encoded = encoder.encode(categories([1, -1]), np.arange(2)[None], np.arange(1))

    assert encoded[0].tolist() == [[0, 1, 0, 1, 1, 0], [0] * 6]


def test_an_embedding_gives_each_level_one_short_vector(make_problem, train):
    result = train(make_problem(rows=400), category_encoding="embedding", embedding_size=3)

    links = np.count_nonzero(result.artifacts["parameters/embedding"][0], axis=1)

    # Four numbers and a blank's flag, twelve levels, and a thermometer of four.
    assert links.tolist() == [1] * 5 + [3] * 12 + [1] * 4
    assert result.artifacts["parameters/weight0"].shape[1] == 5 + 3 + 4


@pytest.mark.parametrize("encoding", ["standard", "none", "bins"])
def test_several_targets_are_predicted_in_their_own_units(encoding, make_problem, train):
    problem = make_problem("regression", rows=600)
    first, second = problem.inputs.numbers[:, :2].astype(np.float64).T
    truth = np.c_[40 + 5 * first, -second]
    problem = replace(problem, targets=Targets("regression", truth, 0))

    result = train(
        problem, target_encoding=encoding, layers=1, units=32, epochs=60, learning_rate=0.05
    )

    errors = result.predictions.test[0] - truth[problem.splits.folds[0].test]
    assert (errors.std(axis=0) < 0.4 * truth.std(axis=0)).all()
    assert result.test.folds[0] == pytest.approx(np.sqrt((errors**2).mean(axis=0)).mean())


def test_a_raw_target_in_the_thousands_has_not_diverged(make_problem, train):
    problem = make_problem("regression")
    problem.targets.values[:] *= 100

    assert np.isfinite(train(problem, target_encoding="none").test.mean)
