"""Every interface, on made-up tables of awkward shapes."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
import polars as pl
from common import RunningService, hardware, warm_service

import foldwise

# Rows, number columns, category columns, levels in each, and classes.
SHAPES = {
    "small": (500, 8, 2, 5, 2),
    "wide": (2_000, 3_000, 0, 0, 2),
    "tall": (300_000, 16, 4, 10, 2),
    "classes": (20_000, 20, 0, 0, 500),
    "categories": (30_000, 2, 40, 500, 2),
}
JOB = {"space": {"epochs": 3, "batch_size": 256}, "validation": {"folds": 3}, "baselines": False}
MAX_CELLS_AS_JSON = 1_000_000


def make_table(rows: int, numbers: int, categories: int, levels: int, classes: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, numbers)).round(3)
    words = {
        f"c{i}": np.char.add("v", random.integers(levels, size=rows).astype(str))
        for i in range(categories)
    }
    signal = x[:, 0] + x[:, 1] + random.normal(size=rows)
    labels = np.char.add("k", (signal.argsort().argsort() * classes // rows).astype(str))
    return pl.DataFrame({f"n{i}": column for i, column in enumerate(x.T)} | words | {"y": labels})


def measure(service: RunningService, table: pl.DataFrame, folder: Path) -> dict[str, float]:
    seconds: dict[str, float] = {}

    def timed(name: str, action: Callable[[], Any]) -> Any:
        began, result = time.perf_counter(), action()
        seconds[name] = time.perf_counter() - began
        return result

    file, frame, client = folder / "table.csv", table.to_pandas(), foldwise.Client(service.url)
    table.write_csv(file)
    dataset = timed("upload a CSV", lambda: service.upload(file))
    timed("upload a data frame", lambda: client.upload(frame))
    timed("plan", lambda: client.plan(dataset, "y"))
    job = timed(
        "one trial of three epochs", lambda: service.search(dataset=dataset, target="y", **JOB)
    )
    seconds["  of which training"] = service.trials(job)[0]["seconds"]
    timed("MLflow catches up", lambda: service.tracked_result(job))
    timed("report", lambda: service.http.get(f"/v1/jobs/{job}/report").raise_for_status())
    some = table.head(MAX_CELLS_AS_JSON // (table.width + table["y"].n_unique()))
    body = json.dumps({"rows": some.to_dicts()})
    timed(
        "predict up to a million cells of JSON",
        lambda: service.http.post(f"/v1/jobs/{job}/predict", content=body).raise_for_status(),
    )
    timed("predict all, client", lambda: client.predict(job, frame))
    timed("predict all, file over REST", lambda: client.predict_files(job, file))
    timed("predict all, command", lambda: service.command("predict", job, file).check_returncode())
    exported = timed("download the model", lambda: service.export(job, folder / job))
    model = mlflow.pyfunc.load_model(exported)
    timed("predict all, export", lambda: model.predict(frame))
    timed("predict one, export", lambda: model.predict(frame[:1]))
    inputs = frame.drop(columns="y")
    estimator = timed("estimator's fit", lambda: foldwise.Classifier(**JOB).fit(inputs, frame["y"]))
    timed("predict all, estimator", lambda: estimator.predict(inputs))
    job = timed(
        "auto, given 10 s", lambda: service.search(dataset=dataset, target="y", search={"time": 10})
    )
    service.tracked_result(job)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=SHAPES, default=list(SHAPES))
    names = parser.parse_args().only
    print(hardware())
    with warm_service() as service, tempfile.TemporaryDirectory() as folder:
        found = [measure(service, make_table(*SHAPES[name]), Path(folder)) for name in names]
    print(f"| Seconds | {' | '.join(names)} |")
    for step in found[0]:
        print(f"| {step} | {' | '.join(f'{each[step]:.2g}' for each in found)} |")


if __name__ == "__main__":
    main()
