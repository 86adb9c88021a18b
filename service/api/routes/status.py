"""/health, /metrics and /v1/hyperparameters"""

import contextlib
from dataclasses import replace

import sqlalchemy.exc
from anyio import fail_after, to_thread
from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from foldwise.search_spaces.custom_models import CustomModel
from foldwise.search_spaces.families import Families
from foldwise.trainers.learners.registry import BUILT_IN_MODELS

from ...errors import Invalid, Unavailable
from ...resources.disk import has_free_space
from ...schemas.responses import Health, HyperparameterInfo
from ..dependencies import ServiceDep
from ..errors import DISK_FULL, error_responses

router = APIRouter(tags=["service"])
DATABASE_SECONDS = 3


@router.get(
    "/health", responses=error_responses(e503="A job would have to wait. `detail` says why.")
)
async def health(request: Request, service: ServiceDep) -> Health:
    """200 if a job submitted now would start immediately."""
    processes, is_authenticated = service.processes, request.state.user is not None
    try:
        with fail_after(DATABASE_SECONDS):
            await to_thread.run_sync(service.store.ping, abandon_on_cancel=True)
    except (TimeoutError, sqlalchemy.exc.SQLAlchemyError):
        raise Unavailable("The database does not answer. Jobs are waiting for it.") from None
    if not has_free_space(service.settings.home):
        raise Unavailable(f"{DISK_FULL} Jobs are waiting for free space.")
    # This call needs no token, and a cause may name the service's hosts and folders.
    if (blocked_reason := processes.blocked_reason) and is_authenticated:
        raise Unavailable(blocked_reason)
    if blocked_reason or not (service.has_started.is_set() and processes.is_ready):
        raise Unavailable(
            "Ray and its workers are not ready. Jobs submitted now will wait for them."
        )
    cause = processes.tracking_error()
    return Health(
        ray_dashboard=processes.dashboard_url,
        mlflow=processes.mlflow_url(str(request.base_url)),
        mlflow_error=cause if is_authenticated else cause and "Send a token to see the cause.",
    )


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> PlainTextResponse:
    """Requests, jobs and slots, for Prometheus."""
    return PlainTextResponse(generate_latest(request.app.state.metrics.registry))


@router.get("/v1/hyperparameters")
def list_hyperparameters(service: ServiceDep) -> list[HyperparameterInfo]:
    """Every hyperparameter that a job's `space` may name, including installed custom models'."""
    models: dict[str, CustomModel] = {}
    for name in service.models.references:
        # Skip a broken plugin here; a job that names it gets the error.
        with contextlib.suppress(Invalid):
            models |= service.models.find([name])
    # With no parameters, since each model's are listed below with their own defaults.
    named = {name: replace(model, settings=()) for name, model in models.items()}
    built_in = Families(BUILT_IN_MODELS, named).hyperparameters
    declared = [each.for_model(name) for name, model in models.items() for each in model.settings]
    return [
        HyperparameterInfo(
            name=name,
            meaning=each.meaning,
            default=each.default,
            range=each.allowed,
            applies_when=each.condition.text if each.condition else None,
        )
        for name, each in [*built_in.items(), *((each.name, each) for each in declared)]
    ]
