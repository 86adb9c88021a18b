"""The requests and responses of jobs that tune a user's own code."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from foldwise.search_spaces.free_space import parse_free_space
from foldwise.search_spaces.space import Space

from .requests import BaseSpec, Direction, JobSpec
from .responses import MlflowLinks, Trial
from .validation import DATASET_TAG, STUDY_TAG, Strict
from .warnings import JobWarning

MAX_OBJECTIVES, MAX_VALUES, MAX_STEP, MAX_ERROR_LENGTH = 10, 100, 2**31 - 1, 10_000
DEFAULT_LEASE_SECONDS = 600

ValueName = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]+$")]
# NaN and infinity are accepted, since they fail the trial and not the request. So does null.
Values = Annotated[
    dict[ValueName, Annotated[float, Field(allow_inf_nan=True)] | None],
    Field(max_length=MAX_VALUES, description="By objective. Other names are kept as metrics."),
]
LeaseSeconds = Annotated[float, Field(ge=1, le=30 * 24 * 3600)]
Attempt = Annotated[
    int | None,
    Field(description="From `ask`. With it, a holder whose lease has passed on is ignored."),
]


class StudySpec(BaseSpec):
    """A job that your own processes run, through ask, report and tell."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"objectives": {"loss": "minimize"}, "space": {"lr": {"log_uniform": [1e-5, 0.1]}}}
            ]
        }
    )

    objectives: dict[ValueName, Direction] = Field(
        min_length=1, max_length=MAX_OBJECTIVES, description="The scheduler judges the first."
    )
    space: dict[str, Any] = Field(description="As for a job on a dataset, but with any names.")
    lease: LeaseSeconds = Field(
        DEFAULT_LEASE_SECONDS,
        description="Seconds without a report after which a trial is handed out again.",
    )

    @property
    def first_objective(self) -> str:
        return next(iter(self.objectives))

    def parsed_space(self) -> Space:
        return parse_free_space(self.space)


def _kind(body: Any) -> str:
    is_study = (
        isinstance(body, dict) and "objectives" in body and not {"dataset", "target"} & {*body}
    )
    return STUDY_TAG if is_study or isinstance(body, StudySpec) else DATASET_TAG


AnySpec = Annotated[
    Annotated[JobSpec, Tag(DATASET_TAG)] | Annotated[StudySpec, Tag(STUDY_TAG)],
    Discriminator(_kind),
]


class Ask(Strict):
    key: str | None = Field(
        None, max_length=100, description="Repeating a key gives the same trial while it runs."
    )
    lease: LeaseSeconds | None = Field(None, description="Instead of the job's `lease`.")


class LeasedTrial(BaseModel):
    id: int
    config: dict[str, Any]
    attempt: int = Field(description="1, unless an earlier holder's lease ran out.")

    def own(self, body: "Held") -> "Held":
        """A report or a result, marked as coming from this attempt."""
        return body.model_copy(update={"attempt": self.attempt})


class Report(Strict):
    """With no values, it only renews the lease."""

    step: int | None = Field(None, ge=0, le=MAX_STEP, description="By default, the next.")
    values: Values = Field({})
    attempt: Attempt = None


class Release(Strict):
    attempt: Attempt = None


class Decision(BaseModel):
    stop: bool = Field(description="Whether to stop training, and tell the values reached.")


class Tell(Strict):
    values: Values | None = None
    error: str | None = Field(
        None, description="Why it failed. Its last 10,000 characters are kept."
    )
    attempt: Attempt = None

    @field_validator("error", mode="before")
    @classmethod
    def _as_storable_text(cls, error: Any) -> Any:
        if not isinstance(error, str):
            return error
        # The end of a traceback or of a program's output says the most.
        return error[-MAX_ERROR_LENGTH:].replace("\0", "").encode(errors="replace").decode()

    @model_validator(mode="after")
    def _has_values_or_error(self) -> Self:
        if (self.values is None) == (self.error is None):
            raise ValueError("it should have either `values` or `error`")
        return self


Held = TypeVar("Held", Report, Tell)


class StudyResult(BaseModel):
    """While the job runs, this is the result so far."""

    job: str
    objectives: dict[str, Direction]
    best: Trial = Field(description="The best on the first objective.")
    pareto: list[Trial] = Field(description="The trials that none beats on every objective.")
    warnings: list[JobWarning]
    mlflow: MlflowLinks | None = Field(None, description="null until MLflow has caught up.")
