"""Planning jobs that name LightGBM or the linear model."""

import pytest
from samples import bars, image_file, loans, only, reviews, zipped

from foldwise.service.cli.job_options import with_model
from foldwise.service.errors import Invalid

ALL = ["mlp", "lightgbm", "linear"]


def test_auto_gives_each_family_its_own_range_unless_the_user_gives_one(plan):
    def space(**entries):
        spec = {"preset": "auto", "space": {"model": ALL} | entries}
        return plan(loans(), **only("repaid"), **spec)[0].spec["space"]

    own, shared, one = space(), space(learning_rate=0.03), space(**{"lightgbm.learning_rate": 0.03})

    assert own["learning_rate"] != own["lightgbm.learning_rate"]
    assert shared["learning_rate"] == shared["lightgbm.learning_rate"] == 0.03
    assert (one["learning_rate"], one["lightgbm.learning_rate"]) == (own["learning_rate"], 0.03)


@pytest.mark.parametrize("model", ["lightgbm", "linear", "mlp, lightgbm,linear"])
@pytest.mark.parametrize("algorithm", ["auto", "grid"])
def test_a_planned_job_plans_again_to_the_same_space(plan, model, algorithm):
    spec = with_model({"target": "liked", "search": {"algorithm": algorithm, "trials": 3}}, model)
    table = reviews(200).rename({reviews(200).columns[-1]: "liked"})

    made, _ = plan(table, **spec)
    again, _ = plan(table, **spec | {"space": made.spec["space"]})

    assert again.spec["space"] == made.spec["space"]
    assert "ngrams" in made.spec["space"]
    assert ("units" in made.spec["space"]) == ("mlp" in model)


def test_what_does_not_apply_is_ignored_with_a_warning(plan):
    space = {"model": "lightgbm", "units": 8, "epochs": 3, "linear.alpha": 2, "objective": "huber"}

    made, _ = plan(loans(), **only("repaid"), space=space | {"lightgbm.ngrams": 9})

    ignored = [each.message for each in made.warnings if each.code == "ignored_setting"]
    names = {message.split()[0].removeprefix("space.") for message in ignored}
    assert names == {"units", "epochs", "alpha", "objective", "ngrams"}
    assert made.trials == 1


def test_a_larger_forest_is_planned_to_take_longer_and_a_huge_one_is_refused(plan):
    def seconds(**entries):
        space = {"model": "lightgbm", "early_stopping_round": None, "min_data_in_leaf": 1}
        return plan(loans(), **only("repaid"), space=space | entries)[0].estimated_seconds

    assert seconds(num_iterations=2000) > 5 * seconds(num_iterations=200)
    with pytest.raises(Invalid, match="lower num_leaves, num_iterations"):
        seconds(num_iterations=1_000_000, num_leaves=400)


@pytest.mark.parametrize("model", ["lightgbm", ["cnn", "linear"]])
def test_images_are_refused(plan, model):
    images, labels = bars(30)
    files = {f"{label}/{at}.png": image_file(images[at]) for at, label in enumerate(labels)}

    with pytest.raises(Invalid, match="does not read images"):
        plan(zipped(files), target="label", space={"model": model})


def test_a_lectures_preset_is_refused(plan):
    with pytest.raises(Invalid, match="preset=comp652 is for neural networks"):
        plan(loans(), **only("repaid"), preset="comp652", space={"model": "lightgbm"})
