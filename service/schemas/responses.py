"""Response bodies."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

from foldwise.search_spaces.study import TrialState

from .warnings import JobWarning

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Population = Literal["new_rows", "later_rows", "new_groups"]
ENDED: tuple[JobState, ...] = ("succeeded", "failed", "cancelled")


class DatasetColumn(BaseModel):
    name: str
    kind: Literal["number", "category", "date", "text", "image"]
    missing: int = Field(description="How many cells are empty.")


class Dataset(BaseModel):
    id: str
    name: str = Field(description="The uploaded file's name.")
    rows: int
    columns: list[DatasetColumn]
    warnings: list[JobWarning]


class Progress(BaseModel):
    trials: int | None = Field(None, description="How many are planned, if that is known.")
    running: int = 0
    completed: int = 0
    stopped: int = 0
    failed: int = 0
    seconds: float = Field(0, description="Since the job's start, without time spent waiting.")
    best: float | None = Field(None, description="The best mean validation score so far.")
    best_trial: int | None = None
    delivering: int | None = Field(
        None, description="The trial that is being delivered.", exclude_if=lambda trial: not trial
    )

    @property
    def finished(self) -> int:
        return self.completed + self.stopped + self.failed


class Job(BaseModel):
    id: str
    state: JobState
    spec: dict[str, Any] = Field(description="The job, with every default filled in.")
    progress: Progress
    error: str | None
    warnings: list[JobWarning]
    created_at: datetime

    @computed_field  # type: ignore[prop-decorator]
    @property
    def name(self) -> str | None:
        return self.spec.get("name")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tags(self) -> dict[str, str]:
        return self.spec.get("tags", {})


class Scores(BaseModel):
    mean: float
    std: float
    folds: list[float | None] = Field(description="null where the metric is undefined on a fold.")


class Trial(BaseModel):
    id: int
    state: TrialState = Field(
        description="`stopped`: by the scheduler, the time limit or a cancel."
    )
    config: dict[str, Any]
    epochs: int = Field(0, description="The most that a fold model trained, or the last step.")
    seconds: float = 0
    error: str | None = None
    values: dict[str, float] | None = Field(None, description="Of the job's `objectives`.")
    train: Scores | None = None
    validation: Scores | None = None
    test: Scores | None = None


class TrialPage(BaseModel):
    items: list[Trial]
    next: str | None = Field(description="The cursor of the next page, or null after the last.")


class JobPage(BaseModel):
    items: list[Job] = Field(description="Newest first.")
    next: str | None = Field(description="The cursor of the next page, or null after the last.")


class Estimate(BaseModel):
    value: float
    low: float = Field(description="With `high`, a 95% interval.")
    high: float
    method: str
    of: Population = Field("new_rows", description="The kind of data that it holds for.")


class Weights(BaseModel):
    total: int
    remaining: int


class Threshold(BaseModel):
    value: float = Field(description="The lowest probability that is predicted positive.")
    label: Any = Field(description="The positive label.")
    ppv: float | None = Field(description="Its precision on the held-out rows.")


class EnsembleWeight(BaseModel):
    trial: int
    weight: float
    model: str | None = Field(
        None,
        description="The trial's family: mlp, cnn, lightgbm, linear or a custom model's name. "
        "null only in a result of 0.2.0 whose job searched several.",
    )


class MlflowLinks(BaseModel):
    run_id: str
    model_uri: str | None
    url: str | None


class Result(BaseModel):
    job: str
    version: int = Field(1, description="The model version. Each extension or delivery adds one.")
    metric: str
    best: Trial = Field(description="Chosen on validation scores alone, or by `deliver`.")
    pareto: list[Trial] = Field(
        [], description="With `objectives`, the trials that none beats on all of them, best first."
    )
    estimate: Estimate = Field(description="The model's expected score on new data.")
    baselines: dict[str, Estimate] | None = Field(description="`constant`, `linear` and `trees`.")
    ensemble: list[EnsembleWeight] = Field(description="The trials that make up the model.")
    threshold: Threshold | None = Field(description="Only with the metric `tpr_at_ppv`.")
    weights: Weights = Field(description="The parameter count of one fold model of the best trial.")
    warnings: list[JobWarning]
    mlflow: MlflowLinks | None = Field(None, description="null until the job is logged in MLflow.")


class HardExample(BaseModel):
    row: int = Field(description="In the user's file, counting data rows from 1.")
    file: str | None = Field(None, description="Its path, if that was a zip of images.")
    target: Any
    prediction: Any
    loss: float = Field(description="Log loss, or squared error.")


class HardExamplePage(BaseModel):
    items: list[HardExample] = Field(description="Worst first.")
    next: str | None = Field(description="The cursor of the next page, or null after the last.")


class Comparison(BaseModel):
    jobs: list[str]
    metric: str
    difference: Estimate = Field(description="The first estimate minus the second, paired by row.")
    better: str | None = Field(description="A job's id, or null if the interval covers 0.")
    folds: list[float | None] = Field(description="The same for the best trials' test scores.")


class Split(BaseModel):
    """Row counts. Those of `train`, `validation` and `test` are per fold."""

    method: str
    rows: int
    holdout: int
    train: list[int]
    validation: list[int]
    test: list[int]


class Plan(BaseModel):
    spec: dict[str, Any] = Field(description="The job, with every default filled in.")
    trials: int | None = Field(description="null if there is only a time limit.")
    split: Split | None = Field(description="null for a job that has no dataset.")
    warnings: list[JobWarning]
    slots: int = Field(1, description="How many trials the cores and the memory allow at once.")
    estimated_seconds: float | None = Field(description="The time limit, or a rough guess.")


class PredictResponse(BaseModel):
    predictions: list[Any] = Field(description="Labels, numbers, or a list of numbers per row.")
    probabilities: list[dict[str, float]] | None = Field(None, description="Not for regression.")


class HyperparameterInfo(BaseModel):
    name: str
    meaning: str
    default: Any = Field(description="Its value in the `plain` preset.")
    range: str
    applies_when: str | None


class Health(BaseModel):
    ray_dashboard: str | None
    mlflow: str | None
    mlflow_error: str | None = Field(
        None, description="Why MLflow is behind, if it is.", exclude_if=lambda error: not error
    )


class ProblemDetails(BaseModel):
    """RFC 9457 problem details."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
