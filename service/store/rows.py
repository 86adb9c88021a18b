"""Stored rows, with what the service keeps to itself beside what it shows."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from ..report.formatting import population
from ..schemas.responses import Estimate, Job, Trial


class StoredDataset(BaseModel):
    id: str
    owner: str
    name: str
    info: dict[str, Any]
    created_at: datetime


class TrackedRun(BaseModel):
    """A job's parent run in MLflow. It holds no address, since homes and servers move."""

    run_id: str
    experiment_id: str
    models: dict[int, str] = {}  # each published version's path among the run's artifacts


class DeletedJob(BaseModel):
    job: str
    owner: str | None
    mlflow: TrackedRun | None
    code: list[str] | None  # the digests of its own models


class StoredJob(Job):
    number: int
    owner: str
    dataset: str
    engine: str
    is_cancelled: bool
    baselines: dict[str, Estimate] | None
    result: dict[str, Any] | None
    request_digest: str
    ended_at: datetime | None
    revision: int
    published_revision: int
    mlflow: TrackedRun | None

    @model_validator(mode="after")
    def _say_what_estimates_describe(self) -> Self:
        """Results of 0.1.0 and 0.2.0 did not."""
        if self.result and "of" not in self.result["estimate"]:
            for estimate in (self.result["estimate"], *(self.result["baselines"] or {}).values()):
                estimate["of"] = population(self.spec)
        return self

    @property
    def version(self) -> int:
        """Of its latest model; 0 before the first."""
        return self.result.get("version", 1) if self.result else 0


class StoredTrial(Trial):
    weights: int | None = None
    remaining_weights: int | None = None
    rungs: list[float] = Field(default_factory=list)  # the signed scores that the scheduler saw
    curve: list[dict[str, float]] = Field(default_factory=list)
    started_at: float
