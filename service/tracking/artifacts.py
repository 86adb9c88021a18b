"""The files of a job's parent run, beside its models."""

import json
from pathlib import Path

import numpy as np
import polars as pl

from foldwise.trainers.data.npz import load_arrays, section

from ..config import Settings
from ..report.formatting import metric_name
from ..report.pages import report_page
from ..schemas.responses import Trial
from ..store.rows import StoredJob
from ..store.store import Store
from .curves import draw_best_curve, draw_trial_curves

MAX_CURVES = 100


def write_artifacts(folder: Path, job: StoredJob, store: Store, settings: Settings) -> None:
    (folder / "job.json").write_text(json.dumps(job.spec, indent=2))
    trials = store.trial_page(job.id, 0, None)
    if trials:
        _trial_table(trials).write_csv(folder / "trials.csv")
        _fold_table(settings.job_folder(job.id) / "folds.npz").write_csv(folder / "folds.csv")
    if job.result is None:
        return
    (folder / "result.json").write_text(json.dumps(job.result, indent=2))
    (folder / "report.html").write_bytes(report_page(job, store, settings).encode())
    (best,) = store.trials(job.id, [job.result["best"]["id"]])
    spaced = [trial.id for trial in trials[:: -(-len(trials) // MAX_CURVES)]]
    draw_best_curve(best, folder / "best_trial_curve.png")
    draw_trial_curves(
        store.trials(job.id, spaced), best, metric_name(job.spec), folder / "trial_curves.png"
    )


def _trial_table(trials: list[Trial]) -> pl.DataFrame:
    rows = [
        {"trial": trial.id, "state": trial.state}
        | {name: "null" if value is None else str(value) for name, value in trial.config.items()}
        | {"epochs_trained": trial.epochs, "seconds": trial.seconds}
        | {
            f"{part}_{figure}": getattr(scores, figure)
            for part in ("train", "validation", "test")
            if (scores := getattr(trial, part))
            for figure in ("mean", "std")
        }
        for trial in trials
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def _fold_table(file: Path) -> pl.DataFrame:
    """For each row of the user's file, from 1: the rotations that test and stop on it."""
    arrays = load_arrays(file)
    table = {"row": arrays["rows"] + 1, "holdout": np.zeros(len(arrays["rows"]), dtype=bool)}
    table["holdout"][arrays["holdout"]] = True
    for part in ("test", "validation"):
        fold = np.full(len(arrays["rows"]), -1)
        for number, rows in section(arrays, part).items():
            fold[rows] = int(number)
        table[f"{part}_in_rotation"] = fold
    return pl.DataFrame(table).with_columns(pl.col("^.*_in_rotation$").replace(-1, None))
