"""The artifacts of a job's parent run, other than its models."""

import json
from pathlib import Path

import numpy as np
import polars as pl

from foldwise.trainers.data.npz import load_arrays, section

from ..config import Settings
from ..report.pages import report_page
from ..store.rows import StoredJob, StoredTrial
from ..store.store import Store


def write_artifacts(folder: Path, job: StoredJob, store: Store, settings: Settings) -> None:
    (folder / "job.json").write_text(json.dumps(job.spec, indent=2))
    if trials := store.trials_without_curves(job.id):
        _trial_table(trials).write_csv(folder / "trials.csv")
        _fold_table(settings.job_folder(job.id) / "folds.npz").write_csv(folder / "folds.csv")
    if job.result:
        (folder / "result.json").write_text(json.dumps(job.result, indent=2))
        # With the learning curves. MLflow's UI shows the page.
        (folder / "report.html").write_bytes(report_page(job, store, settings).encode())


def _trial_table(trials: list[StoredTrial]) -> pl.DataFrame:
    rows = [
        {"trial": trial.id, "state": trial.state}
        | {name: "null" if value is None else str(value) for name, value in trial.config.items()}
        | {"epochs_trained": trial.epochs, "seconds": trial.seconds}
        | {
            f"{part}_{statistic}": getattr(scores, statistic)
            for part in ("train", "validation", "test")
            if (scores := getattr(trial, part))
            for statistic in ("mean", "std")
        }
        for trial in trials
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def _fold_table(file: Path) -> pl.DataFrame:
    """For each row of the user's file, from 1: the folds that test and validate on it."""
    arrays = load_arrays(file)
    table = {"row": arrays["rows"] + 1, "holdout": np.zeros(len(arrays["rows"]), dtype=bool)}
    table["holdout"][arrays["holdout"]] = True
    for part in ("test", "validation"):
        fold = np.full(len(arrays["rows"]), -1)
        for number, rows in section(arrays, part).items():
            fold[rows] = int(number)
        table[f"{part}_in_rotation"] = fold
    return pl.DataFrame(table).with_columns(pl.col("^.*_in_rotation$").replace(-1, None))
