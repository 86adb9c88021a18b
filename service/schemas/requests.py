"""Request bodies. Planning fills in a `JobSpec`'s defaults and returns the same model."""

import re
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator, field_validator
from pydantic_core.core_schema import ValidatorFunctionWrapHandler

from foldwise.search_spaces.custom_models import CustomModel
from foldwise.search_spaces.early_stopping import Scheduler
from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.presets import Preset
from foldwise.search_spaces.samplers import Algorithm
from foldwise.search_spaces.space import Space
from foldwise.trainers.data.types import TaskType
from foldwise.trainers.evaluation.metrics import TASKS_OF_METRIC, Metric

from ..datasets.columns.features import ColumnOverride
from ..datasets.readers.options import ReadOptions
from .names import MAX_NAME_LENGTH, is_job_reference
from .responses import JobState
from .validation import Strict

MAX_TRIALS = 100_000
MAX_SECONDS = 30 * 24 * 3600
MAX_FOLDS = 100
MAX_PREDICTED_ROWS = 1_000_000

MAX_TAGS = 50

Direction = Literal["minimize", "maximize"]
DATASET_OBJECTIVES = ("metric", "size", "latency")
TrialCount = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
Seconds = Annotated[float, Field(gt=0, le=MAX_SECONDS)]


def _must_be(rule: str) -> WrapValidator:
    """Replace Pydantic's error for each member of a union with one message."""

    def check(raw: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(raw)
        except ValidationError:
            raise ValueError(f"it should be {rule}") from None

    return WrapValidator(check)


class Search(Strict):
    algorithm: Algorithm | None = Field(None, description="The sampler; usually `auto`.")
    trials: TrialCount | None = Field(None, description="The maximum number of trials.")
    time: Seconds | None = Field(
        None, description="The time limit in seconds. Without `trials`, it is the only limit."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds folds, sampler and initial weights.")


class Validation(Strict):
    split: Literal["auto", "random"] = Field(
        "auto",
        description="`auto` sets `time` or `group` where a random split would be optimistic. "
        "`random` declares the rows independent.",
    )
    folds: Annotated[
        Annotated[int, Field(ge=3, le=MAX_FOLDS)] | Literal["leave_one_out"] | None,
        _must_be(f"a whole number from 3 to {MAX_FOLDS}, or leave_one_out"),
    ] = Field(None, description="The number of cross-validation folds. Usually 10.")
    fixed: float | None = Field(
        None, gt=0, lt=0.5, description="A single split: this fraction each to validate and test."
    )
    group: str | None = Field(
        None, description="Rows with the same value in this column stay in one fold."
    )
    time: str | None = Field(
        None, description="Split in order of this column: train on the past only."
    )
    holdout: Annotated[
        Literal["auto", "test_folder"] | Annotated[float, Field(ge=0, le=0.9)],
        _must_be("auto, test_folder, or a fraction from 0 to 0.9"),
    ] = Field("auto", description="The fraction to hold out, or a zip's test folder.")


class Resources(Strict):
    cpus: float = Field(1, ge=0.01, le=100_000, description="Cores for each trial.")
    gpus: float | None = Field(
        None, ge=0, le=100_000, description="GPUs for each trial. By default, trials share them."
    )

    @field_validator("cpus", "gpus")
    @classmethod
    def _whole_above_one(cls, amount: float | None) -> float | None:
        if amount and (amount < 0.01 or (amount > 1 and not amount.is_integer())):
            raise ValueError("it should be a whole number, or a fraction from 0.01 to 1")
        return amount


class ColumnChoice(Strict, ColumnOverride):
    pass


class ReadRequest(Strict, ReadOptions):
    pass


class TprAtPpv(Strict):
    tpr_at_ppv: float = Field(gt=0, le=1, description="The precision at which recall is measured.")


MetricChoice = Literal["log_loss", "accuracy", "auroc", "rmse", "mae", "r2"] | TprAtPpv
_METRICS = ", ".join(name for name in TASKS_OF_METRIC if name != "tpr_at_ppv")


TagKey = Annotated[
    str,
    Field(pattern=r"^[\w.-]{1,100}$"),
    _must_be("up to 100 letters, digits, dots, hyphens and underscores"),
]
Text = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00-\x1f]*$")]


class BaseSpec(Strict):
    """The fields of every job."""

    name: str | None = Field(None, description="Unique for its user. It can stand for the id.")
    tags: dict[TagKey, Text] = Field({}, max_length=MAX_TAGS, description="To filter jobs by.")
    search: Search = Search()
    scheduler: Scheduler = Field("asha", description="The pruner: it stops poor trials early.")
    warm_start: str | None = Field(None, description="An earlier job, whose trials guide this one.")
    resources: Resources = Resources()

    @field_validator("scheduler", mode="before")
    @classmethod
    def _null_is_none(cls, scheduler: Any) -> Any:
        return "none" if scheduler is None else scheduler

    @field_validator("name")
    @classmethod
    def _fits_in_a_url(cls, name: str | None) -> str | None:
        if name is not None and (not is_job_reference(name) or re.fullmatch("[0-9a-f]{10}", name)):
            raise ValueError(
                f"it should be 1 to {MAX_NAME_LENGTH} printable characters with no slash, and "
                "neither only dots nor like an id"
            )
        return name

    @field_validator("tags", mode="before")
    @classmethod
    def _as_text(cls, tags: Any) -> Any:
        """YAML reads a value such as 3 or 2027-01-31 as a number or a date."""
        if not isinstance(tags, dict):
            return tags
        return {key: str(v) if isinstance(v, int | float | date) else v for key, v in tags.items()}


class JobSpec(BaseSpec):
    """A job on a dataset."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"dataset": "3f9c1a7be204", "target": "default", "search": {"time": 30}}]
        }
    )

    dataset: str = Field(description="The id that the upload returned.")
    target: Annotated[
        str | Annotated[list[str], Field(min_length=1)],
        _must_be("a column's name as text, or a list of names"),
    ] = Field(description="The column to predict, or several numeric ones.")
    task: TaskType | None = Field(None, description="Inferred when absent.")
    metric: Annotated[
        MetricChoice | None,
        _must_be(f"one of {_METRICS}, or {{tpr_at_ppv: P}} with P above 0 and at most 1"),
    ] = Field(None, description="`log_loss` by default, and `rmse` for regression.")
    objectives: dict[str, Direction] | None = Field(
        None,
        description="`metric`, with `size` or `latency` or both. `metric: minimize` minimises the "
        "error; planning rewrites it as `maximize` for a score such as accuracy.",
    )
    columns: dict[str, ColumnChoice] = Field({}, description="Each column's kind, order or drop.")
    validation: Validation = Validation()
    preset: Preset | None = Field(None, description="`auto`, or `plain` if `space` is given.")
    space: dict[str, Any] | None = Field(
        None,
        description="A scalar is fixed, a list is a choice, and `{uniform | log_uniform | int | "
        "log_int: [low, high]}` is a range. `GET /v1/hyperparameters` lists the names.",
    )
    models: dict[str, CustomModel] = Field(
        {}, description="What the custom models in `space` declare. Set by the service."
    )
    ensemble: bool | None = Field(None, description="Average several trials. On in `auto`.")
    baselines: bool = Field(True, description="Also score a constant, a linear model and trees.")
    precision: Literal["auto", "float32", "mixed", "bfloat16"] = Field(
        "auto", description="`mixed` multiplies in bfloat16 where the network is large enough."
    )

    @field_validator("objectives")
    @classmethod
    def _metric_then_costs(cls, given: dict[str, Direction] | None) -> dict[str, Direction] | None:
        if given is None:
            return None
        for name, direction in given.items():
            if name not in DATASET_OBJECTIVES:
                raise ValueError(
                    f"a job on a dataset takes metric, size and latency, and not {name!r}. "
                    "The field `metric` chooses what the first of them measures"
                )
            if name != "metric" and direction == "maximize":
                raise ValueError(f"{name} is a cost, so it can only be minimized")
        if "metric" not in given:
            raise ValueError("it should include `metric: minimize`, or any model would do")
        return {name: given[name] for name in DATASET_OBJECTIVES if name in given}

    @property
    def costs(self) -> tuple[str, ...]:
        """The objectives that are traded against the metric."""
        return tuple(name for name in self.objectives or () if name != "metric")

    def parsed_space(self) -> Space:
        return parse_space(self.space or {}, self.models)


class JobFilter(BaseModel):
    state: list[JobState] = Field([], max_length=5, description="Repeat it for any of several.")
    name: Text | None = None
    tag: list[Text] = Field(
        [], max_length=MAX_TAGS, description="KEY:VALUE or KEY. All must match."
    )


class Extension(Strict):
    trials: TrialCount | None = Field(None, description="How many more trials.")
    time: Seconds | None = Field(None, description="How many more seconds.")


class Delivery(Strict):
    trial: int = Field(ge=1, le=2**31, description="The id of a trial in the result's `pareto`.")


class PredictRequest(Strict):
    rows: list[dict[str, Any]] = Field(
        max_length=MAX_PREDICTED_ROWS, description="Each maps column names to raw values."
    )


def metric_of(choice: MetricChoice | None) -> Metric:
    if isinstance(choice, TprAtPpv):
        return Metric("tpr_at_ppv", choice.tpr_at_ppv)
    assert choice is not None, "planning resolves the metric"
    return Metric(choice)
