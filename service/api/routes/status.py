"""What the service says about itself."""

import contextlib

import sqlalchemy.exc
from anyio import fail_after, to_thread
from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from foldwise.search_spaces.custom_models import CustomModel, hyperparameters_with

from ...errors import Invalid, Unavailable
from ...resources.disk import has_free_space
from ...schemas.responses import Health, HyperparameterInfo
from ..dependencies import TheService
from ..errors import DISK_FULL, documented

router = APIRouter(tags=["service"])
DATABASE_SECONDS = 3


@router.get(
    "/health", responses=documented(e503="A job would have to wait. `detail` says for what.")
)
async def health(request: Request, service: TheService) -> Health:
    """200 once a job would start at once."""
    engine, is_known = service.engine, request.state.user is not None
    try:
        with fail_after(DATABASE_SECONDS):
            await to_thread.run_sync(service.store.ping, abandon_on_cancel=True)
    except (TimeoutError, sqlalchemy.exc.SQLAlchemyError):
        raise Unavailable("The database does not answer. Jobs are waiting for it.") from None
    if not has_free_space(service.settings.home):
        raise Unavailable(f"{DISK_FULL} Jobs are waiting for room.")
    # This call needs no token, and a cause may name the service's hosts and folders.
    if (obstacle := engine.obstacle) and is_known:
        raise Unavailable(obstacle)
    if obstacle or not (service.has_started.is_set() and engine.is_ready):
        raise Unavailable(
            "Ray and its workers are not ready. Jobs submitted now will wait for them."
        )
    cause = engine.tracking_error()
    return Health(
        ray_dashboard=engine.dashboard_url,
        mlflow=engine.mlflow_url(str(request.base_url)),
        mlflow_error=cause if is_known else cause and "Send a token to see the cause.",
    )


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> PlainTextResponse:
    """Requests, jobs and slots, for Prometheus."""
    return PlainTextResponse(generate_latest(request.app.state.metrics.registry))


@router.get("/v1/hyperparameters")
def list_hyperparameters(service: TheService) -> list[HyperparameterInfo]:
    """Every entry that a job's `space` may have, with those of the installed models."""
    models: dict[str, CustomModel] = {}
    for name in service.models.references:
        # A job that names a broken model hears why.
        with contextlib.suppress(Invalid):
            models |= service.models.find([name])
    declared = [each.for_model(name) for name, model in models.items() for each in model.settings]
    return [
        HyperparameterInfo(
            name=setting.name,
            meaning=setting.meaning,
            default=setting.default,
            range=setting.allowed,
            applies_when=setting.condition.text if setting.condition else None,
        )
        for setting in [*hyperparameters_with(models, {}).values(), *declared]
    ]
