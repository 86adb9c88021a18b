"""Studies in the home's own MLflow."""

import csv
import json
import os
import random
from functools import partial

import pytest

import foldwise
from foldwise.service.config import LOCAL_USER, Settings
from foldwise.service.store.store import Store
from foldwise.service.tracking.backend import Backend
from foldwise.service.tracking.keys import key_for
from foldwise.service.tracking.publisher import Publisher
from foldwise.service.tracking.runs import Runs

LOSS = {"loss": "minimize"}
AWKWARD = ["a+b", "a*b", "../up", "/", ".", "a.", "a//b", "mlflow.runName", "foldwise.job", "=1+1"]


class Mlflow:
    def __init__(self, home):
        self.settings = Settings(home)
        self.store = Store(self.settings)
        self.runs = Runs(self.settings, Backend(self.settings, self.store, is_service=True), None)
        self.publisher = Publisher(self.settings, self.store, self.runs)

    def publish(self, study):
        """The study's runs, by name."""
        self.publisher.publish(self.store.job(study.id))
        found = self.runs.of_job(study.id, LOCAL_USER, None)
        by_name = {run.info.run_name: run for run in found}
        assert len(by_name) == len(found)
        return by_name

    def curve(self, run, key):
        history = self.runs.client.get_metric_history(run.info.run_id, key)
        return sorted((metric.step, metric.value) for metric in history)

    def folder(self, run):
        return self.settings.run_artifacts(run.info.experiment_id, run.info.run_id)


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", os.environ.copy())
        yield Mlflow(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def home(mlflow, monkeypatch):
    monkeypatch.setenv("FOLDWISE_HOME", str(mlflow.settings.home))


def test_study_is_a_parent_run_with_a_child_for_each_trial(mlflow):
    error = "It broke.\n" + "line\n" * 1500
    options = {"name": "first", "tags": {"team": "risk"}, "algorithm": "grid", "scheduler": None}
    study = foldwise.Study({"x": [1, 2, 3]}, LOSS, **options)
    while trial := study.ask():
        x = trial.config["x"]
        for epoch in range(2):
            trial.report(epoch, loss=x - epoch / 2)
        study.tell(trial, **({"error": error} if x == 3 else {"seconds": 70}))

    runs = mlflow.publish(study)

    parent, best, failed = runs["first"], runs["trial 1"], runs["trial 3"]
    assert (parent.info.status, parent.data.metrics) == ("FINISHED", {"loss": 0.5, "seconds": 70})
    assert parent.data.tags["team"] == "risk"
    assert json.loads(parent.data.tags["foldwise.best_config"]) == study.best.config == {"x": 1}
    files = {file.name for file in mlflow.folder(parent).iterdir()}
    assert files == {"job.json", "trials.csv", "result.json", "report.html"}
    assert best.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert (best.data.params, best.data.metrics["seconds"]) == ({"x": "1"}, 70)
    assert mlflow.curve(best, "curve/loss") == [(0, 1), (1, 0.5)]
    assert failed.info.status == "FAILED"
    assert (mlflow.folder(failed) / "error.txt").read_text() == error


def test_any_name_is_published_and_stays_text_in_the_table(mlflow):
    names = [*AWKWARD, "é" * 100, "curve/a+b", "state", "val/loss"]
    space = dict.fromkeys([*names, "x" * 200], "=HYPERLINK(1)") | {"x": [-1, -2]}
    tags = dict.fromkeys(["mlflow.runName", "foldwise.trial", "a."], "@x")
    study = foldwise.Study(space, {"a+b": "maximize"}, tags=tags)
    values = {name: number for number, name in enumerate(names)}
    (trial := study.ask()).report(0, values)
    study.tell(trial)
    study.tell(study.ask(), error="=cmd|' /C calc'!A0")

    runs = mlflow.publish(study)

    assert len(runs["trial 1"].data.params) == len(space)
    assert sorted(runs[study.id].data.metrics.values()) == list(values.values())
    assert runs[study.id].data.metrics["val/loss"] == values["val/loss"]
    assert list(runs[study.id].data.tags.values()).count("@x") == len(tags)
    with (mlflow.folder(runs[study.id]) / "trials.csv").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert not [cell for row in (header, *rows) for cell in row if cell.startswith(("=", "@", "+"))]
    assert {row[header.index("config.x")] for row in rows} == {"-1", "-2"}


def test_random_names_become_distinct_keys_that_mlflow_takes(mlflow):
    draw = random.Random(0)
    names = {"".join(draw.choices("ab./ -_:é\n💥", k=draw.randint(1, 6))) for _ in range(300)}
    study = foldwise.Study(dict.fromkeys(names, 0), LOSS)
    study.tell(study.ask(), 1)

    assert set(mlflow.publish(study)["trial 1"].data.params) == set(map(key_for, names))
    assert len(set(map(key_for, names))) == len(names)


def test_trial_that_runs_again_after_a_cancel_has_only_its_second_curve(mlflow):
    opened = partial(foldwise.Study, {"x": [1]}, LOSS, name="again")
    study = opened()
    study.ask().report(9, loss=5)
    study.cancel()
    assert mlflow.publish(study)["trial 1"].info.status == "KILLED"

    study = opened()
    (trial := study.ask()).report(0, loss=2)
    assert mlflow.publish(study)["again"].info.status == "RUNNING"
    study.tell(trial)

    runs = mlflow.publish(study)
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    assert mlflow.curve(runs["trial 1"], "curve/loss") == [(0, 2)]


def test_trial_that_is_told_after_a_cancel_gives_the_study_its_result(mlflow):
    study = foldwise.Study({"x": [1, 2]}, LOSS)
    (trial := study.ask()).report(0, loss=5)
    study.cancel()
    assert mlflow.publish(study)[study.id].data.metrics == {}

    study.tell(trial, loss=4)

    runs = mlflow.publish(study)
    assert [run.data.metrics["loss"] for run in runs.values()] == [4, 4]
    assert mlflow.curve(runs["trial 1"], "curve/loss") == [(0, 5)]
    assert (mlflow.folder(runs[study.id]) / "result.json").exists()


def test_failed_study_loses_its_error_when_more_trials_succeed(mlflow):
    opened = partial(foldwise.Study, {"x": [1, 2]}, LOSS, name="mended")
    study = opened(trials=1)
    study.tell(study.ask(), error="No such file")
    assert "No such file" in mlflow.publish(study)["mended"].data.tags["foldwise.error"]

    study = opened(trials=2)
    study.tell(study.ask(), 1)

    parent = mlflow.publish(study)["mended"]
    assert (parent.info.status, "foldwise.error" in parent.data.tags) == ("FINISHED", False)
