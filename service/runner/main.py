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

from ..processes.child import ParentChannel
from ..processes.heap import trim_heap
from ..processes.imports import gc_paused
from ..resources.cluster import Cluster, ResourceSpec
from .ray.bootstrap import start_ray
from .ray.coordinator import start_coordinator

if TYPE_CHECKING:
    from .job_poller import JobPoller

SYNC_SECONDS = 0.5
SURVEY_SECONDS = 2
# Long, since a busy machine is slow to start an actor. A part that dies is noticed at once.
RAY_ANSWER_SECONDS = 300


def main(link: ParentChannel) -> None:
    # Ray's start is mostly waiting, so the rest of the runner loads meanwhile.
    with gc_paused(), ThreadPoolExecutor(1) as background:
        # Nothing of Ray's: two threads importing one package can see it half made.
        background.submit(_load_tpe)
        dashboard = start_ray(link)
        coordinator = start_coordinator()
        background.shutdown()
        from .job_poller import JobPoller
        from .ray.tuner import run_tuner

    poller = JobPoller(link, coordinator, _survey(link))
    link.run_in_thread(lambda: _watch(link, poller, coordinator, dashboard))
    while True:
        run_tuner(poller.slot_scheduler, link.scratch / "tune")
        gc.collect()
        trim_heap()


def _load_tpe() -> None:
    # hyperopt imports an algorithm that we never use, and with it 40 MB of SciPy.
    sys.modules["hyperopt.atpe"] = ModuleType("hyperopt.atpe")
    importlib.import_module("foldwise.search_spaces.samplers.tpe")


def _survey(link: ParentChannel) -> Cluster:
    totals = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = (
        ResourceSpec(*(total.get(name, 0) for name in ("CPU", "GPU", "memory"))) for total in totals
    )
    return Cluster.within(nodes, link.settings.cpus)


def _watch(
    link: ParentChannel, poller: "JobPoller", coordinator: Any, dashboard: str | None
) -> None:
    """Raises if Ray or the board is gone, which ends the process for a fresh start."""
    slot_scheduler, surveyed = poller.slot_scheduler, 0.0
    while True:
        is_warm = slot_scheduler.wait_for_workers(SYNC_SECONDS)
        if time.monotonic() - surveyed > SURVEY_SECONDS or not is_warm:
            ray.get(coordinator.ring.remote(0), timeout=RAY_ANSWER_SECONDS)
            slot_scheduler.resize(_survey(link))
            surveyed = time.monotonic() if is_warm else 0.0
            link.send_status(
                is_ready=is_warm,
                url=dashboard,
                nodes=[asdict(n) for n in slot_scheduler.cluster.nodes],
            )
        if is_warm:
            slot_scheduler.kill_stuck_workers()
            poller.sync()
            link.sleep(SYNC_SECONDS if poller.is_busy else SURVEY_SECONDS)
