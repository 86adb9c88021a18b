"""What the runner asks of a worker, and what comes back."""

import math
from dataclasses import dataclass, field
from typing import Any

from foldwise.trainers.config import Precision
from foldwise.trainers.evaluation.trial_result import TrialResult
from foldwise.trainers.hyperparameter import Config

from ..resources.cluster import ResourceSpec
from ..schemas.responses import Estimate
from ..schemas.studies import LeasedTrial, Report, Tell


@dataclass(frozen=True, kw_only=True)
class Task:
    """Tune runs each task as one of its trials, in one slot."""

    resources: ResourceSpec
    title: str = "idle"  # unique among a job's tasks; the Ray dashboard shows it
    deadline: float = math.inf

    def __deepcopy__(self, memo: Any) -> "Task":
        # Tune copies a trial's configuration several times over.
        return self

    def __repr__(self) -> str:
        return self.title


@dataclass(frozen=True, kw_only=True, repr=False)
class IdleTask(Task):
    """Keeps a worker alive until the scheduler's next notification."""

    notifications: int  # how many there had been when it was made
    loads_torch: bool


@dataclass(frozen=True, kw_only=True, repr=False)
class ObjectiveTask(Task):
    """One trial of a user's function or command."""

    trial: LeasedTrial
    objective: str  # its key in the coordinator
    stop: str  # the key that appears there when the trial should stop


@dataclass(frozen=True, kw_only=True, repr=False)
class JobTask(Task):
    """Large values lie in Ray's object store. A task holds their keys in the coordinator."""

    problem: str


@dataclass(frozen=True, kw_only=True, repr=False)
class TrainTask(JobTask):
    trial: int
    config: Config
    rungs: tuple[int, ...] = ()
    refit_from: str | None = None  # the trial's artifacts, if this is its refit
    checkpoint: str | None = None
    schema: str | None = None  # given if the latency is to be measured


@dataclass(frozen=True, kw_only=True, repr=False)
class BaselineTask(JobTask):
    seconds: float


# Tune formats every result for a debug log, even a silent one, and arrays are slow to format.
@dataclass(repr=False)
class TaskUpdate:
    is_over: bool = False
    timed_out: bool = False
    error: str | None = None
    seconds: float = 0.0  # since the last update
    scoring_seconds: float = 0.0  # how long it takes to score this trial once it stops
    epochs: list[dict[str, float]] = field(default_factory=list)
    # Sent without a request, since Tune calls nothing on a trial once it has stopped it.
    result: TrialResult | None = None
    latency: float | None = None  # of the result's model
    checkpoint: bytes | None = None
    baselines: dict[str, Estimate] | None = None
    reports: list[Report] = field(default_factory=list)
    told: Tell | None = None
    precision: Precision | None = None  # from a worker that has started: the fastest that suits it
