"""Everything that a job's trials share."""

from dataclasses import dataclass

from .config import Precision
from .data import Inputs, Targets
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
