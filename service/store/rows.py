"""Stored rows, with what the service keeps to itself beside what it shows."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from ..records import Estimate, Job, MlflowLinks, Trial


class StoredDataset(BaseModel):
    id: str
    owner: str
    name: str
    info: dict[str, Any]
    created_at: datetime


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
    mlflow: MlflowLinks | None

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
