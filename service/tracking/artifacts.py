"""The artifacts of a job's parent run, other than its models."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldwise.trainers.data.npz import load_arrays, section

from ..config import Settings
from ..report.pages import report_page
from ..schemas.responses import Result
from ..schemas.studies import StudyResult
from ..serving.prediction_files import escape_formula
from ..store.rows import StoredJob, StoredTrial
from ..store.store import Store


def write_artifacts(
    folder: Path,
    job: StoredJob,
    result: Result | StudyResult | None,
    store: Store,
    settings: Settings,
) -> None:
    (folder / "job.json").write_text(json.dumps(job.spec, indent=2))
    if trials := store.trials_without_curves(job.id):
        rows = map(_trial_row if job.dataset else _study_trial_row, trials)
        pl.DataFrame(list(rows), infer_schema_length=None).write_csv(folder / "trials.csv")
    if trials and job.dataset:
        _fold_table(settings.job_folder(job.id) / "folds.npz").write_csv(folder / "folds.csv")
    if result:
        (folder / "result.json").write_bytes(result.model_dump_json(indent=2).encode())
    if result or trials:
        # With the learning curves and the errors. MLflow's UI shows the page.
        (folder / "report.html").write_bytes(report_page(job, store, settings).encode())


def _trial_row(trial: StoredTrial) -> dict[str, Any]:
    return (
        {"trial": trial.id, "state": trial.state}
        | {escape_formula(name): _cell(value) for name, value in trial.config.items()}
        | {"epochs_trained": trial.epochs, "seconds": trial.seconds}
        | {
            f"{part}_{statistic}": getattr(scores, statistic)
            for part in ("train", "validation", "test")
            if (scores := getattr(trial, part))
            for statistic in ("mean", "std")
        }
        | _value_cells(trial)
    )


def _study_trial_row(trial: StoredTrial) -> dict[str, Any]:
    """The prefixes keep a user's names apart from ours, and from being read as formulas."""
    return (
        {"trial": trial.id, "state": trial.state}
        | {f"config.{name}": _cell(value) for name, value in trial.config.items()}
        | _value_cells(trial)
        | {"last_step": trial.epochs, "seconds": trial.seconds}
        | {"error": trial.error and escape_formula(trial.error)}
    )


def _value_cells(trial: StoredTrial) -> dict[str, float]:
    return {f"values.{name}": value for name, value in (trial.values or {}).items()}


def _cell(value: Any) -> str:
    return "null" if value is None else escape_formula(str(value))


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
