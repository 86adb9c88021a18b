"""Everything that a job's trials share."""

from dataclasses import dataclass, field

from ..config import Precision
from ..data.types import Inputs, Targets
from .metrics import Metric
from .splits import Splits


@dataclass(frozen=True)
class Problem:
    inputs: Inputs
    targets: Targets
    splits: Splits
    metric: Metric
    seed: int
    precision: Precision = "float32"
    code: dict[str, bytes] = field(default_factory=dict)  # custom models' archives, by name
