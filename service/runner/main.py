"""The runner process: starts or joins Ray, then serves jobs until it is ended."""

import importlib
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import psutil
import ray

from ..cluster import Cluster, Shape
from ..processes.child import Link
from ..processes.imports import quick_imports
from ..processes.node import start_node
from ..processes.ports import DASHBOARD_PORT, free_port
from .board import start_board

if TYPE_CHECKING:
    from .intake import Intake

SYNC_SECONDS = 0.5
SURVEY_SECONDS = 2


def main(link: Link) -> None:
    # Ray's start is mostly waiting, so the rest of the runner loads meanwhile.
    with quick_imports(), ThreadPoolExecutor(1) as background:
        # Nothing of Ray's: two threads importing one package can see it half made.
        background.submit(importlib.import_module, "foldwise.search_spaces.tpe")
        dashboard = _start_ray(link)
        board = start_board()
        background.shutdown()
        from .intake import Intake
        from .tuning import run_tuner

    intake = Intake(link, board, _survey(link))
    link.keep_running(lambda: _watch(link, intake, board, dashboard))
    while True:
        run_tuner(intake.dispatcher, link.scratch / "tune")


def _start_ray(link: Link) -> str | None:
    settings = link.settings
    shared: dict[str, Any] = {"log_to_driver": False, "namespace": f"foldwise-{link.scratch.name}"}
    if settings.ray_address and settings.ray_address.startswith(
        ("127.0.0.1:", "localhost:", "auto")
    ):
        context = ray.init(settings.ray_address, **shared)
    elif settings.ray_address:
        # A driver works through a node on its own machine, which need not be the cluster's.
        node = start_node(link, cpus=0)
        link.keep_running(node.wait)
        context = ray.init(settings.ray_address, _temp_dir=str(link.scratch), **shared)
    else:
        context = ray.init(
            "local",
            num_cpus=settings.cpus,
            include_dashboard=link.has_pages,
            dashboard_port=free_port(DASHBOARD_PORT),
            _temp_dir=str(link.scratch),
            **shared,
        )
        # Left to itself, Ray would wait a minute for a part that has died.
        parts = psutil.Process().children()
        link.keep_running(lambda: _await_a_death(parts))
    return f"http://{context.dashboard_url}" if context.dashboard_url else None


def _await_a_death(processes: list[psutil.Process]) -> None:
    while all(process.status() != psutil.STATUS_ZOMBIE for process in processes):
        time.sleep(SYNC_SECONDS)
    raise ConnectionError("A process of Ray's has died")


def _survey(link: Link) -> Cluster:
    totals = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = (Shape(total.get("CPU", 0), total.get("GPU", 0)) for total in totals)
    return Cluster.within(nodes, link.settings.cpus)


def _watch(link: Link, intake: "Intake", board: Any, dashboard: str | None) -> None:
    """Raises if Ray or the board is gone, which ends the process for a fresh start."""
    dispatcher, surveyed = intake.dispatcher, 0.0
    while True:
        is_warm = dispatcher.await_warmth(SYNC_SECONDS)
        if time.monotonic() - surveyed > SURVEY_SECONDS or not is_warm:
            ray.get(board.ring.remote(0), timeout=60)
            dispatcher.resize(_survey(link))
            surveyed = time.monotonic() if is_warm else 0.0
            link.tell(
                is_ready=is_warm, url=dashboard, nodes=[asdict(n) for n in dispatcher.cluster.nodes]
            )
        if is_warm:
            intake.sync()
            link.sleep(SYNC_SECONDS)
