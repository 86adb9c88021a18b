"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from .auth import AuthMiddleware
from .dependencies import Service
from .errors import error_responses, handle_errors
from .metrics import Metrics, MetricsMiddleware
from .routes import datasets, jobs, mlflow_proxy, models, pages, status, studies

DESCRIPTION = """Upload a table, name a column, and get a model that works on raw rows with an
estimate of its score on new data.

1. `POST /v1/datasets` with the file.
2. `POST /v1/jobs` with the dataset's id and the target.
3. Follow `/events`, then fetch `/result`, `/predict` or `/model`.

Errors are RFC 9457 problem details, whose `detail` names the field, the value and the fix."""


def create_app(service: Service, users: dict[str, str]) -> FastAPI:
    # The docs pages' scripts are served from here, and not from a CDN.
    app = FastAPIOffline(
        title="Foldwise",
        version=version("foldwise"),
        description=DESCRIPTION,
        responses=error_responses(
            e401="The token is missing or wrong.", e422="The request is invalid."
        ),
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    for routes in (datasets, jobs, models, pages, status, studies, mlflow_proxy):
        app.include_router(routes.router)
    handle_errors(app)
    app.add_middleware(AuthMiddleware, users=users)
    app.state.metrics = Metrics(service)
    app.add_middleware(MetricsMiddleware, metrics=app.state.metrics)
    return app
