"""The metrics, parameters and tags of each run."""

from collections.abc import Iterator
from typing import Any

from mlflow.entities import Metric, Param, RunTag

from ..report.formatting import exact_text, metric_name
from ..schemas.responses import Result, Trial
from ..schemas.studies import StudyResult
from ..store.rows import StoredJob, StoredTrial
from ..studies.curves import values_at
from .keys import key_for

Entries = tuple[list[Metric], list[Param], list[RunTag]]
Measurement = tuple[str, float, int]  # a metric's key, value and step
JOB_TAG, TRIAL_TAG, ERROR_TAG = "foldwise.job", "foldwise.trial", "foldwise.error"
MAX_VALUE_LENGTH = 5_000
# Past this, as with leave-one-out, folds are steps of one metric and not a column each.
MAX_FOLD_COLUMNS = 20


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def for_trial(job: StoredJob, trial: StoredTrial) -> Entries:
    timestamp = milliseconds(trial.started_at)
    measured = _trial_metrics(job, trial) if job.dataset else _study_trial_metrics(job, trial)
    metrics = [Metric(name, value, timestamp, step) for name, value, step in measured]
    tags = {"state": trial.state, "metric": metric_name(job.spec), "error": trial.error}
    return metrics, _params(trial.config), _tags(tags)


def for_job(job: StoredJob, result: Result | StudyResult | None) -> Entries:
    spec, search = job.spec, job.spec["search"]
    names = ("dataset", "target", "task", "metric", "preset", "scheduler")
    fixed = {name: spec[name] for name in names if name in spec}
    fixed |= {name: spec[name] for name in ("objectives", "warm_start") if spec.get(name)}
    fixed |= {"algorithm": search["algorithm"], "seed": search["seed"]}
    validation = spec.get("validation", {})
    fixed |= {f"validation.{name}": v for name, v in validation.items() if v is not None}
    # Tags, since MLflow's parameters are immutable and extending a job changes these.
    tags: dict[str, Any] = {"name": job.name, "state": job.state, "error": job.error}
    tags |= {"trials": search["trials"], "time": search["time"]}
    metrics = []
    if result and job.ended_at:
        measured = list(_values(job, result.best))
        tags |= {"best_trial": result.best.id, "best_config": result.best.config}
        if isinstance(result, Result):
            measured += _model_metrics(result)
            tags["model_version"] = result.version
        timestamp = milliseconds(job.ended_at.timestamp())
        metrics = [Metric(name, value, timestamp, step) for name, value, step in measured]
    own_tags = [RunTag(key_for(name), value) for name, value in job.tags.items()]
    return metrics, _params(fixed), _tags(tags) + own_tags


def _trial_metrics(job: StoredJob, trial: StoredTrial) -> Iterator[Measurement]:
    metric = metric_name(job.spec)
    if trial.validation:
        # MLflow's comparison view opens on a run's first metric, by name or by logging order.
        yield f"best_validation_{metric}", trial.validation.mean, 0
    names = {
        "train_loss": "curve/train_loss",
        "validation_loss": "curve/validation_loss",
        "validation": f"curve/validation_{metric}",
    }
    for point in trial.curve:
        yield from ((name, point[key], int(point["number"])) for key, name in names.items())
    yield from _scores(trial)
    yield from _values(job, trial)
    yield "epochs", trial.epochs, 0
    yield "seconds", trial.seconds, 0


def _study_trial_metrics(job: StoredJob, trial: StoredTrial) -> Iterator[Measurement]:
    yield from _values(job, trial)
    for point in trial.curve:
        for name, value in values_at(point).items():
            yield f"curve/{key_for(name)}", value, int(point["number"])
    # With a prefix, since a user's own value may be called `seconds`.
    yield "foldwise.last_step", trial.epochs, 0
    yield "foldwise.seconds", trial.seconds, 0


def _values(job: StoredJob, trial: Trial) -> Iterator[Measurement]:
    """The first objective comes first, for MLflow's comparison view."""
    values, first = trial.values or {}, metric_name(job.spec)
    for name in sorted(values, key=lambda name: name != first):
        yield key_for(name), values[name], 0


def _model_metrics(result: Result) -> Iterator[Measurement]:
    yield from _scores(result.best)
    yield "estimate", result.estimate.value, 0
    yield "estimate_low", result.estimate.low, 0
    yield "estimate_high", result.estimate.high, 0
    for name, each in (result.baselines or {}).items():
        yield f"baseline_{name}", each.value, 0


def _scores(trial: Trial) -> Iterator[Measurement]:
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
    return [Param(key_for(name), _text(value)) for name, value in values.items()]


def _tags(values: dict[str, Any]) -> list[RunTag]:
    return [RunTag(f"foldwise.{name}", _text(v)) for name, v in values.items() if v is not None]


def _text(value: Any) -> str:
    return exact_text(value)[-MAX_VALUE_LENGTH:]
