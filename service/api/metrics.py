"""Prometheus metrics and the request log."""

import logging
import time
from collections.abc import Iterator
from typing import get_args

import sqlalchemy.exc
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..schemas.responses import JobState
from .dependencies import Service

logger = logging.getLogger(__name__)


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self.registry = CollectorRegistry()
        self.requests = Histogram(
            "foldwise_request_seconds",
            "Time to the start of the response.",
            ("route", "status"),
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        store, processes = self._service.store, self._service.processes
        cluster = processes.known_cluster
        slots = cluster.slots(cluster.trial_resources()) if cluster else 0
        yield GaugeMetricFamily("foldwise_slots", "One-core trials that fit at once.", slots)
        yield GaugeMetricFamily(
            "foldwise_ready", "1 if a job would start at once.", processes.is_ready
        )
        try:
            counts, backlog = store.count_jobs(), store.count_unpublished_jobs()
        except sqlalchemy.exc.SQLAlchemyError:
            counts = None
        yield GaugeMetricFamily("foldwise_database_up", "1 if it is reachable.", counts is not None)
        if counts is None:
            return
        jobs = GaugeMetricFamily("foldwise_jobs", "Jobs by state.", labels=["state"])
        for state in get_args(JobState):
            jobs.add_metric([state], counts.get(state, 0))
        yield jobs
        yield GaugeMetricFamily("foldwise_mlflow_backlog", "Jobs not yet in MLflow.", backlog)


class MetricsMiddleware:
    """Times every request, and logs those that change something or are refused."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.monotonic()

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._record(scope, message["status"], time.monotonic() - started)
            await send(message)

        await self._app(scope, receive, send_and_record)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Label by route name: callers choose paths and methods, so those have no bound.
        route = getattr(scope.get("route"), "name", "none")
        self._metrics.requests.labels(route, status).observe(seconds)
        is_change = scope["method"] != "GET" and route not in ("predict_rows", "call_mlflow")
        if is_change or status in (401, 403, 500):
            fields = {"route": route, "status": status, "user": scope["state"].get("user")}
            fields |= {"id": scope.get("path_params", {}).get("id"), "seconds": round(seconds, 3)}
            logger.info("request", extra={"fields": fields})
