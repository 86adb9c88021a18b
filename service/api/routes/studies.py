"""/v1/jobs/{id}: handing out the trials of a job that tunes a user's own code."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Body, Response

from ...schemas.responses import Trial
from ...schemas.studies import Ask, Decision, LeasedTrial, Release, Report, Tell
from ..dependencies import JobsDep, Service, ServiceDep
from ..errors import error_responses

Returned = TypeVar("Returned")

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
    trial = await _run(service, service.sampling, lambda: jobs.study(id).ask(request or Ask()))
    return trial or Response(status_code=204)


@router.post("/trials/{trial}/report")
async def report(id: str, trial: int, body: Report, jobs: JobsDep, service: ServiceDep) -> Decision:
    """Record values at a step, such as an epoch, and renew the lease."""
    should_stop = await _run(service, service.reporting, lambda: jobs.study(id).report(trial, body))
    return Decision(stop=should_stop)


@router.post(
    "/trials/{trial}/tell",
    responses=error_responses(
        e409="The trial has ended with other values.", e410="It has passed to another holder."
    ),
)
async def tell(id: str, trial: int, body: Tell, jobs: JobsDep, service: ServiceDep) -> Trial:
    """End a trial with its values, or with an error. Telling the same twice is harmless."""
    return await _run(service, service.reporting, lambda: jobs.study(id).tell(trial, body))


@router.post("/trials/{trial}/release", status_code=204)
def release(
    id: str, trial: int, jobs: JobsDep, body: Annotated[Release | None, Body()] = None
) -> None:
    """Give back an unfinished trial, so that the next `ask` gets it."""
    jobs.study(id).release(trial, body.attempt if body else None)


async def _run(
    service: Service, limiter: CapacityLimiter, call: Callable[[], Returned]
) -> Returned:
    with service.studies.uptime.watch():
        return await to_thread.run_sync(call, limiter=limiter)
