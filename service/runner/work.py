"""What the runner asks of a worker, and what comes back."""

import math
from dataclasses import dataclass, field
from typing import Any

from foldwise.trainers.config import Precision, TrainConfig
from foldwise.trainers.outcome import Outcome

from ..cluster import Shape
from ..records import Estimate


@dataclass(frozen=True, kw_only=True)
class Work:
    shape: Shape

    @property
    def title(self) -> str:
        return "idle"

    def __deepcopy__(self, memo: Any) -> "Work":
        # Tune copies a trial's configuration several times over.
        return self

    def __repr__(self) -> str:
        return type(self).__name__


@dataclass(frozen=True, kw_only=True, repr=False)
class Wait(Work):
    """Holds a slot, so that its worker is warm when the bell rings again."""

    rings: int


@dataclass(frozen=True, kw_only=True, repr=False)
class JobWork(Work):
    job: str
    problem: str  # its key on the board
    deadline: float = math.inf


@dataclass(frozen=True, kw_only=True, repr=False)
class TrainTrial(JobWork):
    trial: int
    config: TrainConfig
    rungs: tuple[int, ...]

    @property
    def title(self) -> str:
        return f"job {self.job} trial {self.trial}"


@dataclass(frozen=True, kw_only=True, repr=False)
class ScoreBaselines(JobWork):
    seconds: float

    @property
    def title(self) -> str:
        return f"job {self.job} baselines"


@dataclass
class Report:
    is_over: bool = False
    was_cut: bool = False
    error: str | None = None
    seconds: float = 0.0  # since the last report
    epochs: list[dict[str, float]] = field(default_factory=list)
    # Sent at every rung too: Tune asks nothing more of a trial once a scheduler has stopped it.
    outcome: Outcome | None = None
    baselines: dict[str, Estimate] | None = None
    precision: Precision | None = None
