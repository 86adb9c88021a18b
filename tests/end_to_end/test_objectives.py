"""A job on a dataset that trades its metric against size and latency."""

import json
import subprocess

import numpy as np
import pytest
import yaml
from registry import loaded, served
from running import FOLDWISE, environment, problem_detail
from samples import QUICK, only

import foldwise
from foldwise.trainers.data.npz import load_arrays, section

SMALL = only("repaid") | {
    "objectives": {"metric": "minimize", "size": "minimize"},
    # The last trial is the largest, and learns nothing.
    "space": {
        "units": [1, 8, 64],
        "epochs": 12,
        "layers": 1,
        "learning_rate": [0.01, 0.000001],
    },
    "search": {"algorithm": "grid"},
    "scheduler": "none",
    "validation": {"folds": 3},
    "baselines": False,
}


def saved_weights(folder):
    (file,) = folder.glob("trial-*.npz")
    return sum(array.size for array in section(load_arrays(file), "parameters").values())


@pytest.mark.parametrize(
    "validation", [{}, {"holdout": 0.2}, {"time": "income"}], ids=["nested", "holdout", "by time"]
)
def test_the_smallest_model_of_the_front_is_delivered(service, dataset, validation):
    spec = SMALL | {"validation": {"folds": 3} | validation}
    job, client = service.search(dataset=dataset, **spec), foldwise.Client(service.url)
    first, before, trials = client.result(job), served(service, job), service.trials(job)
    points = {t["id"]: (t["validation"]["mean"], t["values"]["size"]) for t in trials}
    unbeaten = [
        t for t, p in points.items() if sum(all(np.less_equal(q, p)) for q in points.values()) == 1
    ]
    smallest = first.pareto[-1]

    second = client.wait(client.deliver(job, smallest), progress=False)

    assert [trial.id for trial in first.pareto] == sorted(unbeaten, key=points.get)
    assert first.best == first.pareto[0] != smallest
    assert (second.version, second.best, second.pareto) == (2, smallest, first.pareto)
    assert [each.trial for each in second.ensemble] == [smallest.id]
    assert second.estimate.value > first.estimate.value
    assert saved_weights(service.home / "jobs" / job / "v2" / "model") == smallest.values["size"]
    assert service.trials(job) == trials
    np.testing.assert_array_equal(served(service, job, version=1), before)
    assert not np.allclose(served(service, job), before, atol=0.01)


def test_delivered_model_reaches_mlflow_and_an_extension_returns_to_the_best(service, dataset):
    objectives = dict.fromkeys(["latency", "size", "metric"], "minimize")
    search = {"algorithm": "grid", "trials": 5, "time": 600}
    spec = SMALL | {"objectives": objectives, "metric": "auroc", "search": search}
    job = service.search(dataset=dataset, **spec)
    front = service.result(job)["pareto"]

    printed = service.command("deliver", job, front[-1]["id"]).stdout

    assert service.job(job)["spec"]["objectives"]["metric"] == "maximize"
    assert front[0]["values"]["metric"] > front[-1]["values"]["metric"]
    assert all(0 < trial["values"]["latency"] < 1 for trial in front)
    assert f"Delivered trial: {front[-1]['id']} of 5" in printed
    uri = service.tracked_result(job)["mlflow"]["model_uri"]
    np.testing.assert_allclose(loaded(uri), served(service, job, version=2), atol=1e-6)
    service.call("POST", f"/v1/jobs/{job}/extend", json={"trials": 1})
    assert service.wait(job)["progress"]["completed"] == 6
    assert (service.result(job)["version"], service.result(job)["best"]) == (3, front[0])


def test_only_a_trial_of_a_front_is_delivered(service, dataset):
    def refusal(job, trial):
        answer = service.http.post(f"/v1/jobs/{job}/deliver", json={"trial": trial})
        return problem_detail(answer, 409)

    job = service.search(dataset=dataset, **SMALL)
    plain = service.search(dataset=dataset, **only("repaid"), **QUICK)

    assert "Trial 6 is not on the Pareto front" in refusal(job, 6)
    assert "has no Pareto front" in refusal(plain, 1)
    assert service.result(job)["version"] == 1


@pytest.mark.parametrize("algorithm", ["auto", "tpe"])
def test_warm_start_from_a_job_with_other_objectives(service, dataset, algorithm):
    earlier = service.search(dataset=dataset, **SMALL)
    objectives = {"metric": "minimize", "latency": "minimize"}
    spec = SMALL | {"objectives": objectives, "search": {"algorithm": algorithm, "trials": 4}}

    job = service.search(dataset=dataset, warm_start=earlier, **spec)

    assert service.trials(job)[0]["config"] == service.result(earlier)["best"]["config"]


@pytest.mark.slow
def test_a_job_of_foldwise_run_is_delivered_with_no_service(tmp_path, loans_file):
    def command(*arguments):
        variables = environment(tmp_path / "home", FOLDWISE_CPUS="1")
        return subprocess.check_output([FOLDWISE, *map(str, arguments)], env=variables)

    (tmp_path / "job.yaml").write_text(yaml.safe_dump(SMALL | {"name": "small"}))
    first = json.loads(command("run", loans_file, "--spec", tmp_path / "job.yaml", "--json"))

    second = json.loads(command("deliver", "small", first["pareto"][-1]["id"], "--json"))

    assert (second["version"], second["best"]) == (2, first["pareto"][-1])
    assert second["mlflow"]["model_uri"].endswith("model-v2")
    assert command("predict", "small", loans_file) != command(
        "predict", "small", loans_file, "--version", 1
    )
