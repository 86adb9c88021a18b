"""What a study costs: ask and tell beside Optuna's, and many agents through a kill."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import optuna
from common import hardware, warm_service
from running import FOLDWISE, until

import foldwise

RANGES = {"lr": (1e-5, 0.1), "decay": (1e-8, 0.01), "dropout": (0.01, 0.6)}
LISTS = {"units": [16, 32, 64, 128, 256], "batch": [8, 16, 32, 64], "act": ["relu", "tanh"]}
SPACE = {name: {"log_uniform": list(ends)} for name, ends in RANGES.items()} | LISTS
LOSS = {"loss": "minimize"}
# Each figure is the mean over this many trials, so that occasional refits of the model count.
WINDOW = 40


def loss_of(config: dict[str, Any]) -> float:
    distance = sum((config[name] / high - 0.3) ** 2 for name, (_, high) in RANGES.items())
    return distance + abs(config["units"] - 64) / 500 + (config["act"] == "tanh") / 10


def foldwise_trial(algorithm: str, trials: int, url: str | None = None) -> Callable[[], None]:
    study = foldwise.Study(SPACE, LOSS, trials=trials, algorithm=algorithm, url=url)

    def run() -> None:
        trial = study.ask()
        assert trial
        study.tell(trial, loss=loss_of(trial.config))

    return run


def optuna_trial(file: Path) -> Callable[[], None]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        storage=f"sqlite:///{file}", sampler=optuna.samplers.RandomSampler(0)
    )

    def run() -> None:
        trial = study.ask()
        config = {name: trial.suggest_float(name, *ends, log=True) for name, ends in RANGES.items()}
        config |= {name: trial.suggest_categorical(name, each) for name, each in LISTS.items()}
        study.tell(trial, loss_of(config))

    return run


def time_trials(name: str, run: Callable[[], None], marks: list[int]) -> None:
    seconds = []
    for _ in range(marks[-1] + WINDOW // 2):
        began = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - began)
    windows = {mark: seconds[mark - WINDOW // 2 : mark + WINDOW // 2] for mark in marks}
    figures = (
        f"at {mark:,}: {1000 * statistics.mean(window):.1f} ms (worst {1000 * max(window):.0f})"
        for mark, window in windows.items()
    )
    print(f"{name:22}", "; ".join(figures), flush=True)


def latency(marks: list[int]) -> None:
    trials = marks[-1] + WINDOW
    with tempfile.TemporaryDirectory() as home:
        os.environ["FOLDWISE_HOME"] = home
        time_trials("optuna random, SQLite", optuna_trial(Path(home, "optuna.db")), marks[:1])
        for algorithm in ("random", "auto"):
            time_trials(f"foldwise {algorithm}", foldwise_trial(algorithm, trials), marks)
    with warm_service() as service:
        time_trials("foldwise auto, REST", foldwise_trial("auto", trials, service.url), marks[:1])


def agents(count: int, trials: int) -> None:
    """Each trial appends its number to a file, so one that ran twice shows."""
    with warm_service() as service, tempfile.TemporaryDirectory() as folder:
        job = service.submit(objectives=LOSS, space=SPACE, search={"trials": trials})
        log, script = (
            Path(folder, "runs"),
            'echo "$FOLDWISE_TRIAL" >> "$0"; sleep 2; echo "loss=$1"',
        )
        command = [
            FOLDWISE,
            "agent",
            job,
            "--url",
            service.url,
            "--",
            "sh",
            "-c",
            script,
            log,
            "{lr}",
        ]
        running = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(count)]
        until(lambda: service.job(job)["progress"]["running"] == count, 600)
        until(lambda: service.job(job)["progress"]["completed"] > trials / 3, 600)
        service.restart()
        statuses = {agent.wait() for agent in running}
        runs, stored = sorted(map(int, log.read_text().split())), service.trials(job)
        is_right = all(trial["values"]["loss"] == trial["config"]["lr"] for trial in stored)
        print(
            f"{count} agents through a kill: job {service.job(job)['state']}, {len(stored)} trials "
            f"stored, {len(runs)} runs of {len(set(runs))} trials, values right: {is_right}, "
            f"exit statuses {statuses}"
        )
        if runs != list(range(1, trials + 1)) or not is_right:
            sys.exit("A trial was lost or doubled.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["latency", "agents"])
    parser.add_argument("--at", nargs="+", type=int, default=[100, 5000], help="trials so far")
    options = parser.parse_args()
    print(hardware())
    if options.only != "agents":
        latency(options.at)
    if options.only != "latency":
        agents(32, 400)


if __name__ == "__main__":
    main()
