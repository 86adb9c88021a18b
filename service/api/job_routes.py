"""/v1/plans and /v1/jobs: submitting, following and ending searches."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse

from ..errors import NotFound
from ..jobs import Jobs
from ..records import ENDED, Comparison, HardExamplePage, Job, JobPage, Plan, Result, TrialPage
from ..spec import Extension, JobSpec
from .context import MyJobs, Service, TheService
from .problems import documented

router = APIRouter(prefix="/v1", tags=["jobs"])
MISSING = documented(e404="No such job.")
NEEDS_RESULT = MISSING | documented(e409="The job has not ended, or ended without a result.")
EVENT_SECONDS, KEEP_ALIVE_SECONDS = 0.05, 15

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on the page.")]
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
    responses=MISSING | {200: {"content": {"text/event-stream": {}}}},
    response_class=StreamingResponse,
)
def follow_job(id: str, jobs: MyJobs, service: TheService) -> StreamingResponse:
    """Server-sent `job` events, one whenever the job has changed, until it ends."""
    events = _events(jobs.get(id), jobs, service)
    return StreamingResponse(
        events, media_type="text/event-stream", headers={"Cache-Control": "no-cache"}
    )


@router.get("/jobs/{id}/result", responses=NEEDS_RESULT)
def get_result(id: str, jobs: MyJobs) -> Result:
    """The best trial, and how good the delivered model is."""
    return jobs.result(id)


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
    """Delete a job with its trials, its model and its MLflow runs."""
    jobs.delete(id)


async def _events(job: Job, jobs: Jobs, service: Service) -> AsyncIterator[str]:
    sent, sent_at = None, time.monotonic()
    while not service.is_stopping:
        if job != sent or time.monotonic() - sent_at > KEEP_ALIVE_SECONDS:
            yield f"event: job\ndata: {job.model_dump_json()}\n\n" if job != sent else ":\n\n"
            sent, sent_at = job, time.monotonic()
        if job.state in ENDED:
            return
        await asyncio.sleep(EVENT_SECONDS)
        try:
            job = await to_thread.run_sync(jobs.get, job.id)
        except NotFound:
            return
