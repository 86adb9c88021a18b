"""What the service says about itself."""

import contextlib

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from foldwise.search_spaces.own_models import OwnModel, settings_with

from ..errors import Invalid, Unavailable
from ..records import Health, Hyperparameter
from .context import TheService
from .problems import documented

router = APIRouter(tags=["service"])


@router.get("/health", responses=documented(e503="Ray or its workers are still starting."))
async def health(service: TheService) -> Health:
    """200 once a job would start at once."""
    engine = service.engine
    if not (service.has_started.is_set() and engine.is_ready):
        raise Unavailable(
            "Ray and its workers are starting. Jobs submitted now will wait for them."
        )
    return Health(ray_dashboard=engine.dashboard_url, mlflow=engine.mlflow_url)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> PlainTextResponse:
    """Requests, jobs and slots, for Prometheus."""
    return PlainTextResponse(generate_latest(request.app.state.metrics.registry))


@router.get("/v1/hyperparameters")
def list_hyperparameters(service: TheService) -> list[Hyperparameter]:
    """Every entry that a job's `space` may have, with those of the installed models."""
    models: dict[str, OwnModel] = {}
    for name in service.models.references:
        # A job that names a broken model hears why.
        with contextlib.suppress(Invalid):
            models |= service.models.find([name])
    declared = [each.setting(name) for name, model in models.items() for each in model.settings]
    return [
        Hyperparameter(
            name=setting.name,
            meaning=setting.meaning,
            default=setting.default,
            range=setting.allowed,
            applies_when=setting.need.text if setting.need else None,
        )
        for setting in [*settings_with(models, {}).values(), *declared]
    ]
