"""Disturb a working service at random, and check that nothing is lost.

It kills processes with SIGKILL, crashes PostgreSQL, and fills the home's disk. Run it as root, who
may mount the small disk.
"""

import argparse
import contextlib
import random
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from common import RunningService, upload_frame

# isort: split
from faults import TARGETS, assert_mlflow_equals_the_store, finished, full_disk, kill, small_disk
from postgres import Postgres, postgres_server
from registry import loaded, served
from running import ENDED, until
from samples import loans, only

TRIALS, OPEN_JOBS, DISK_MEGABYTES = 12, 2, 1000
SPACE = {"units": 16, "layers": 1, "epochs": [30, 60, 1500], "patience": None}
SPACE |= {"learning_rate": {"log_uniform": [0.0003, 0.03]}}
FAULTS = (*TARGETS, "postgres", "disk")


class Soak:
    def __init__(self, service: RunningService, postgres: Postgres, seed: int) -> None:
        self._service, self._postgres, self._chance = service, postgres, random.Random(seed)
        self._spec = {"dataset": upload_frame(service, loans().to_pandas()), **only("repaid")}
        self._spec |= {"space": SPACE, "validation": {"folds": 3, "holdout": 0.2}}
        self.trials: dict[str, dict[int, Any]] = {}  # each job's, as first seen finished
        self.first_answers: dict[str, Any] = {}  # of the jobs that have been extended

    def keep_busy(self) -> None:
        """Each job that ends is extended once, and then makes way for a new one."""
        service = self._service
        for job in self.trials:
            self.trials[job] = finished(service.trials(job)) | self.trials[job]
            if job not in self.first_answers and service.job(job)["state"] == "succeeded":
                self.first_answers[job] = served(service, job)
                service.call("POST", f"/v1/jobs/{job}/extend", json={"trials": 2})
        while sum(service.job(job)["state"] not in ENDED for job in self.trials) < OPEN_JOBS:
            search = {"trials": TRIALS, "seed": len(self.trials)}
            self.trials[service.submit(**self._spec, search=search)] = {}

    def disturb(self) -> str:
        chance, service = self._chance, self._service
        # Most faults fall in the middle of work, and some in the recovery from the last.
        if chance.random() < 0.6:
            until(lambda: service.http.get("/health").is_success)
        time.sleep(chance.uniform(0, 3))
        fault, position = chance.choice(FAULTS), chance.random()
        if fault == "postgres":
            self._postgres.stop()
            time.sleep(5 * position)
            self._postgres.start()
        elif fault == "disk":
            with full_disk(service.home):
                time.sleep(1 + 5 * position)
        else:
            kill(service, fault, lambda found: found[int(position * len(found))])
        return fault

    def check(self) -> None:
        service = self._service
        for job, earlier in self.trials.items():
            ended = service.wait(job)
            assert ended["state"] == "succeeded", ended["error"]
            trials = finished(service.trials(job))
            assert earlier.items() <= trials.items(), "a finished trial changed"
            assert len(trials) == TRIALS + 2 * (job in self.first_answers)
            assert all(trial["validation"] for trial in trials.values()), "a trial has no score"
            assert_mlflow_equals_the_store(service, job)
            self.trials[job] = trials
        for job, answers in self.first_answers.items():
            np.testing.assert_array_equal(served(service, job, version=1), answers)
            first = service.call("GET", f"/v1/jobs/{job}/result?version=1")
            np.testing.assert_allclose(loaded(first["mlflow"]["model_uri"]), answers, atol=1e-5)
        assert not list(service.home.glob("jobs/*/checkpoints"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home = stack.enter_context(small_disk(folder, DISK_MEGABYTES))
        assert home, "A tmpfs could not be mounted."
        postgres = stack.enter_context(postgres_server())
        service = RunningService(home, FOLDWISE_DATABASE_URL=postgres.new_database())
        soak, faults = Soak(stack.enter_context(service), postgres, options.seed), Counter[str]()
        for _ in range(options.faults):
            soak.keep_busy()
            faults[soak.disturb()] += 1
        soak.check()
    trials = sum(map(len, soak.trials.values()))
    print(
        f"{dict(faults)}: all {len(soak.trials)} jobs whole, with {trials} trials; the first "
        f"models of {len(soak.first_answers)} extended jobs unchanged; MLflow equal"
    )


if __name__ == "__main__":
    main()
