"""Whether `estimate` can be trusted: on random labels, and against rows that the job never had."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from common import TABLES, RunningService, error_on, split, upload_frame, warm_service

NOISE_TABLES, NOISE_ROWS, NOISE_COLUMNS, NOISE_TRIALS = 20, 200, 10, 30
ADAPTIVE_TRIALS = 60
ADAPTIVE_SPACE = {
    "learning_rate": {"log_uniform": [0.001, 0.1]},
    "units": {"log_int": [4, 64]},
    "layers": [1, 2],
    "epochs": 16,
}


def random_labels(service: RunningService, copies: int) -> None:
    results = [
        service.result(search_noise(service, seed, copies, {"trials": NOISE_TRIALS}))
        for seed in range(NOISE_TABLES)
    ]
    estimates = pd.DataFrame([result["estimate"] for result in results])
    covered = ((estimates["low"] <= 0.5) & (estimates["high"] >= 0.5)).sum()
    winner = np.mean([result["best"]["validation"]["mean"] for result in results])
    print(
        f"random labels, each row {copies} time(s): mean estimate {estimates['value'].mean():.1%}, "
        f"{covered} of {NOISE_TABLES} intervals cover 50%; best trial's validation {winner:.1%}",
        flush=True,
    )


def adaptive_search(service: RunningService, tables: int) -> None:
    """TPE and ASHA read other folds' test rows; a random search with no scheduler does not."""

    def accuracy(seed: int, algorithm: str, scheduler: str) -> float:
        search = {"trials": ADAPTIVE_TRIALS, "algorithm": algorithm}
        job = search_noise(service, seed, 1, search, scheduler=scheduler, space=ADAPTIVE_SPACE)
        return 100 * service.result(job)["estimate"]["value"]

    scores = pd.DataFrame(
        {"tpe and asha": accuracy(seed, "tpe", "asha"), "neither": accuracy(seed, "random", "none")}
        for seed in range(tables)
    )
    scores["difference"] = scores["tpe and asha"] - scores["neither"]
    print(f"Estimated accuracy on random labels, %\n{scores.agg(['mean', 'sem']).round(2)}")


def search_noise(
    service: RunningService, seed: int, copies: int, search: dict[str, object], **fields: object
) -> str:
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(NOISE_ROWS, NOISE_COLUMNS))).add_prefix("x")
    table["label"] = random.permutation(["heads", "tails"] * (NOISE_ROWS // 2))
    dataset = upload_frame(service, pd.concat([table] * copies).sample(frac=1, random_state=seed))
    fields |= {"metric": "accuracy", "search": search | {"seed": seed}, "baselines": False}
    return service.search(dataset=dataset, target="label", **fields)


def new_rows(service: RunningService, folder: Path, name: str, splits: int, seconds: float) -> None:
    file, target, _ = TABLES[name]
    rows = []
    for seed in range(1, splits + 1):
        given, new = split(folder / file, seed)
        search = {"time": seconds, "seed": seed}
        job = service.search(
            dataset=upload_frame(service, given), target=target, search=search, baselines=False
        )
        rows.append(
            service.result(job)["estimate"] | {"actual": error_on(service, job, new, target)}
        )
    table = pd.DataFrame(rows)
    gap, half = table["value"] - table["actual"], (table["high"] - table["low"]) / 2
    print(
        f"{name:19} estimate {table['value'].mean():.5g}, new rows {table['actual'].mean():.5g}, "
        f"gap {gap.mean():+.3g} (standard error {gap.sem():.2g}), half width {half.mean():.3g}, "
        f"{rows[0]['method']}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder that holds them")
    parser.add_argument("--copies", nargs="*", type=int, default=[1, 4])
    parser.add_argument("--adaptive", type=int, default=40, help="how many tables of noise")
    parser.add_argument("--only", nargs="*", default=list(TABLES), choices=TABLES)
    parser.add_argument("--splits", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=4)
    options = parser.parse_args()
    with warm_service() as service:
        for copies in options.copies:
            random_labels(service, copies)
        if options.adaptive:
            adaptive_search(service, options.adaptive)
        for name in options.only:
            new_rows(service, options.tables, name, options.splits, options.seconds)


if __name__ == "__main__":
    main()
