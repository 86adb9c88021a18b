"""`foldwise.tune` and `foldwise tune`, on a Ray of their own."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from running import FOLDWISE, environment, processes_of, until

import foldwise
from foldwise.service.config import Settings
from foldwise.service.store.store import Store

SCRIPT = """
import argparse, os, pathlib, time
parser = argparse.ArgumentParser()
parser.add_argument("--x", type=int)
x = parser.parse_args().x
while x > 3 and pathlib.Path("hold").exists():
    pathlib.Path(f"held-{os.getpid()}").touch()
    time.sleep(0.1)
print(f"loss={(x - 4) ** 2}")
"""


def test_function_runs_in_parallel_in_its_users_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("FOLDWISE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("FOLDWISE_CPUS", "2")
    monkeypatch.chdir(tmp_path)
    home = os.environ["HOME"]

    def train(trial):
        x = trial.config["x"]
        assert (os.environ["HOME"], os.environ["OMP_NUM_THREADS"]) == (home, "1")
        Path(f"started-{x}").touch()
        while len(list(Path().glob("started-*"))) < 2:
            time.sleep(0.01)
        if x == 2:
            print("no luck")
            raise RuntimeError("two")
        if x == 3 and not Path("killed").exists():
            Path("killed").touch()
            psutil.Process().parent().kill()
            time.sleep(60)
        for epoch in range(8):
            if trial.report(epoch, loss=x + 1 / (epoch + 1)):
                break
        return {"size": 10 - x}

    objectives = {"loss": "minimize", "size": "minimize"}
    study = foldwise.tune(train, {"x": range(8)}, objectives, algorithm="grid")

    trials = study.trials().set_index("config.x")
    assert study.best.values == {"loss": 1 / 8, "size": 10}
    assert "RuntimeError: two Its output ends:\nno luck\nTraceback" in trials["error"][2]
    assert trials["state"].eq("failed").sum() == 1
    assert (trials["state"][7], trials["values.size"][7]) == ("stopped", 3)
    assert len(study.pareto) == 7
    assert not [each for each in processes_of(tmp_path / "home") if each.pid != os.getpid()]


@pytest.mark.slow
def test_command_is_resumed_by_name_after_an_interrupt_and_after_kills(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "job.yaml").write_text(
        "objectives: {loss: minimize}\nspace: {x: {int: [1, 6]}}\nsearch: {algorithm: grid}\n"
    )
    (tmp_path / "hold").touch()
    command = [FOLDWISE, "tune", "--spec", "job.yaml", "--name", "first", "--json", "--"]
    command += [sys.executable, "train.py", "--x", "{x}"]
    home = tmp_path / "home"
    options = {
        "cwd": tmp_path,
        "env": environment(home, FOLDWISE_CPUS="2"),
        "stdout": subprocess.PIPE,
    }

    first = subprocess.Popen(command, **options)
    until(lambda: len(list(tmp_path.glob("held-*"))) == 2)
    first.send_signal(signal.SIGINT)

    assert json.loads(first.communicate(timeout=120)[0])["best"]["config"] == {"x": 3}
    assert first.returncode == 130
    assert processes_of(home) == []

    second = subprocess.Popen(command, **options)
    until(lambda: len(list(tmp_path.glob("held-*"))) == 4)
    (runner,) = [p for p in psutil.Process(second.pid).children() if "runner" in str(p.cmdline())]
    runner.kill()
    until(lambda: len(list(tmp_path.glob("held-*"))) == 6)
    second.kill()
    second.communicate()

    until(lambda: not processes_of(home), 30)

    (tmp_path / "hold").unlink()
    result = json.loads(subprocess.run(command, **options, check=True, timeout=180).stdout)

    assert (result["best"]["config"], result["best"]["values"]) == ({"x": 4}, {"loss": 0})
    assert result["mlflow"]["run_id"]
    trials = Store(Settings(home)).trial_page(result["job"], 0, 99)
    assert [(t.config["x"], t.state) for t in trials] == [(x, "completed") for x in range(1, 7)]
    report = subprocess.run([FOLDWISE, "report", "first"], **options, check=True)
    assert b"first" in report.stdout
