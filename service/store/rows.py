"""Database rows as models: the fields of the responses, and internal ones."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from ..report.formatting import population
from ..schemas.responses import Estimate, Job, Trial


def add_population(result: dict[str, Any], spec: dict[str, Any]) -> None:
    """Fill in the estimates' `of`, which results of 0.1.0 and 0.2.0 lack."""
    for estimate in (result["estimate"], *(result["baselines"] or {}).values()):
        if "of" not in estimate:
            estimate["of"] = population(spec)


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
    def _upgrade_result(self) -> Self:
        if self.result:
            add_population(self.result, self.spec)
        return self

    @property
    def version(self) -> int:
        """Its latest model version, or 0 if it has no model."""
        return self.result.get("version", 1) if self.result else 0


class StoredTrial(Trial):
    weights: int | None = None
    remaining_weights: int | None = None
    rungs: list[float] = Field(default_factory=list)  # the signed scores that the scheduler saw
    curve: list[dict[str, float]] = Field(default_factory=list)
    started_at: float
