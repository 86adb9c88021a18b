"""The runner process: starts or joins Ray, then serves jobs until it is ended."""

import gc
import importlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from types import ModuleType
from typing import TYPE_CHECKING, Any

import ray

from ..cluster import Cluster, Shape
from ..processes.child import Link
from ..processes.imports import quick_imports
from ..processes.memory import trim_heap
from .board import start_board
from .ray_start import start_ray

if TYPE_CHECKING:
    from .intake import Intake

SYNC_SECONDS = 0.5
SURVEY_SECONDS = 2
# Long, since a busy machine is slow to start an actor. A part that dies is noticed at once.
RAY_ANSWER_SECONDS = 300


def main(link: Link) -> None:
    # Ray's start is mostly waiting, so the rest of the runner loads meanwhile.
    with quick_imports(), ThreadPoolExecutor(1) as background:
        # Nothing of Ray's: two threads importing one package can see it half made.
        background.submit(_load_tpe)
        dashboard = start_ray(link)
        board = start_board()
        background.shutdown()
        from .intake import Intake
        from .tuning import run_tuner

    intake = Intake(link, board, _survey(link))
    link.keep_running(lambda: _watch(link, intake, board, dashboard))
    while True:
        run_tuner(intake.dispatcher, link.scratch / "tune")
        gc.collect()
        trim_heap()


def _load_tpe() -> None:
    # hyperopt imports an algorithm that we never use, and with it 40 MB of SciPy.
    sys.modules["hyperopt.atpe"] = ModuleType("hyperopt.atpe")
    importlib.import_module("foldwise.search_spaces.tpe")


def _survey(link: Link) -> Cluster:
    totals = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = (Shape(*(total.get(name, 0) for name in ("CPU", "GPU", "memory"))) for total in totals)
    return Cluster.within(nodes, link.settings.cpus)


def _watch(link: Link, intake: "Intake", board: Any, dashboard: str | None) -> None:
    """Raises if Ray or the board is gone, which ends the process for a fresh start."""
    dispatcher, surveyed = intake.dispatcher, 0.0
    while True:
        is_warm = dispatcher.await_warmth(SYNC_SECONDS)
        if time.monotonic() - surveyed > SURVEY_SECONDS or not is_warm:
            ray.get(board.ring.remote(0), timeout=RAY_ANSWER_SECONDS)
            dispatcher.resize(_survey(link))
            surveyed = time.monotonic() if is_warm else 0.0
            link.tell(
                is_ready=is_warm, url=dashboard, nodes=[asdict(n) for n in dispatcher.cluster.nodes]
            )
        if is_warm:
            dispatcher.kill_stuck_workers()
            intake.sync()
            link.sleep(SYNC_SECONDS if intake.is_busy else SURVEY_SECONDS)
