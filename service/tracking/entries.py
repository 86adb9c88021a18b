"""The metrics, parameters and tags of each run."""

import json
from collections.abc import Iterator
from typing import Any

from mlflow.entities import Metric, Param, RunTag

from ..report.formatting import metric_name
from ..schemas.responses import Result, Trial
from ..store.rows import StoredJob, StoredTrial

Entries = tuple[list[Metric], list[Param], list[RunTag]]
JOB_TAG, TRIAL_TAG = "foldwise.job", "foldwise.trial"
MAX_VALUE_LENGTH = 5_000
# Past this, as with leave-one-out, folds are steps of one metric and not a column each.
MAX_FOLD_COLUMNS = 20


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def for_trial(job: StoredJob, trial: StoredTrial) -> Entries:
    timestamp = milliseconds(trial.started_at)
    names = {
        "train_loss": "curve/train_loss",
        "validation_loss": "curve/validation_loss",
        "validation": f"curve/validation_{metric_name(job.spec)}",
    }
    metrics = [
        Metric(name, point[key], timestamp, int(point["number"]))
        for point in trial.curve
        for key, name in names.items()
    ]
    metrics += [Metric(name, value, timestamp, step) for name, value, step in _scores(trial)]
    metrics += [Metric(name, getattr(trial, name), timestamp, 0) for name in ("epochs", "seconds")]
    if trial.validation:
        # MLflow's comparison view opens on a run's first metric, by name or by logging order.
        best = Metric(
            f"best_validation_{metric_name(job.spec)}", trial.validation.mean, timestamp, 0
        )
        metrics.insert(0, best)
    tags = {"state": trial.state, "metric": metric_name(job.spec), "error": trial.error}
    return metrics, _params(trial.config), _tags(tags)


def for_job(job: StoredJob) -> Entries:
    spec, search = job.spec, job.spec["search"]
    names = ("dataset", "target", "task", "metric", "preset", "scheduler")
    fixed = {name: spec[name] for name in names}
    fixed |= {"algorithm": search["algorithm"], "seed": search["seed"]}
    fixed |= {f"validation.{name}": v for name, v in spec["validation"].items() if v is not None}
    # Tags, since MLflow's parameters are immutable and extending a job changes these.
    tags: dict[str, Any] = {"state": job.state, "error": job.error}
    tags |= {"trials": search["trials"], "time": search["time"]}
    metrics = []
    if job.result and job.ended_at:
        result, timestamp = Result(**job.result), milliseconds(job.ended_at.timestamp())
        values = {
            "estimate": result.estimate.value,
            "estimate_low": result.estimate.low,
            "estimate_high": result.estimate.high,
            **{f"baseline_{name}": each.value for name, each in (result.baselines or {}).items()},
        }
        scores = [*_scores(result.best), *((name, value, 0) for name, value in values.items())]
        metrics = [Metric(name, value, timestamp, step) for name, value, step in scores]
        tags |= {"best_trial": result.best.id, "best_config": result.best.config}
        tags["model_version"] = result.version
    return metrics, _params(fixed), _tags(tags)


def _scores(trial: Trial) -> Iterator[tuple[str, float, int]]:
    for part in ("train", "validation", "test"):
        if scores := getattr(trial, part):
            yield f"{part}_mean", scores.mean, 0
            yield f"{part}_std", scores.std, 0
            has_columns = len(scores.folds) <= MAX_FOLD_COLUMNS
            for fold, value in enumerate(scores.folds):
                name, step = (f"{part}_fold_{fold}", 0) if has_columns else (f"{part}_fold", fold)
                if value is not None:
                    yield name, value, step


def _params(values: dict[str, Any]) -> list[Param]:
    return [Param(name, _text(value)) for name, value in values.items()]


def _tags(values: dict[str, Any]) -> list[RunTag]:
    return [RunTag(f"foldwise.{name}", _text(v)) for name, v in values.items() if v is not None]


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value))[-MAX_VALUE_LENGTH:]
