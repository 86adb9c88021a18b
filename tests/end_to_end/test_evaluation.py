import json

import numpy as np
import polars as pl
import pytest
from samples import QUICK, loans, only, oversampled, store_sales, visits

from foldwise.service.cli.display import print_result
from foldwise.service.evaluation.estimate import EVIDENCE_FILE, HeldOutPredictions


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


def test_holdout_estimate_is_at_chance_on_random_labels_after_the_refit(service, tmp_path):
    table = loans(300).with_columns(repaid=np.random.default_rng(0).choice(["yes", "no"], 300))
    table.write_csv(tmp_path / "noise.csv")
    spec = QUICK | {"validation": {"folds": 4, "holdout": 0.4}, "metric": "accuracy"}
    spec["space"] = {"units": 128, "epochs": 60, "patience": None, "learning_rate": 0.02}

    job = service.search(dataset=service.upload(tmp_path / "noise.csv"), **only("repaid"), **spec)

    estimate = service.result(job)["estimate"]
    assert estimate["low"] < 0.5 < estimate["high"]


def rmse(service, job, rows):
    predicted = service.predict(job, json.loads(rows.write_json()))["predictions"]
    return np.sqrt(np.mean((rows["y"].to_numpy() - predicted) ** 2))


def search_on(service, table, **fields):
    dataset = service.upload(table.write_csv().encode())
    return service.search(dataset=dataset, target="y", **QUICK | fields)


def test_default_estimate_holds_on_later_dates_and_the_model_beats_each_stores_mean(service):
    table = store_sales()
    is_past = table["date"] < table["date"].quantile(0.9)
    past, future = table.filter(is_past), table.filter(~is_past)

    job = search_on(service, past, validation={})

    estimate, error = service.result(job)["estimate"], rmse(service, job, future)
    assert estimate["of"] == "later_rows"
    assert estimate["low"] < error < estimate["high"]
    means = future.join(past.group_by("store").agg(mean=pl.mean("y")), on="store")
    assert error < np.sqrt(((means["y"] - means["mean"]) ** 2).mean()) / 2
    assert "no_last_fit" not in {warning["code"] for warning in service.result(job)["warnings"]}
    report = service.http.get(f"/v1/jobs/{job}/report").text
    assert "On later dates, expect rmse" in report
    assert "validation: {split: random}" in report


def test_default_estimate_holds_on_new_patients(service, capsys):
    table = visits(patients=260, each=5)

    job = search_on(service, table[:300], validation={})

    estimate = service.result(job)["estimate"]
    assert estimate["of"] == "new_groups"
    assert estimate["low"] < rmse(service, job, table[300:]) < estimate["high"]
    print_result(service.result(job), service.job(job))
    printed = capsys.readouterr().out
    assert "Expected rmse on new patients" in printed
    assert "validation: {split: random}" in printed


def test_oversampled_noise_scores_at_chance(service):
    space = QUICK["space"] | {"units": 64}

    job = search_on(service, oversampled()[0], metric="auroc", space=space, validation={})

    estimate = service.result(job)["estimate"]
    assert estimate["low"] < 0.5 < estimate["high"]
    assert estimate["value"] < 0.7


def test_precision_is_of_the_shipped_threshold_and_a_miss_is_named(service):
    # The latest labels are reversed, so a threshold that holds on the earlier rows misses.
    x = np.random.default_rng(0).normal(size=400)
    table = pl.DataFrame(
        {"day": np.arange(400) // 2, "x": x, "y": np.append(x[:360], -x[360:]) > 0}
    )

    job = search_on(service, table, metric={"tpr_at_ppv": 0.99}, validation={"time": "day"})
    assert "tpr_at_ppv" in service.http.get(f"/v1/jobs/{job}/report").raise_for_status().text

    result = service.result(job)
    evidence = HeldOutPredictions.load(next((service.home / "jobs" / job).rglob(EVIDENCE_FILE)))
    is_called = evidence.predicted[:, 1] >= result["threshold"]["value"]
    assert result["threshold"]["ppv"] == pytest.approx(evidence.truth[is_called].mean())
    assert result["estimate"]["value"] == pytest.approx(is_called[evidence.truth == 1].mean())
    (missed,) = (w["message"] for w in result["warnings"] if w["code"] == "precision_missed")
    assert f"{result['threshold']['ppv']:.4g}" in missed


def test_winner_at_the_edge_of_its_range_is_pointed_out(service, dataset):
    spec = QUICK | {"space": QUICK["space"] | {"learning_rate": [1e-5, 1e-4, 1e-3]}}

    warnings = service.result(service.search(dataset=dataset, **only("amount"), **spec))["warnings"]

    (edge,) = (warning["message"] for warning in warnings if warning["code"] == "edge_of_range")
    assert "learning_rate" in edge
    assert "high" in edge
