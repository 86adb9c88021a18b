"""Fixed grids, from submission to `succeeded` on a warm service, beside the peers in one run.

WORKLOADS maps names to {table, target, folds, epochs, batch_size, grid}. PEERS is a script run as
`PEERS NAME TABLE TARGET WORK_JSON`, which prints {"seconds", "best_val_log_loss"}.
"""

import argparse
import json
import statistics
import time
from pathlib import Path
from typing import Any

from common import RunningService, hardware, run_peer, warm_service


def time_foldwise(
    service: RunningService, table: Path, work: dict[str, Any]
) -> tuple[float, float]:
    dataset = service.upload(table)
    fixed = {"epochs": work["epochs"], "batch_size": work["batch_size"], "patience": None}
    began = time.perf_counter()
    job = service.search(
        dataset=dataset,
        target=work["target"],
        space=work["grid"] | fixed,
        search={"algorithm": "grid"},
        scheduler="none",
        validation={"folds": work["folds"], "holdout": 0},
        baselines=False,
    )
    seconds = time.perf_counter() - began
    # MLflow finishes before anything else is timed.
    return seconds, service.tracked_result(job)["best"]["validation"]["mean"]


def time_peer(script: Path, peer: str, table: Path, work: dict[str, Any]) -> tuple[float, float]:
    figures = run_peer(script, peer, table, work["target"], json.dumps(work))
    return figures["seconds"], figures["best_val_log_loss"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "workloads", "peers"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--against", nargs="*", default=["optuna", "sklearn"])
    parser.add_argument("--only", nargs="*", help="names of workloads")
    parser.add_argument("--repeats", type=int, default=3, help="the medians are shown")
    options = parser.parse_args()
    print(hardware())
    with warm_service() as service:
        for name, work in json.loads(options.workloads.read_text()).items():
            if options.only and name not in options.only:
                continue
            table = (options.data / work["table"]).resolve()
            runs: dict[str, list[tuple[float, float]]] = {}
            # In turns, so that a slow minute of the machine falls on all alike.
            for _ in range(options.repeats):
                runs.setdefault("foldwise", []).append(time_foldwise(service, table, work))
                for peer in options.against:
                    runs.setdefault(peer, []).append(time_peer(options.peers, peer, table, work))
            ours = statistics.median(seconds for seconds, _ in runs["foldwise"])
            for who, figures in runs.items():
                seconds, loss = map(statistics.median, zip(*figures, strict=True))
                each = ", ".join(f"{seconds:.2f}" for seconds, _ in figures)
                ratio = f"{seconds / ours:.2f}x"
                print(f"{name:7} {who:8} {seconds:7.2f} s  loss {loss:.4f}  {ratio}  ({each})")


if __name__ == "__main__":
    main()
