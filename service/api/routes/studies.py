"""/v1/jobs/{id}: handing out the trials of a job that tunes a user's own code."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Body, Response

from ...schemas.responses import Trial
from ...schemas.studies import Ask, Decision, LeasedTrial, Release, Report, Tell
from ..dependencies import JobsDep, ServiceDep
from ..errors import error_responses

router = APIRouter(
    prefix="/v1/jobs/{id}",
    tags=["studies"],
    responses=error_responses(e404="No such job or trial.", e409="It is a job on a dataset."),
)


@router.post(
    "/ask",
    response_model=LeasedTrial,
    responses={204: {"description": "No more trials will come."}},
)
async def ask(
    id: str, jobs: JobsDep, service: ServiceDep, request: Annotated[Ask | None, Body()] = None
) -> LeasedTrial | Response:
    """The next trial to run, held under a lease. If the lease runs out, it is handed out again."""
    trial = await to_thread.run_sync(
        lambda: jobs.study(id).ask(request or Ask()), limiter=service.sampling
    )
    return trial or Response(status_code=204)


@router.post("/trials/{trial}/report")
async def report(id: str, trial: int, body: Report, jobs: JobsDep, service: ServiceDep) -> Decision:
    """Record values at a step, such as an epoch, and renew the lease."""
    should_stop = await to_thread.run_sync(
        lambda: jobs.study(id).report(trial, body), limiter=service.reporting
    )
    return Decision(stop=should_stop)


@router.post(
    "/trials/{trial}/tell",
    responses=error_responses(
        e409="The trial has ended with other values.", e410="It has passed to another holder."
    ),
)
async def tell(id: str, trial: int, body: Tell, jobs: JobsDep, service: ServiceDep) -> Trial:
    """End a trial with its values, or with an error. Telling the same twice is harmless."""
    return await to_thread.run_sync(
        lambda: jobs.study(id).tell(trial, body), limiter=service.reporting
    )


@router.post("/trials/{trial}/release", status_code=204)
def release(
    id: str, trial: int, jobs: JobsDep, body: Annotated[Release | None, Body()] = None
) -> None:
    """Give back an unfinished trial, so that the next `ask` gets it."""
    jobs.study(id).release(trial, body.attempt if body else None)
