"""/v1/plans and /v1/jobs: submitting, following and ending searches."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse

from ...schemas.requests import Extension, JobSpec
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
from ..dependencies import MyJobs, TheService
from ..errors import documented
from ..events import LAST_EVENT_ID

router = APIRouter(prefix="/v1", tags=["jobs"])
MISSING = documented(e404="No such job.")
NEEDS_RESULT = MISSING | documented(e409="The job has not delivered a model.")

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on the page.")]
Version = Annotated[int | None, Query(ge=1, description="Of the model; by default the latest.")]
Cursor = Annotated[
    str | None, Query(pattern=r"^[0-9]{0,9}$", description="The last page's `next`.")
]


@router.post("/plans")
async def plan_job(spec: JobSpec, jobs: MyJobs, service: TheService) -> Plan:
    """Resolve and check a job, and run nothing."""
    return await to_thread.run_sync(jobs.plan, spec, limiter=service.planning)


@router.post("/jobs", status_code=202)
async def submit_job(
    spec: JobSpec,
    jobs: MyJobs,
    service: TheService,
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="Repeating a key returns the first job.")
    ] = None,
) -> Job:
    """Queue a search. Only `dataset` and `target` are required."""
    return await to_thread.run_sync(
        jobs.submit, spec, idempotency_key or None, limiter=service.planning
    )


@router.get("/jobs")
async def list_jobs(
    jobs: MyJobs, service: TheService, limit: Limit = 100, cursor: Cursor = None
) -> JobPage:
    """Your jobs, newest first."""
    return await to_thread.run_sync(
        jobs.page, int(cursor) if cursor else None, limit, limiter=service.listing
    )


@router.get("/jobs/{id}", responses=MISSING)
def get_job(id: str, jobs: MyJobs) -> Job:
    """A job's state and progress."""
    return jobs.get(id)


@router.get("/jobs/{id}/trials", responses=MISSING)
def list_trials(id: str, jobs: MyJobs, limit: Limit = 100, cursor: Cursor = None) -> TrialPage:
    """A job's trials, in the order in which they started."""
    return jobs.trials(id, int(cursor or 0), limit)


@router.get(
    "/jobs/{id}/events",
    responses=MISSING
    | {
        200: {"content": {"text/event-stream": {}}},
        204: {"description": "The caller has seen it end."},
    },
    response_class=StreamingResponse,
)
def follow_job(
    id: str,
    jobs: MyJobs,
    service: TheService,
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
def get_result(id: str, jobs: MyJobs, version: Version = None) -> Result:
    """The best trial, and how good the delivered model is."""
    return jobs.result(id, version)


@router.get("/jobs/{id}/hard-examples", responses=NEEDS_RESULT)
def list_hard_examples(
    id: str, jobs: MyJobs, limit: Limit = 100, cursor: Cursor = None
) -> HardExamplePage:
    """The best trial's out-of-fold predictions, worst first. Wrong labels tend to lead."""
    return jobs.hard_examples(id, int(cursor or 0), limit)


@router.get("/jobs/{id}/compare/{other}", responses=NEEDS_RESULT)
def compare_jobs(id: str, other: str, jobs: MyJobs) -> Comparison:
    """Which of two jobs on the same folds is better, with a paired 95% interval."""
    return jobs.compare(id, other)


@router.post("/jobs/{id}/cancel", responses=MISSING)
def cancel_job(id: str, jobs: MyJobs) -> Job:
    """Stop a job. If a trial has a score, there will still be a result and a model."""
    return jobs.cancel(id)


@router.post("/jobs/{id}/extend", responses=MISSING | documented(e409="It cannot go on."))
def extend_job(id: str, more: Extension, jobs: MyJobs) -> Job:
    """Continue a job that has ended, from all that it has learnt."""
    return jobs.extend(id, more)


@router.delete(
    "/jobs/{id}", status_code=204, responses=MISSING | documented(e409="It has not ended.")
)
def delete_job(id: str, jobs: MyJobs) -> None:
    """Delete a job with its trials, its models and its MLflow runs. Registered models stay."""
    jobs.delete(id)
