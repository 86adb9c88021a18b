"""What a job's trials are scored on, in the same terms for a job on a dataset and for a study."""

from dataclasses import dataclass
from typing import Any

from foldwise.trainers.evaluation.metrics import Metric

from ..schemas.responses import Trial
from ..studies.curves import VALUE_PREFIX
from ..studies.scores import sign
from .charts import MAX_TITLE_LENGTH, label
from .formatting import metric_name

COST_TITLES = {"size": "size (parameters)", "latency": "latency (s)"}


@dataclass(frozen=True)
class Objective:
    name: str
    title: str  # for an axis or a column
    sign: int  # 1 if lower is better, else -1
    is_validation: bool = False  # the mean over folds, and not one of the trial's `values`

    def score(self, trial: Trial) -> float | None:
        if self.is_validation:
            return trial.validation.mean if trial.validation else None
        return (trial.values or {}).get(self.name)

    @property
    def axis_title(self) -> str:
        return label(self.title, MAX_TITLE_LENGTH)

    @property
    def curve_key(self) -> str:
        return "validation" if self.is_validation else VALUE_PREFIX + self.name

    @property
    def step_name(self) -> str:
        return "epoch" if self.is_validation else "step"


def objectives_of(spec: dict[str, Any]) -> list[Objective]:
    """The first is the one that the scheduler judges."""
    directions = spec.get("objectives") or {}
    if "dataset" not in spec:
        return [Objective(name, name, sign(way)) for name, way in directions.items()]
    metric = Metric(metric_name(spec))
    costs = [Objective(name, COST_TITLES[name], 1) for name in directions if name != "metric"]
    return [Objective(metric.name, f"validation {metric.name}", metric.sign, True), *costs]
