"""The delivered model's error, given only a target and a time, beside the peers' on one split.

PEERS is a script run as `PEERS NAME TABLE TARGET TASK SECONDS` on the split with seed 0, which
prints {"error"}. The error is log loss or RMSE.
"""

import argparse
import statistics
import time
from pathlib import Path

from common import TABLES, error_on, hardware, run_peer, split, upload_frame, warm_service


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder that holds them")
    parser.add_argument("peers", type=Path)
    parser.add_argument("--seconds", nargs="*", type=float, default=[6, 60])
    parser.add_argument("--against", nargs="*", default=["linear", "trees", "optuna"])
    parser.add_argument("--only", nargs="*", default=list(TABLES), choices=TABLES)
    options = parser.parse_args()
    print(hardware())
    ours: dict[float, list[float]] = {seconds: [] for seconds in options.seconds}
    theirs: dict[str, list[float]] = {peer: [] for peer in options.against}
    with warm_service() as service:
        for name in options.only:
            file, target, task = TABLES[name]
            given, new = split(options.tables / file, seed=0)
            dataset = upload_frame(service, given)
            for seconds, errors in ours.items():
                began = time.perf_counter()
                job = service.search(dataset=dataset, target=target, search={"time": seconds})
                took = time.perf_counter() - began
                errors.append(error_on(service, job, new, target))
                # MLflow finishes before anything else is timed.
                estimate, trials = service.tracked_result(job)["estimate"], len(service.trials(job))
                print(
                    f"{name:19} foldwise {seconds:2g} s {errors[-1]:9.5g}  took {took:.1f} s, "
                    f"{trials} trials, estimate {estimate['value']:.5g}",
                    flush=True,
                )
            for peer, errors in theirs.items():
                errors.append(
                    run_peer(options.peers, peer, options.tables / file, target, task, 60)["error"]
                )
                print(f"{name:19} {peer:13} {errors[-1]:9.5g}", flush=True)
    if theirs:
        theirs["the best peer"] = [min(each) for each in zip(*theirs.values(), strict=True)]
    for seconds, errors in ours.items():
        for peer, others in theirs.items():
            ratio = statistics.geometric_mean(a / b for a, b in zip(errors, others, strict=True))
            print(f"{seconds:g} s against {peer}: {ratio:.3f}")


if __name__ == "__main__":
    main()
