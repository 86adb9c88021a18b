from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldwise.trainers.data.types import Targets
from foldwise.trainers.evaluation.splits import Scheme, make_splits

seeded = settings(derandomize=True, deadline=None, max_examples=40)
schemes = st.builds(
    lambda kind, holdout: Scheme(**kind, holdout=holdout),
    st.sampled_from([{"folds": 3}, {"folds": 7}, {"fixed": 0.2}, {"folds": "leave_one_out"}]),
    st.sampled_from([0, 0.2]),
)


def classes(values):
    return Targets("multiclass", np.asarray(values), int(max(values)) + 1)


@seeded
@given(schemes, st.integers(0, 1000))
def test_every_row_has_one_role_and_no_group_is_parted(scheme, seed):
    random = np.random.default_rng(seed)
    groups = np.unique(random.integers(60, size=150), return_inverse=True)[1]

    splits = make_splits(classes(random.integers(3, size=150)), groups, scheme, seed)

    for fold in splits.folds:
        parts = [fold.train, fold.validation, fold.test, splits.holdout]
        assert sorted(np.concatenate(parts)) == list(range(150))
        assert sum(len(set(groups[part])) for part in parts) == groups.max() + 1
    if scheme.fixed is None:
        tested = np.concatenate([splits.holdout, *(fold.test for fold in splits.folds)])
        assert sorted(tested) == list(range(150))


def test_each_fold_stops_on_the_next_fold_and_classes_are_spread_evenly():
    labels = np.repeat([0, 1, 2], [170, 20, 10])

    folds = make_splits(classes(labels), np.arange(200), Scheme(10), 0).folds

    for i, fold in enumerate(folds):
        assert np.array_equal(fold.validation, folds[(i + 1) % 10].test)
        assert np.bincount(labels[fold.test]).tolist() == [17, 2, 1]


def test_numeric_targets_are_stratified_too():
    values = np.random.default_rng(0).normal(size=(1000, 1))

    splits = make_splits(Targets("regression", values, 0), np.arange(1000), Scheme(10), 0)

    # Unstratified folds of 100 would have means that spread by 0.1.
    assert np.std([values[fold.test].mean() for fold in splits.folds]) < 0.02


@pytest.mark.parametrize("scheme", [Scheme(4, holdout=0.1), Scheme(fixed=0.2, holdout=0.1)])
def test_time_runs_one_way_even_with_ties(scheme):
    times = np.random.default_rng(0).integers(80, size=400).astype(float)

    groups = np.unique(times, return_inverse=True)[1]
    splits = make_splits(classes([0, 1] * 200), groups, replace(scheme, by_time=True), 0)

    for fold in splits.folds:
        train, validation, test = (times[p] for p in (fold.train, fold.validation, fold.test))
        assert train.max() < validation.min() <= validation.max() < test.min()
        assert test.max() < times[splits.holdout].min()


@seeded
@given(st.lists(st.integers(1, 200), min_size=5, max_size=30), st.integers(3, 8))
def test_by_time_no_block_is_empty_however_uneven_the_times(sizes, folds):
    times, folds = np.repeat(np.arange(len(sizes)), sizes), min(folds, len(sizes) - 2)

    splits = make_splits(classes(times % 2), times, Scheme(folds, by_time=True), 0)

    assert all(len(part) for fold in splits.folds for part in vars(fold).values())
    assert splits.folds[-1].test[-1] == len(times) - 1


def test_by_time_every_fold_model_has_over_half_of_the_history():
    splits = make_splits(classes([0, 1] * 500), np.arange(1000), Scheme(5, by_time=True), 0)

    assert [len(fold.train) for fold in splits.folds] == [550, 625, 700, 775, 850]


def test_seed_decides_the_folds():
    first, again, other = (
        make_splits(classes([0, 1] * 50), np.arange(100), Scheme(5), seed).folds[0].test.tolist()
        for seed in (1, 1, 2)
    )
    assert first == again != other
