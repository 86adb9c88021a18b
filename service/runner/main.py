"""The runner process: starts or joins Ray, then serves jobs until it is ended."""

import time
from dataclasses import asdict
from typing import Any

import ray

from ..cluster import Cluster, Shape
from ..processes.child import Link
from ..processes.ports import free_port
from .board import start_board
from .intake import Intake
from .tuning import run_tuner

DASHBOARD_PORT = 8265
SYNC_SECONDS = 0.5
SURVEY_SECONDS = 2


def main(link: Link) -> None:
    dashboard = _start_ray(link)
    board = start_board()
    intake = Intake(link, board, _survey())
    link.keep_running(lambda: _watch(link, intake, board, dashboard))
    while True:
        run_tuner(intake.dispatcher, link.scratch / "tune")


def _start_ray(link: Link) -> str | None:
    settings = link.settings
    shared: dict[str, Any] = {"log_to_driver": False, "namespace": f"foldwise-{link.scratch.name}"}
    if settings.ray_address:
        context = ray.init(settings.ray_address, **shared)
    else:
        context = ray.init(
            "local",
            num_cpus=settings.cpus,
            include_dashboard=link.has_pages,
            dashboard_port=free_port(DASHBOARD_PORT),
            _temp_dir=str(link.scratch),
            **shared,
        )
    return f"http://{context.dashboard_url}" if context.dashboard_url else None


def _survey() -> Cluster:
    totals = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return Cluster(tuple(Shape(total.get("CPU", 0), total.get("GPU", 0)) for total in totals))


def _watch(link: Link, intake: Intake, board: Any, dashboard: str | None) -> None:
    """Raises if Ray or the board is gone, which ends the process for a fresh start."""
    dispatcher, surveyed = intake.dispatcher, 0.0
    while True:
        is_warm = dispatcher.has_warmed.wait(SYNC_SECONDS)
        if time.monotonic() - surveyed > SURVEY_SECONDS or not is_warm:
            ray.get(board.ring.remote(0), timeout=60)
            dispatcher.resize(_survey())
            surveyed = time.monotonic() if is_warm else 0.0
            link.tell(
                is_ready=is_warm, url=dashboard, nodes=[asdict(n) for n in dispatcher.cluster.nodes]
            )
        if is_warm:
            intake.sync()
            link.sleep(SYNC_SECONDS)
