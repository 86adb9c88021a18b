"""`foldwise.Study` on a home folder."""

import math
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from typer.testing import CliRunner

from foldwise import FoldwiseError, Study
from foldwise.service.cli.main import app
from foldwise.service.config import Settings
from foldwise.service.schemas.requests import JobFilter
from foldwise.service.store.store import Store

SPACE = {"x": {"uniform": [-1, 1]}, "depth": [2, 4, 8], "kind": ["a", "b"]}
LOSS = {"loss": "minimize"}


def bowl(x, depth, kind):
    return (x - 0.3) ** 2 + abs(depth - 4) / 10 + (kind == "a") / 10


def finish(study, objective=bowl):
    while trial := study.ask():
        study.tell(trial, objective(**trial.config))
    return study


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE)


def test_study_finds_the_optimum_and_keeps_its_trials():
    study = finish(Study(SPACE, LOSS, trials=25, seed=0))

    assert study.best.config == {"x": pytest.approx(0.3, abs=0.05), "depth": 4, "kind": "b"}
    frame = study.trials()
    assert list(frame["id"]) == list(range(1, 26))
    assert study.best.values == {"loss": frame["values.loss"].min()}
    assert study.job().state == "succeeded"


def test_same_seed_gives_the_same_trials_and_maximize_mirrors_minimize():
    low = finish(Study(SPACE, LOSS, trials=10, seed=3))
    high = finish(Study(SPACE, {"gain": "maximize"}, trials=10, seed=3), lambda **c: -bowl(**c))

    assert list(low.trials()["config.x"]) == list(high.trials()["config.x"])
    assert high.best.values["gain"] == -low.best.values["loss"] == high.job().progress.best


def test_small_space_is_used_up_and_values_keep_their_types():
    space = {"a": (True, 1, None), "b": np.arange(2), "c": {"choice": ["u"], "when": {"b": 1}}}
    study, seen = Study(space, LOSS), []
    while trial := study.ask():
        seen.append(repr(sorted(trial.config.items())))
        study.tell(trial, loss=np.float32(0.5))

    assert len(set(seen)) == len(seen) == 6
    assert repr([("a", True), ("b", 1), ("c", "u")]) in seen
    assert repr([("a", None), ("b", 0)]) in seen


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_trial_without_a_finite_value_fails_alone(bad):
    study = Study(SPACE, LOSS, trials=3)

    assert study.tell(study.ask(), loss=bad).state == "failed"
    assert study.tell(study.ask(), error=KeyError("lr")).error == "KeyError: 'lr'"
    study.tell(study.ask(), loss=1)

    assert (study.best.id, study.job().state) == (3, "succeeded")
    assert "2 of 3 trials failed" in study.result().warnings[0].message


def test_telling_twice_is_harmless_and_a_mistake_loses_nothing():
    study = Study(SPACE, {"error": "minimize"}, trials=1)
    trial = study.ask()

    with pytest.raises(FoldwiseError, match=r"needs 'error'.*It has 'eror'"):
        study.tell(trial, eror=0.5)
    assert study.tell(trial, error=0.5) == study.tell(trial, error=0.5)
    with pytest.raises(FoldwiseError, match="already ended"):
        study.tell(trial, error=0.4)
    assert study.best.values == {"error": 0.5}


@pytest.mark.parametrize("steps", [range(16), range(100, 1700, 100)])
@pytest.mark.parametrize("scheduler", ["asha", "median", "hyperband", "none"])
def test_scheduler_stops_poor_trials_and_never_the_best(scheduler, steps):
    study = Study(SPACE, LOSS, trials=30, algorithm="random", scheduler=scheduler)
    while trial := study.ask():
        for position, step in enumerate(steps):
            if trial.report(step, loss=bowl(**trial.config) + 1 / (position + 1)):
                break
        study.tell(trial)

    frame = study.trials()
    stopped = frame[frame["state"] == "stopped"]
    assert (len(stopped) >= 8) == (scheduler != "none")
    assert (stopped["epochs"] <= steps[8]).all()
    columns = frame[["config.x", "config.depth", "config.kind"]].to_numpy()
    assert study.best.id == 1 + np.argmin([bowl(*row) for row in columns])


@pytest.mark.parametrize("seed", range(3))
def test_pareto_front_is_the_trials_that_none_beats(seed):
    draw, told = random.Random(seed), {}
    study = Study(SPACE, {"loss": "minimize", "speed": "maximize"}, trials=30, algorithm="random")
    while trial := study.ask():
        told[trial.id] = draw.randrange(8), draw.randrange(8)
        study.tell(trial, told[trial.id])

    def is_beaten(own):
        return any(o != own and o[0] <= own[0] and o[1] >= own[1] for o in told.values())

    assert {t.id for t in study.pareto} == {n for n, own in told.items() if not is_beaten(own)}
    assert study.best.values["loss"] == min(told.values())[0]


def test_named_study_resumes_after_a_kill_and_starts_no_ray():
    killed = python(
        "import foldwise, os, sys\n"
        f"study = foldwise.Study({SPACE}, {LOSS}, trials=4, name='night run')\n"
        "study.tell(study.ask(), loss=1)\n"
        "trial = study.ask()\n"
        "print(trial.config, {'ray', 'torch', 'mlflow'} & {*sys.modules}, flush=True)\n"
        "os.kill(os.getpid(), 9)"
    )
    printed = killed.communicate()[0].decode()
    assert killed.returncode == -signal.SIGKILL

    study = Study(SPACE, LOSS, trials=4, name="night run")

    trial = study.ask()
    assert printed == f"{trial.config} set()\n"
    study.tell(trial, loss=2)
    assert list(finish(study).trials()["state"]) == ["completed"] * 4
    assert Study(SPACE, LOSS, trials=4, name="night run").ask() is None
    assert len(finish(Study(SPACE, LOSS, trials=6, name="night run")).trials()) == 6
    assert Study(name="night run").best == study.best
    with pytest.raises(FoldwiseError, match="exists with another space"):
        Study({"x": [1, 2]}, LOSS, name="night run")


def test_processes_and_threads_share_a_study_and_run_each_trial_once():
    code = (
        "import foldwise\n"
        f"study = foldwise.Study({SPACE}, {LOSS}, trials=90, name='shared', algorithm='random')\n"
        "print(flush=True)\n"
        "while trial := study.ask():\n"
        "    print(trial.id); study.tell(trial, loss=trial.config['x'])"
    )
    others = [python(code) for _ in range(2)]
    others[0].stdout.readline()
    study = Study(name="shared")

    def work(_):
        return [study.tell(trial, trial.config["x"]).id for trial in iter(study.ask, None)]

    with ThreadPoolExecutor(4) as threads:
        ran = [number for numbers in threads.map(work, range(4)) for number in numbers]
    ran += [int(word) for other in others for word in other.stdout.read().split()]

    assert [other.wait() for other in others] == [0, 0]
    assert sorted(ran) == list(range(1, 91))
    assert study.trials()["config.x"].nunique() == 90
    assert (study.job().state, study.job().progress.completed) == ("succeeded", 90)


def test_configuration_that_keeps_killing_its_holder_fails():
    for _ in range(4):
        with Study(SPACE, LOSS, trials=2, name="fatal") as study:
            assert study.ask().id == 1

    frame = finish(Study(name="fatal")).trials()

    assert list(frame["state"]) == ["failed", "completed"]
    assert "handed out 4 times" in frame["error"][0]


def test_time_limit_ends_the_study():
    study = finish(Study(SPACE, LOSS, time=0.2, algorithm="random"))

    assert study.job().state == "succeeded"
    assert study.job().progress.seconds >= 0.2


def test_warm_start_guides_the_search_and_its_scores_do_not_count():
    earlier = finish(Study(SPACE, LOSS, trials=30, name="earlier"))
    wider = SPACE | {"x": {"uniform": [-2, 2]}, "unused": [0, 1]}

    study = Study(wider, {"error": "minimize"}, trials=4, warm_start=earlier)
    finish(study, lambda unused, **config: 5 + bowl(**config))

    assert len(study.trials()) == 4
    assert 5 <= study.best.values["error"] < 5.02


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"objectives": {"loss": "min"}}, "objectives.loss=.min.: it should be 'minimize'"),
        ({"objectives": {}}, "at least 1 item"),
        ({"space": {"x": {"uniform": [1, 0]}}}, "space.x.uniform=.* is an empty range"),
        ({"trails": 3}, "trails is not a known key"),
        ({"space": {"x": ["a\0"]}}, "NUL character"),
        ({"algorithm": "grid"}, "continuous range"),
        ({"name": "a/b"}, "no slash"),
        ({"tags": {"a:b": "c"}}, "letters, digits"),
        ({"warm_start": "nobody"}, "warm_start: There is no job"),
    ],
)
def test_bad_study_is_refused_with_its_cause(fields, message):
    with pytest.raises(FoldwiseError, match=message):
        Study(**{"space": SPACE, "objectives": LOSS} | fields)


def test_rungs_follow_the_longest_trials_and_not_a_short_first_one():
    study = Study({"x": range(12)}, LOSS, algorithm="grid")
    while trial := study.ask():
        for step in range(2 if trial.id == 1 else 4000 if trial.id == 2 else 9000):
            if (step < 2 or step % 100 == 99) and trial.report(step, loss=abs(trial.id - 2)):
                break
        study.tell(trial)

    frame = study.trials()
    assert set(frame["state"][2:]) == {"stopped"}
    assert set(frame["epochs"][2:]) == {499}


def test_other_values_may_be_reported_apart_from_the_objective():
    study = Study(SPACE, LOSS, trials=1)
    trial = study.ask()

    assert not trial.report(700, batch_loss=3)
    assert not trial.report(step=0, value=2)
    with pytest.raises(TypeError, match="step comes first"):
        trial.report(0.5, 1)

    assert study.tell(trial).values == {"batch_loss": 3, "loss": 2}


@pytest.mark.parametrize("scheduler", ["asha", None])
def test_only_a_scheduler_stops_a_diverged_trial_and_not_for_its_starting_value(scheduler):
    trial = Study(SPACE, LOSS, scheduler=scheduler).ask()

    stops = [trial.report(step, loss=loss) for step, loss in enumerate([math.inf, 1, math.nan])]

    assert stops == [False, False, bool(scheduler)]


def test_trial_stopped_at_its_last_step_may_lack_the_other_objectives():
    study = Study(SPACE, LOSS | {"size": "minimize"}, trials=2)
    for loss, rest in ((1, {"size": 1}), (2, {})):
        trial = study.ask()
        stops = [trial.report(step, loss=loss) for step in range(8)]
        told = study.tell(trial, **rest)

    assert (stops[0], told.state, told.values) == (True, "stopped", {"loss": 2})


def test_trial_of_another_study_is_refused():
    first, second = Study(SPACE, LOSS), Study(SPACE, LOSS)
    second.ask()

    with pytest.raises(FoldwiseError, match="belongs to the study"):
        second.tell(first.ask(), loss=1)
    assert second.tell(np.int64(1), loss=1).state == "completed"


def test_resuming_takes_a_new_budget_resources_and_tags_and_reaches_other_holders():
    first = finish(Study(SPACE, LOSS, trials=2, name="again", tags={"run": 1}))

    spec = Study(name="again", trials=3, resources={"cpus": 2}, tags={"run": 2}).job().spec

    assert (spec["resources"]["cpus"], spec["tags"]) == (2, {"run": "2"})
    store = Store(Settings.from_environment())
    for tag, count in (("run:1", 0), ("run:2", 1)):
        assert len(store.job_page("local", None, 9, JobFilter(tag=[tag])).items) == count
    assert len(finish(first).trials()) == 3


def test_cancels_do_not_use_up_a_trials_attempts():
    for _ in range(6):
        study = Study(SPACE, LOSS, trials=1, name="patient")
        assert study.ask().id == 1
        study.cancel()


def test_deleted_study_leaves_nothing_and_frees_its_name(home):
    study = Study(SPACE, LOSS, name="gone")
    trial = study.ask()

    Study(name="gone").delete()

    with pytest.raises(FoldwiseError, match="has been deleted"):
        study.tell(trial, loss=1)
    assert not list(home.rglob(f"*{study.id}*"))
    assert Study({"other": [1]}, LOSS, name="gone").id != study.id


def test_closed_study_holds_the_trials_that_it_asks_for_afterwards():
    with Study(SPACE, LOSS) as study:
        study.ask()

    assert [study.ask().id, study.ask().id] == [1, 2]


FORKING = f"""
import foldwise, multiprocessing, os, sys
study = foldwise.Study({SPACE}, {LOSS}, trials=41, name="forks", algorithm="random")
held = study.ask()
if not os.fork():
    sys.exit()
os.wait()

def work(given):
    own = given or study
    return [own.tell(trial, loss=trial.id).id for trial in iter(own.ask, None)]

with multiprocessing.get_context("fork").Pool(3) as pool:
    print(*sum(pool.map(work, [None, None, study]), []), study.tell(held, loss=0).id)
"""


def test_study_works_in_forked_processes_which_leave_their_parents_trials_alone():
    ran = python(FORKING).communicate()[0].split()

    assert sorted(map(int, ran)) == list(range(1, 42))
    assert Study(name="forks").job().progress.completed == 41


def test_study_waits_for_its_database(postgres, monkeypatch):
    monkeypatch.setenv("FOLDWISE_DATABASE_URL", postgres.new_database())
    study = Study(SPACE, LOSS, trials=1)
    trial = study.ask()

    with ThreadPoolExecutor(1) as thread:
        postgres.stop()
        told = thread.submit(study.tell, trial, loss=1)
        has_given_up = wait([told], 0.3).done
        postgres.start()

        assert not has_given_up
        assert told.result().state == "completed"


def test_scheduler_compares_a_trial_only_with_those_that_cost_no_more():
    study = Study(SPACE, LOSS | {"speed": "maximize"}, trials=4)
    for loss, speed in ((1, 1), (2, 5), (3, 4), (3, 6)):
        trial = study.ask()
        any(trial.report(step, loss=loss, speed=speed) for step in range(8))
        study.tell(trial)

    assert list(study.trials()["state"]) == ["completed", "completed", "stopped", "completed"]


def test_study_that_was_left_is_not_polled_and_is_cancelled_and_deleted_with_no_service():
    study, store = Study(SPACE, LOSS, name="left"), Store(Settings.from_environment())
    study.tell(study.ask(), loss=1)
    store.update_job(study.id, published_revision=store.job(study.id).revision)
    assert [job.id for job in store.jobs_to_publish("serve")] == [study.id]

    store.mark_trials_published(study.id, store.trials(study.id, [1]))

    assert store.jobs_to_publish("serve") == []
    for arguments in (["cancel", "left"], ["delete", study.id]):
        assert CliRunner().invoke(app, arguments).exit_code == 0
    assert store.job(study.id) is None
