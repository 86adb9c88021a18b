import numpy as np
import polars as pl
import pytest
from samples import bars, image_file, loans, only, oversampled, zipped

from foldwise.search_spaces.distributions import SpaceError
from foldwise.service.errors import Invalid
from foldwise.service.resources.cluster import Cluster, ResourceSpec
from foldwise.trainers.evaluation.refit import refit_rows


def codes(plan):
    return {warning.code for warning in plan.warnings}


def test_copies_of_a_row_never_straddle_a_split(plan):
    table = loans(100).with_row_index("origin")
    table = pl.concat([table] * 4).sample(fraction=1, shuffle=True, seed=0)

    made, splits = plan(table.drop("origin"), **only("repaid"))

    origin = table["origin"].to_numpy()
    assert "duplicates" in codes(made)
    for fold in splits.folds:
        assert not set(origin[fold.train]) & set(origin[np.append(fold.validation, fold.test)])


def test_rows_that_repeat_by_chance_are_not_grouped(plan):
    bits = np.random.default_rng(0).integers(2, size=(3000, 6))
    table = pl.DataFrame(bits).with_columns(y=bits.sum(axis=1) % 2)

    made, splits = plan(table, target="y")

    assert "duplicates" not in codes(made)
    assert splits.groups.max() == 2999


@pytest.mark.parametrize(("columns", "levels"), [(1, 10**6), (5, 2), (2, 7), (6, 3)])
def test_table_that_occurs_four_times_is_recognised_however_few_its_values(plan, columns, levels):
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.integers(levels, size=(200, columns)) / 2, orient="row")
    table = pl.concat([table.with_columns(y=random.integers(2, size=200))] * 4)

    made, splits = plan(table, target="y")

    assert "duplicates" in codes(made)
    assert not (np.bincount(splits.groups) % 4).any()


def test_groups_that_are_copies_of_each_other_stay_together(plan):
    visit = loans(200).with_columns(origin=np.arange(200) // 10)
    table = pl.concat([visit.with_columns(patient=pl.col("origin") + 20 * n) for n in range(4)])

    _, splits = plan(table.drop("origin"), **only("repaid"), validation={"group": "patient"})

    origin = table["origin"].to_numpy()
    assert splits.by_group
    for fold in splits.folds:
        assert not set(origin[fold.train]) & set(origin[fold.test])


def test_natural_repeats_with_their_own_targets_stay_free(plan):
    shop = np.random.default_rng(0).integers(100, size=1000)
    table = pl.DataFrame({"shop": [f"s{s}" for s in shop], "town": [f"t{s // 10}" for s in shop]})

    made, _ = plan(
        table.with_columns(y=shop + np.random.default_rng(1).normal(size=1000)), target="y"
    )

    assert "duplicates" not in codes(made)


@pytest.mark.parametrize(("positives", "values"), [(15, 10**6), (4, 10**6), (60, 10**6), (15, 2)])
def test_resampled_rows_stay_together_however_common(plan, positives, values):
    table, origin = oversampled(positives, values)

    _, splits = plan(table, target="y")

    for fold in splits.folds:
        scored = np.append(fold.validation, fold.test)
        assert not set(origin[fold.train]) & set(origin[scored])


def test_common_row_with_targets_of_its_own_recurs_and_does_not_fill_a_fold(plan):
    common = pl.concat([loans(300)[1]] * 150).with_columns(repaid=loans(150)["repaid"])

    made, _ = plan(pl.concat([loans(300), common]), **only("repaid"))

    assert set(made.split.test) == {45}


def test_copies_too_many_for_a_holdout_are_all_scored_once(plan):
    made, splits = plan(pl.concat([loans(3000), *[loans(3000)[1]] * 500]), **only("repaid"))

    assert np.bincount(splits.groups).max() == 501
    assert (made.split.holdout, sum(made.split.test)) == (0, 3500)


def test_few_combinations_of_categories_are_not_copies(plan):
    shop = np.random.default_rng(0).integers(20, size=2000)
    table = pl.DataFrame(
        {"shop": [chr(97 + s) * 3 for s in shop], "town": shop // 4, "y": shop % 2}
    )

    assert "duplicates" not in codes(plan(table, target="y")[0])


def test_test_folder_is_the_holdout_with_any_copies_and_nothing_trains_on_it(plan):
    images, labels = bars(60)
    files = {
        f"{'test' if n >= 45 else 'train'}/{label}/{n}.png": image_file(image)
        for n, (image, label) in enumerate(zip(images, labels, strict=True))
    }
    files["train/0/copy.png"] = files["test/0/45.png"]

    made, splits = plan(zipped(files), target="label")

    assert (made.spec["validation"]["holdout"], made.split.holdout) == ("test_folder", 16)
    assert any("1 image(s) outside the test folder" in each.message for each in made.warnings)
    assert not np.isin(splits.holdout, np.concatenate(refit_rows(splits))).any()
    assert plan(zipped(files), **made.spec)[0].spec == made.spec
    assert plan(zipped(files), target="label", validation={"holdout": 0})[0].split.holdout == 0


def test_holdout_is_kept_only_where_it_is_large_enough(plan):
    small, large = (plan(loans(rows), **only("repaid"))[0] for rows in (1500, 5000))

    assert (small.split.holdout, large.split.holdout) == (0, 500)
    assert large.spec["validation"] | {"holdout": 0} == small.spec["validation"]


def test_rare_class_works_and_is_named(plan):
    table = loans().with_columns(loans()["grade"].scatter([5], 99))

    made, _ = plan(table, **only("grade"), task="multiclass")

    assert "99 (1)" in next(w.message for w in made.warnings if w.code == "rare_class")


def test_few_positives_lower_the_folds_or_are_refused_by_name(plan):
    def table(positives):
        return loans().with_columns(
            repaid=pl.Series(["yes"] * positives + ["no"] * (400 - positives))
        )

    assert plan(table(6), **only("repaid"), metric="auroc")[0].spec["validation"]["folds"] == 6
    with pytest.raises(Invalid, match=r"validation.folds=10 .* 'yes', which is in 6 rows"):
        plan(table(6), **only("repaid"), metric="auroc", validation={"folds": 10})
    with pytest.raises(Invalid, match="'yes' is in only 2 rows"):
        plan(table(2), **only("repaid"))


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        ({"folds": 50}, "validation.folds=50 is too many for 40 rows. Set folds to at most 40"),
        ({"folds": 5, "group": "region"}, "too many for 4 groups"),
        ({"fixed": 0.001}, "validation.fixed=0.001 leaves"),
        ({"fixed": 0.2, "folds": 3}, "Remove one"),
        ({"group": "region", "time": "income"}, "cannot be combined"),
        ({"split": "random", "time": "income"}, "split=random cannot be combined .* Remove one"),
        ({"holdout": "test_folder"}, "needs a zip of images"),
        ({"folds": "leave_one_out", "time": "income"}, "later rows"),
    ],
)
def test_split_that_the_rows_cannot_fill_is_refused(plan, validation, message):
    with pytest.raises(Invalid, match=message):
        plan(loans(40), **only("amount"), validation=validation)


def test_hyperparameter_of_another_optimiser_is_ignored_with_a_warning(plan):
    made, _ = plan(loans(), **only("repaid"), space={"momentum": [0.5, 0.9]})

    assert (made.trials, "ignored_setting" in codes(made)) == (1, True)


def test_budget_is_a_minute_unless_the_space_is_small(plan):
    ranged, listed = ({"l2": entry} for entry in ({"uniform": [0, 1]}, [0, 1]))

    assert plan(loans(), **only("repaid"), space=ranged)[0].spec["search"]["time"] == 60
    assert plan(loans(), **only("repaid"), space=listed)[0].spec["search"]["time"] is None


def test_gpus_are_shared_and_counted_by_node():
    cluster = Cluster((ResourceSpec(8, 2, 2**36), ResourceSpec(4, 0, 2**36)))

    assert cluster.trial_resources() == ResourceSpec(1, 0.25)
    assert [
        cluster.slots(shape)
        for shape in (ResourceSpec(1, 0.25), ResourceSpec(1, 0), ResourceSpec(3, 1))
    ] == [
        8,
        12,
        2,
    ]
    with pytest.raises(Invalid, match=r"gpus=3 .* 2 GPU"):
        cluster.check(ResourceSpec(1, 3))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (
            {"optimizer": ["adam", "newton"]},
            r"at most 1,000 .*units=128.*levenberg_marquardt or lb",
        ),
        ({"optimizer": "newton", "layers": 1, "units": 99, "restarts": 99}, "1,000 Hessian"),
        ({"units": 1024, "restarts": 100}, "Lower units, layers, restarts"),
        ({"init": "normal", "init_scale": 0}, "init_scale=0 must be .* the same gradient"),
    ],
)
def test_technique_that_cannot_work_is_refused(plan, space, message):
    with pytest.raises((Invalid, SpaceError), match=message):
        plan(loans(), **only("repaid"), space=space)


@pytest.mark.parametrize("target", ["repaid", "amount"])
def test_a_resolved_space_can_be_submitted_again(plan, target):
    first, _ = plan(loans(), **only(target), space={"optimizer": "lbfgs"})

    second, _ = plan(loans(), **only(target), space=first.spec["space"])

    assert (second.spec, second.warnings) == (first.spec, first.warnings)


def test_newton_may_share_a_space_with_larger_networks(plan):
    space = {
        "optimizer": ["adam", "newton"],
        "units": {"choice": 4, "when": {"optimizer": "newton"}},
    }

    assert plan(loans(), **only("repaid"), space=space)[0].trials == 2


@pytest.mark.parametrize(
    ("target", "space", "is_warned"),
    [
        ("repaid", {"target_encoding": ["none", "bins"]}, True),
        ("amount", {"loss": ["log_loss", "squared_error"]}, True),
        ("amount", {"loss": "squared_error"}, False),
        ("repaid", {"optimizer": "lbfgs", "batch_size": [8, 16]}, True),
        ("repaid", {"optimizer": "lbfgs", "batch_size": "full"}, False),
    ],
)
def test_hyperparameter_without_effect_is_never_sampled(plan, target, space, is_warned):
    made, _ = plan(loans(), **only(target), space=space)

    assert (made.trials, "ignored_setting" in codes(made)) == (1, is_warned)


def test_lecture_presets_are_sized_to_the_inputs(plan):
    def space(preset):
        return plan(loans(), **only("repaid"), preset=preset)[0].spec["space"]

    # Two numbers and three regions.
    assert space("comp135_sizing")["units"] == [5, 10, 20, 40, 80]
    assert space("comp652")["units"] == {"log_int": [3, 48]}


@pytest.mark.parametrize(
    ("objectives", "message"),
    [
        ({"size": "minimize"}, "should include `metric"),
        ({"metric": "minimize", "accuracy": "maximize"}, "not 'accuracy'"),
        ({"metric": "minimize", "size": "maximize"}, "size is a cost"),
        ({"metric": "maximize"}, "log_loss is an error"),
    ],
)
def test_objectives_that_make_no_sense_are_refused(plan, objectives, message):
    with pytest.raises((Invalid, ValueError), match=message):
        plan(loans(), **only("repaid"), objectives=objectives)


def test_a_job_that_minimises_size_has_small_models_and_no_ensemble(plan):
    objectives = {"size": "minimize", "metric": "minimize"}

    made, usual = (
        plan(loans(), **only("repaid"), preset="auto", objectives=o)[0].spec
        for o in (objectives, None)
    )

    assert (made["ensemble"], usual["ensemble"]) == (False, True)
    assert made["search"]["algorithm"] == usual["search"]["algorithm"] == "auto"
    assert made["space"]["units"]["log_int"][0] <= 2 < usual["space"]["units"]["log_int"][0]
    assert list(made["objectives"]) == ["metric", "size"]
