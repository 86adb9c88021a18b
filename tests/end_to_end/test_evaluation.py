import numpy as np
import polars as pl
import pytest
from samples import QUICK, loans, only


def test_planted_wrong_labels_are_the_hardest_examples(service, tmp_path):
    table = loans()
    planted = (table["income"] - 720 * table["age"]).arg_sort(nulls_last=True)[:3].to_list()
    # A row without a target is set aside, and must not shift the others' numbers.
    labels = table["repaid"].scatter(planted, "yes").scatter([0], None)
    table.with_columns(repaid=labels).write_csv(tmp_path / "planted.csv")
    job = service.search(
        dataset=service.upload(tmp_path / "planted.csv"), **only("repaid"), **QUICK
    )

    items = service.call("GET", f"/v1/jobs/{job}/hard-examples?limit=1000")["items"]

    assert sorted(item["row"] for item in items) == list(range(2, 401))
    assert {item["row"] - 1 for item in items[:3]} == set(planted)
    assert (items[0]["target"], items[0]["prediction"]) == ("yes", "no")
    assert np.mean([item["loss"] for item in items]) == pytest.approx(
        service.result(job)["best"]["test"]["mean"], rel=0.01
    )


def test_jobs_on_the_same_folds_compare_and_others_are_refused(service, dataset):
    def search(rate, seed=0):
        spec = QUICK | {"space": QUICK["space"] | {"learning_rate": rate}}
        return service.search(dataset=dataset, **only("amount"), **spec, search={"seed": seed})

    poor, good, reseeded = search(1e-5), search(0.03), search(0.03, seed=1)

    answer = service.call("GET", f"/v1/jobs/{poor}/compare/{good}")
    estimates = [service.result(job)["estimate"]["value"] for job in (poor, good)]
    assert answer["better"] == good
    assert answer["difference"]["value"] == pytest.approx(estimates[0] - estimates[1])
    assert all(fold > 0 for fold in answer["folds"])
    assert "Neither" in service.command("compare", good, good).stdout
    refused = service.http.get(f"/v1/jobs/{good}/compare/{reseeded}")
    assert (refused.status_code, "search.seed" in refused.json()["detail"]) == (422, True)


def test_holdout_estimate_is_at_chance_on_random_labels_after_the_last_fit(service, tmp_path):
    table = loans(300).with_columns(repaid=np.random.default_rng(0).choice(["yes", "no"], 300))
    table.write_csv(tmp_path / "noise.csv")
    spec = QUICK | {"validation": {"folds": 4, "holdout": 0.4}, "metric": "accuracy"}
    spec["space"] = {"units": 128, "epochs": 60, "patience": None, "learning_rate": 0.02}

    job = service.search(dataset=service.upload(tmp_path / "noise.csv"), **only("repaid"), **spec)

    estimate = service.result(job)["estimate"]
    assert estimate["low"] < 0.5 < estimate["high"]


def test_model_split_by_time_does_as_well_on_the_next_days_as_its_estimate(service, tmp_path):
    random, day = np.random.default_rng(0), np.arange(1300)
    table = pl.DataFrame({"day": day, "x": random.normal(size=1300)})
    table = table.with_columns(y=0.02 * day + table["x"].to_numpy() + random.normal(size=1300))
    table[:1200].write_csv(tmp_path / "days.csv")
    fields = {
        "validation": {"time": "day"},
        "columns": {"day": {"kind": "number"}},
        "search": {"trials": 2},
    }

    job = service.search(dataset=service.upload(tmp_path / "days.csv"), target="y", **fields)

    errors = (
        table["y"][1200:].to_numpy() - service.predict(job, table[1200:].to_dicts())["predictions"]
    )
    assert np.sqrt(np.mean(errors**2)) < 1.2 * service.result(job)["estimate"]["high"]


def test_winner_at_the_edge_of_its_range_is_pointed_out(service, dataset):
    spec = QUICK | {"space": QUICK["space"] | {"learning_rate": [1e-5, 1e-4, 1e-3]}}

    warnings = service.result(service.search(dataset=dataset, **only("amount"), **spec))["warnings"]

    (edge,) = (warning["message"] for warning in warnings if warning["code"] == "edge_of_range")
    assert "learning_rate" in edge
    assert "high" in edge
