import json

import numpy as np
import pytest
from running import until
from samples import ENDLESS, QUICK, loans, only

WIDE_RATES = {"units": 16, "layers": 1, "epochs": 30, "patience": None}
WIDE_RATES["learning_rate"] = {"log_uniform": [1e-6, 0.03]}


@pytest.mark.parametrize(
    ("algorithm", "target", "task", "metric"),
    [
        ("grid", "repaid", "binary", "log_loss"),
        ("random", "grade", "multiclass", "log_loss"),
        ("tpe", "amount", "regression", "rmse"),
    ],
)
def test_search_learns_the_table_and_predicts_raw_rows(
    service, dataset, algorithm, target, task, metric
):
    space = {"units": [8, 16, 32], "layers": [1, 2], "epochs": 20, "learning_rate": [0.03, 0.01]}
    job = service.search(
        dataset=dataset,
        **only(target),
        task=task,
        space=space,
        search={"algorithm": algorithm},
        validation={"folds": 5},
    )

    trials, result = service.trials(job), service.result(job)
    assert len({json.dumps(trial["config"]) for trial in trials}) == len(trials) == 12
    assert result["metric"] == metric
    assert result["best"] == min(trials, key=lambda trial: trial["validation"]["mean"])
    for part in ("train", "validation", "test"):
        scores = result["best"][part]
        assert len(scores["folds"]) == 5
        assert scores["mean"] == pytest.approx(np.mean(scores["folds"]))
    estimate = result["estimate"]
    assert (
        estimate["low"]
        < estimate["value"]
        < estimate["high"]
        < result["baselines"]["constant"]["low"]
    )
    assert result["baselines"].keys() == {"constant", "linear", "trees"}

    new = loans(300, seed=1)
    answer = service.predict(job, new.to_dicts())
    if task == "regression":
        assert "probabilities" not in answer
        error = np.sqrt(np.mean((answer["predictions"] - new[target].to_numpy()) ** 2))
    else:
        assert set(answer["predictions"]) == set(new[target])
        pairs = zip(answer["probabilities"], new[target], strict=True)
        error = -np.mean([np.log(chances[str(label)]) for chances, label in pairs])
    assert error == pytest.approx(estimate["value"], rel=0.35)


@pytest.mark.parametrize("scheduler", ["asha", "median", "hyperband"])
def test_scheduler_stops_poor_trials_and_still_scores_them(service, dataset, scheduler):
    search = {"algorithm": "random", "trials": 24}
    spec = QUICK | {"space": WIDE_RATES, "search": search, "scheduler": scheduler}
    trials = service.trials(service.search(dataset=dataset, **only("repaid"), **spec))

    stopped, completed = ([t for t in trials if t["state"] == s] for s in ("stopped", "completed"))
    assert len(stopped) >= 4
    assert len(stopped) + len(completed) == 24
    assert all(trial["epochs"] < 30 and trial["test"] for trial in stopped)
    rates = [
        np.median([t["config"]["learning_rate"] for t in each]) for each in (stopped, completed)
    ]
    assert rates[0] < rates[1]


def test_scores_do_not_depend_on_other_trials_or_slots(service, dataset):
    def scores(rates, cpus):
        spec = QUICK | {"space": QUICK["space"] | {"learning_rate": rates}, "scheduler": "none"}
        job = service.search(dataset=dataset, **only("amount"), **spec, resources={"cpus": cpus})
        (trial,) = (t for t in service.trials(job) if t["config"]["learning_rate"] == 0.01)
        return trial["train"], trial["validation"], trial["test"]

    assert (
        scores([0.1, 0.03, 0.01, 0.003], cpus=1)
        == scores([0.01], cpus=1)
        == scores([0.2, 0.01], cpus=2)
    )


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_diverged_trials_never_win_or_blunt_the_scheduler(service, dataset, optimizer):
    rates = [1e300, 1e30, 1e12, 1e6, 0.05, 0.04, 0.03, 1e-7, 2e-7, 3e-7]
    space = WIDE_RATES | {"learning_rate": rates, "optimizer": optimizer}
    job = service.search(
        dataset=dataset, **only("amount"), **QUICK | {"space": space}, search={"algorithm": "grid"}
    )

    trials = service.trials(job)
    assert [trial["state"] for trial in trials[:4]] == ["failed"] * 4
    assert all("diverged" in trial["error"] for trial in trials[:4])
    assert [trial["state"] for trial in trials[-3:]] == ["stopped"] * 3
    assert service.result(job)["best"]["config"]["learning_rate"] in rates[4:7]


def test_job_fails_and_says_why_when_every_trial_diverges(service, dataset):
    spec = QUICK | {"space": {"learning_rate": [1e20, 1e30]}}
    job = service.wait(service.submit(dataset=dataset, **only("amount"), **spec))

    assert job["state"] == "failed"
    assert "diverged" in job["error"]
    assert "learning_rate=1e+" in job["error"]
    assert service.http.get(f"/v1/jobs/{job['id']}/result").status_code == 409


def test_trial_cut_by_the_deadline_is_scored_and_can_win(service, dataset):
    job = service.search(dataset=dataset, **only("repaid"), **ENDLESS, search={"time": 2})

    best = service.result(job)["best"]
    assert best["state"] == "stopped"
    assert best["validation"]["mean"] < 0.69


def test_cancelled_job_keeps_its_finished_trial_as_a_model(service, dataset):
    space = ENDLESS["space"] | {"l2": 0, "epochs": [3, 1_000_000]}
    job = service.submit(dataset=dataset, **only("repaid"), **ENDLESS | {"space": space})
    until(lambda: service.job(job)["progress"]["completed"])

    service.call("POST", f"/v1/jobs/{job}/cancel")

    assert service.wait(job)["state"] == "cancelled"
    assert sorted(trial["state"] for trial in service.trials(job)) == ["completed", "stopped"]
    assert service.predict(job, loans(2).to_dicts())["predictions"][0] in ("yes", "no")


def test_extending_a_cancelled_grid_finishes_the_trials_that_were_cut(service, dataset):
    space = ENDLESS["space"] | {"epochs": 600}
    job = service.submit(dataset=dataset, **only("repaid"), **ENDLESS | {"space": space})
    until(lambda: service.trials(job))
    service.call("POST", f"/v1/jobs/{job}/cancel")
    service.wait(job)

    service.call("POST", f"/v1/jobs/{job}/extend", json={"trials": 3})

    assert service.wait(job)["state"] == "succeeded"
    assert [trial["state"] for trial in service.trials(job)] == ["completed"] * 3


def test_extended_job_adds_new_trials_and_keeps_the_old(service, dataset):
    spec = QUICK | {"space": WIDE_RATES, "search": {"algorithm": "random", "trials": 3}}
    job = service.search(dataset=dataset, **only("repaid"), **spec)
    before = service.trials(job)

    service.call("POST", f"/v1/jobs/{job}/extend", json={"trials": 4})

    assert service.wait(job)["state"] == "succeeded"
    after = service.trials(job)
    assert after[:3] == before
    assert len({trial["config"]["learning_rate"] for trial in after}) == 7
    assert service.result(job)["best"] == min(after, key=lambda t: t["validation"]["mean"])


@pytest.mark.parametrize(
    ("validation", "metric", "folds", "method"),
    [
        ({"fixed": 0.2}, "accuracy", 1, "fixed_test"),
        ({"folds": 4, "holdout": 0.25}, "auroc", 4, "holdout"),
        ({"folds": 3, "time": "income"}, "log_loss", 3, "nested"),
        ({"folds": 3, "group": "age"}, {"tpr_at_ppv": 0.9}, 3, "nested"),
        ({"folds": "leave_one_out"}, "auroc", 400, "nested"),
    ],
)
def test_every_kind_of_split_gives_a_result(service, dataset, validation, metric, folds, method):
    spec = QUICK | {"validation": validation, "metric": metric, "baselines": True}
    result = service.result(service.search(dataset=dataset, **only("repaid"), **spec))

    assert len(result["best"]["test"]["folds"]) == folds
    sign = -1 if metric == "log_loss" else 1
    assert sign * result["estimate"]["value"] > sign * result["baselines"]["constant"]["value"]
    assert {each["method"] for each in (result["estimate"], *result["baselines"].values())} == {
        method
    }
    assert (result["threshold"] is not None) == isinstance(metric, dict)


def test_only_a_target_and_a_time_are_needed(service, dataset):
    job = service.search(dataset=dataset, **only("amount"), search={"time": 4})

    spec, result = service.job(job)["spec"], service.result(job)
    assert (spec["preset"], spec["task"], spec["ensemble"]) == ("auto", "regression", True)
    assert isinstance(spec["validation"]["folds"], int)
    assert spec["precision"] != "auto"
    assert result["estimate"]["high"] < result["baselines"]["constant"]["low"]
    assert sum(share["weight"] for share in result["ensemble"]) == pytest.approx(1)
    assert service.call("POST", "/v1/plans", json=spec)["spec"] == spec


def test_several_targets_train_as_one_network(service, dataset):
    job = service.search(
        dataset=dataset, target=["amount", "income"], **QUICK | {"baselines": True}
    )

    (pair,) = service.predict(job, loans(400).to_dicts()[1:2])["predictions"]
    assert 1_000 < pair[0] < 10_000 < pair[1]
