"""What the report of a study says and draws. The end-to-end tests open it in a browser."""

import html
import json
import random
import re

import pytest

import foldwise
from foldwise.service.config import Settings
from foldwise.service.report.pages import report_page
from foldwise.service.store.store import Store

LOSS = {"loss": "minimize"}


@pytest.fixture
def report(home):
    def report(study):
        """Its text, and its figures by title."""
        settings = Settings(home)
        store = Store(settings)
        page = report_page(store.job(study.id), store, settings).partition("<script>")[0]
        found = re.findall(r"<h3>(.*?)</h3>.*?data-figure='(.*?)'", page, re.S)
        figures = {title: json.loads(text, parse_constant=pytest.fail) for title, text in found}
        return html.unescape(re.sub(r"<[^>]*>", "", page)), figures

    return report


def run(space, objectives, values, **fields):
    study = foldwise.Study(space, objectives, algorithm="random", **fields)
    while trial := study.ask():
        study.tell(trial, **values(**trial.config))
    return study


def test_maximised_objective_ranks_the_trials_and_the_hyperparameters(report):
    space = {"noise": {"uniform": [0, 1]}, "x": {"int": [1, 5]}}
    study = run(space, {"gain": "maximize"}, lambda x, noise: {"gain": x}, trials=40)

    text, figures = report(study)

    assert f"The best gain is 5, from trial {study.best.id}" in text
    assert figures["Best score by trial"]["data"][1]["y"][-1] == 5
    assert figures["Hyperparameter importance"]["layout"]["yaxis"]["ticktext"] == ["x", "noise"]
    assert "Learning curves" not in figures
    assert "Pareto" not in text


def test_values_that_print_alike_keep_their_own_places(report):
    study = run({"x": [1, "1", 1.00001, True, None]}, LOSS, lambda x: {"loss": 0})

    assert sorted(report(study)[1]["x"]["data"][0]["x"]) == [0, 1, 2, 3, 4]


def test_three_objectives_are_drawn_in_pairs(report):
    objectives = {"a": "minimize", "b": "maximize", "c": "minimize"}
    study = run({"x": range(4)}, objectives, lambda x: {"a": x, "b": min(x, 2), "c": 7})

    _, figures = report(study)

    assert {"a against b", "a against c", "b against c"} <= figures.keys()
    assert [each["y"] for each in figures["a against b"]["data"]] == [[3], [0, 1, 2]]


def test_failed_study_shows_each_kind_of_error(report):
    study = run({"x": range(30)}, LOSS, lambda x: {"error": f"Failed.\n{x}\n{x == 17}"})

    text, figures = report(study)

    assert "This study has no result" in text
    assert "and 28 more: Failed. False" in text
    assert "Failed.\n17\nTrue" in text
    assert figures == {}


def test_large_study_draws_a_sample_that_has_the_best_trial(report):
    space = {f"x{number}": {"uniform": [0, 1]} for number in range(40)}
    objectives = {"loss": "minimize", "size": "minimize"}
    study = run(space, objectives, lambda x39, **_: {"loss": x39, "size": -x39}, trials=1100)

    text, figures = report(study)

    assert "Here are 50 of the 1100" in text
    assert len(figures) < 30
    assert max(len(each["x"]) for f in figures.values() for each in f["data"]) == 1000
    assert study.best.config["x39"] in figures["x39"]["data"][0]["x"]


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_trials_has_a_report(report, seed):
    draw = random.Random(seed)
    space = {
        "kind": ["a", "b", None],
        "n": {"log_int": [1, 10**15], "when": {"kind": "a"}},
        "x": {"log_uniform": [1e-300, 1e300]},
    }
    objectives = {"loss": draw.choice(["minimize", "maximize"]), "size": "minimize"}
    study = foldwise.Study(space, objectives, algorithm="random", seed=seed)
    numbers = [0, 1, -1, 5e-324, 1.7e308, -1.7e308]
    for _ in range(1 + 3 * seed):
        trial = study.ask()
        is_stopped = any(trial.report(loss=draw.choice(numbers)) for _ in range(8))
        if is_stopped or trial.id == 1 or draw.random() < 0.8:
            study.tell(trial, **({} if is_stopped else {"size": draw.choice(numbers)}))

    text, figures = report(study)

    assert f"from trial {study.best.id}" in text
    assert {"loss against size", "Learning curves"} <= figures.keys()
