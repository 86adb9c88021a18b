"""/v1/plans and /v1/jobs: submitting, following and ending searches."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse

from ...schemas.requests import Delivery, Extension, JobFilter
from ...schemas.responses import (
    ENDED,
    Comparison,
    HardExamplePage,
    Job,
    JobPage,
    Plan,
    Result,
    TrialPage,
)
from ...schemas.studies import AnySpec, StudyResult
from ..dependencies import JobsDep, ServiceDep
from ..errors import error_responses
from ..events import LAST_EVENT_ID

router = APIRouter(prefix="/v1", tags=["jobs"])
NOT_FOUND = error_responses(e404="No such job.")
NEEDS_RESULT = NOT_FOUND | error_responses(e409="The job has no model yet.")

Limit = Annotated[int, Query(ge=1, le=1000, description="The maximum number of items.")]
Version = Annotated[int | None, Query(ge=1, description="The model version; default: latest.")]
Cursor = Annotated[
    str | None, Query(pattern=r"^[0-9]{0,9}$", description="`next` from the previous page.")
]


class JobQuery(JobFilter):
    limit: Limit = 100
    cursor: Cursor = None


@router.post("/plans")
async def plan_job(spec: AnySpec, jobs: JobsDep, service: ServiceDep) -> Plan:
    """Validate a job and fill in its defaults, without running it."""
    return await to_thread.run_sync(jobs.plan, spec, limiter=service.planning)


@router.post("/jobs", status_code=202)
async def submit_job(
    spec: AnySpec,
    jobs: JobsDep,
    service: ServiceDep,
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="Repeating a key returns the first job.")
    ] = None,
    resume: Annotated[
        bool, Query(description="Go on with the study of this name, if there is one.")
    ] = False,
) -> Job:
    """Queue a search: on a `dataset` for its `target`, or of your own code for its `objectives`."""
    return await to_thread.run_sync(
        jobs.submit, spec, idempotency_key or None, resume, limiter=service.planning
    )


@router.get("/jobs")
async def list_jobs(
    jobs: JobsDep, service: ServiceDep, query: Annotated[JobQuery, Query()]
) -> JobPage:
    """Your jobs, newest first."""
    return await to_thread.run_sync(
        jobs.page, int(query.cursor or 0), query.limit, query, limiter=service.listing
    )


@router.get("/jobs/{id}", responses=NOT_FOUND)
def get_job(id: str, jobs: JobsDep) -> Job:
    """A job's state and progress."""
    return jobs.get(id)


@router.get("/jobs/{id}/trials", responses=NOT_FOUND)
def list_trials(id: str, jobs: JobsDep, limit: Limit = 100, cursor: Cursor = None) -> TrialPage:
    """A job's trials, in the order in which they started."""
    return jobs.trials(id, int(cursor or 0), limit)


@router.get(
    "/jobs/{id}/events",
    responses=NOT_FOUND
    | {
        200: {"content": {"text/event-stream": {}}},
        204: {"description": "The client has already received the last event."},
    },
    response_class=StreamingResponse,
)
def follow_job(
    id: str,
    jobs: JobsDep,
    service: ServiceDep,
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    """Server-sent `job` events, one whenever the job has changed, until it ends."""
    job = jobs.get(id)
    if job.state in ENDED and last_event_id == LAST_EVENT_ID:
        return Response(status_code=204)
    return StreamingResponse(
        service.events.stream(job),
        media_type="text/event-stream",
        headers={"Cache-Control": "no-cache"},
    )


@router.get("/jobs/{id}/result", responses=NEEDS_RESULT)
def get_result(id: str, jobs: JobsDep, version: Version = None) -> Result | StudyResult:
    """The best trial, and the model's estimated score on new data."""
    return jobs.result(id, version)


@router.get("/jobs/{id}/hard-examples", responses=NEEDS_RESULT)
def list_hard_examples(
    id: str, jobs: JobsDep, limit: Limit = 100, cursor: Cursor = None
) -> HardExamplePage:
    """The best trial's out-of-fold predictions, worst first. Mislabelled rows often lead."""
    return jobs.hard_examples(id, int(cursor or 0), limit)


@router.get("/jobs/{id}/compare/{other}", responses=NEEDS_RESULT)
def compare_jobs(id: str, other: str, jobs: JobsDep) -> Comparison:
    """Which of two jobs on the same folds is better, with a paired 95% interval."""
    return jobs.compare(id, other)


@router.post("/jobs/{id}/cancel", responses=NOT_FOUND)
def cancel_job(id: str, jobs: JobsDep) -> Job:
    """Stop a job. If a trial has a score, there will still be a result and a model."""
    return jobs.cancel(id)


@router.post(
    "/jobs/{id}/extend",
    responses=NOT_FOUND | error_responses(e409="Still running, or no configuration is left."),
)
def extend_job(id: str, extension: Extension, jobs: JobsDep) -> Job:
    """Resume an ended job with more trials or time. This adds a new model version."""
    return jobs.extend(id, extension)


@router.post(
    "/jobs/{id}/deliver",
    responses=NOT_FOUND | error_responses(e409="Still running, or the trial is not on the front."),
)
def deliver_trial(id: str, delivery: Delivery, jobs: JobsDep) -> Job:
    """Make a trial of `pareto` the next model version. It is there once the job has ended again."""
    return jobs.deliver(id, delivery.trial)


@router.delete(
    "/jobs/{id}",
    status_code=204,
    responses=NOT_FOUND | error_responses(e409="The job has not ended."),
)
def delete_job(id: str, jobs: JobsDep) -> None:
    """Delete a job with its trials, its models and its MLflow runs. Registered models stay."""
    jobs.delete(id)
