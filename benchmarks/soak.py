"""SIGKILL parts of a working service at random, and check that nothing is lost."""

import argparse
import random
import time
from collections import Counter

import psutil
from common import upload_frame, warm_service

# isort: split
from faults import TARGETS, assert_mlflow_equals_the_store, finished, kill
from running import ENDED, until
from samples import loans, only

TRIALS, OPEN_JOBS = 12, 2
SPACE = {"units": 16, "layers": 1, "epochs": [30, 60, 1500], "patience": None}
SPACE |= {"learning_rate": {"log_uniform": [0.0003, 0.03]}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, kills = random.Random(options.seed), Counter[str]()
    seen: dict[str, dict[int, object]] = {}
    with warm_service() as service:
        spec = {"dataset": upload_frame(service, loans().to_pandas()), **only("repaid")}
        spec |= {"space": SPACE, "validation": {"folds": 3, "holdout": 0.2}}
        for _ in range(options.kills):
            while sum(service.job(job)["state"] not in ENDED for job in seen) < OPEN_JOBS:
                seen[service.submit(**spec, search={"trials": TRIALS, "seed": len(seen)})] = {}
            # Most kills fall in the middle of work, and some in the recovery from the last.
            if chance.random() < 0.6:
                until(lambda: service.http.get("/health").is_success)
            time.sleep(chance.uniform(0, 3))
            for job in seen:
                seen[job] = finished(service.trials(job)) | seen[job]
            target, position = chance.choice(list(TARGETS)), chance.random()

            def pick(found: list[psutil.Process], position: float = position) -> psutil.Process:
                return found[int(position * len(found))]

            kill(service, target, pick)
            kills[target] += 1
        for job, earlier in seen.items():
            ended = service.wait(job)
            assert ended["state"] == "succeeded", ended["error"]
            trials = finished(service.trials(job))
            assert earlier.items() <= trials.items(), "a finished trial changed"
            assert len(trials) == TRIALS
            assert all(trial["validation"] for trial in trials.values()), "a trial has no score"
            assert_mlflow_equals_the_store(service, job)
        assert not list(service.home.glob("jobs/*/checkpoints"))
    print(f"{dict(kills)}: all {len(seen)} jobs whole, {len(seen) * TRIALS} trials, MLflow equal")


if __name__ == "__main__":
    main()
