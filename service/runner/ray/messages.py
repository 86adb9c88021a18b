"""What the runner asks of a worker, and what comes back."""

import math
from dataclasses import dataclass, field
from typing import Any

from foldwise.trainers.config import Precision, TrainConfig
from foldwise.trainers.evaluation.trial_result import TrialResult

from ...resources.cluster import ResourceSpec
from ...schemas.responses import Estimate


@dataclass(frozen=True, kw_only=True)
class Task:
    shape: ResourceSpec
    title: str = "idle"

    def __deepcopy__(self, memo: Any) -> "Task":
        # Tune copies a trial's configuration several times over.
        return self

    def __repr__(self) -> str:
        return self.title


@dataclass(frozen=True, kw_only=True, repr=False)
class IdleTask(Task):
    """Holds a slot, so that its worker is warm when the bell rings again."""

    rings: int


@dataclass(frozen=True, kw_only=True, repr=False)
class JobTask(Task):
    """Large things go by the board, and are named here by their keys."""

    job: str
    problem: str
    deadline: float = math.inf


@dataclass(frozen=True, kw_only=True, repr=False)
class TrainTask(JobTask):
    trial: int
    config: TrainConfig
    rungs: tuple[int, ...] = ()
    start: str | None = None  # the trial's networks, which make this its last fit
    checkpoint: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class BaselineTask(JobTask):
    seconds: float


# Tune formats every result for a debug log, even a silent one, and arrays are slow to format.
@dataclass(repr=False)
class TaskUpdate:
    is_over: bool = False
    was_cut: bool = False
    error: str | None = None
    seconds: float = 0.0  # since the last report
    scoring_seconds: float = 0.0  # what it takes to end this training, however short
    epochs: list[dict[str, float]] = field(default_factory=list)
    # These two come unasked, since Tune asks nothing more of a trial once it has stopped it.
    outcome: TrialResult | None = None
    checkpoint: bytes | None = None
    baselines: dict[str, Estimate] | None = None
    precision: Precision | None = None
