"""Database rows as models: the fields of the responses, and internal ones."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from ..report.formatting import population
from ..schemas.responses import Estimate, Job, JobState, Progress, Trial

MAX_CURVE_POINTS = 1_000
# Configurations with their losses. JSON has no NaN, so a missing loss is None.
EarlierTrials = list[tuple[dict[str, Any], list[float | None] | None]]


def add_population(result: dict[str, Any], spec: dict[str, Any]) -> None:
    """Fill in the estimates' `of`, which results of 0.1.0 and 0.2.0 lack."""
    for estimate in (result["estimate"], *(result["baselines"] or {}).values()):
        if "of" not in estimate:
            estimate["of"] = population(spec)


def add_models(result: dict[str, Any], spec: dict[str, Any]) -> None:
    """Fill in the ensemble's `model`, which those results lack too, if the job had just one."""
    model = (spec.get("space") or {}).get("model", "mlp")
    for each in result["ensemble"]:
        each.setdefault("model", model if isinstance(model, str) else None)


class StoredDataset(BaseModel):
    id: str
    owner: str
    name: str
    info: dict[str, Any]
    created_at: datetime


class TrackedRun(BaseModel):
    """A job's parent run in MLflow. It holds no URI, since homes and servers move."""

    run_id: str
    experiment_id: str
    models: dict[int, str] = {}  # each published version's path among the run's artifacts


class DeletedJob(BaseModel):
    job: str
    owner: str | None
    mlflow: TrackedRun | None
    code: list[str] | None  # the digests of its custom models


class StoredJob(Job):
    number: int
    owner: str
    dataset: str | None  # None for a job that tunes its user's own code
    engine: str
    is_cancelled: bool
    baselines: dict[str, Estimate] | None
    result: dict[str, Any] | None
    idempotency_key: str | None
    request_digest: str
    ended_at: datetime | None
    revision: int
    published_revision: int
    mlflow: TrackedRun | None

    @model_validator(mode="after")
    def _upgrade_result(self) -> Self:
        if self.result:
            add_population(self.result, self.spec)
            add_models(self.result, self.spec)
        return self

    @property
    def version(self) -> int:
        """Its latest model version, or 0 if it has no model."""
        return self.result.get("version", 1) if self.result else 0


class StudyRow(BaseModel):
    """What can change in a job without a dataset."""

    state: JobState
    engine: str
    revision: int  # which every change to its spec raises
    progress: Progress
    steps: tuple[int, int] | None
    touched_at: float | None


class Lease(BaseModel):
    attempt: int = 0  # how often the trial has been handed out
    cancels: int = 0  # how many of those attempts a cancel ended
    key: str | None = None  # of the request that got it
    process_group: str | None = None  # if set, the lease lasts for as long as that does
    seconds: float = 0
    renewed_at: float = 0
    is_stopping: bool = False  # its holder has been told to stop
    is_released: bool = False


class StoredTrial(Trial):
    weights: int | None = None
    remaining_weights: int | None = None
    rungs: list[float] = Field(default_factory=list)  # the signed scores that the scheduler saw
    curve: list[dict[str, float]] = Field(default_factory=list)
    started_at: float
    lease: Lease | None = None
    revision: int = 0  # in a job without a dataset, the number of the write that last changed it

    def extend_curve(self, points: list[dict[str, float]]) -> None:
        """Each point has the `number` of its epoch or step. A long curve is thinned."""
        if not points:
            return
        self.epochs = int(points[-1]["number"])
        # After an interruption, the epochs since the checkpoint come again.
        while self.curve and self.curve[-1]["number"] >= points[0]["number"]:
            self.curve.pop()
        self.curve += points
        if len(self.curve) > MAX_CURVE_POINTS:
            stride = -(-2 * (self.epochs - self.curve[0]["number"]) // MAX_CURVE_POINTS)
            self.curve = list({point["number"] // stride: point for point in self.curve}.values())
