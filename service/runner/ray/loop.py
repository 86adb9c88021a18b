"""A runner's main loop: start or join Ray, then run jobs until the process is ended."""

import gc
import importlib
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Protocol

import ray

from ...processes.child import ParentChannel
from ...processes.heap import trim_heap
from ...resources.cluster import Cluster, ResourceSpec
from ..slot_scheduler import SlotScheduler
from .bootstrap import start_ray
from .coordinator import RayWorkers
from .tuner import run_tuner

POLL_SECONDS, CLUSTER_POLL_SECONDS = 0.5, 2
# Long, since a busy machine is slow to start an actor. A process that dies is noticed at once.
RAY_TIMEOUT_SECONDS = 300


class Poller(Protocol):
    """Finds jobs in the store, and gives them to its slot scheduler."""

    slots: SlotScheduler[Any]

    @property
    def is_busy(self) -> bool: ...

    def poll(self) -> None: ...


def run_forever(
    parent: ParentChannel, make_poller: Callable[[ParentChannel, RayWorkers, Cluster], Poller]
) -> None:
    dashboard = start_ray(parent)
    workers = RayWorkers()
    poller = make_poller(parent, workers, _read_cluster(parent))
    parent.run_in_thread(lambda: _poll(parent, poller, workers, dashboard))
    while True:
        run_tuner(poller.slots, parent.scratch / "tune")
        gc.collect()
        trim_heap()


def _read_cluster(parent: ParentChannel) -> Cluster:
    totals = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = (ResourceSpec(*(t.get(name, 0) for name in ("CPU", "GPU", "memory"))) for t in totals)
    return Cluster.within(nodes, parent.settings.cpus)


def _poll(
    parent: ParentChannel, poller: Poller, workers: RayWorkers, dashboard: str | None
) -> None:
    """Raises if Ray or the coordinator is gone, which ends the process so that it is restarted."""
    # While the workers start, so that no job spends its time on importing SciPy.
    importlib.import_module("foldwise.search_spaces.samplers.gp")
    slots, cluster_read_at = poller.slots, 0.0
    while True:
        is_ready = slots.wait_for_workers(POLL_SECONDS)
        if time.monotonic() - cluster_read_at > CLUSTER_POLL_SECONDS or not is_ready:
            ray.get(workers.notify(0), timeout=RAY_TIMEOUT_SECONDS)
            slots.refresh(_read_cluster(parent))
            cluster_read_at = time.monotonic() if is_ready else 0.0
            nodes = [asdict(node) for node in slots.cluster.nodes]
            parent.send_status(is_ready=is_ready, url=dashboard, nodes=nodes)
        if is_ready:
            slots.kill_stuck_workers()
            poller.poll()
            parent.sleep(POLL_SECONDS if poller.is_busy else CLUSTER_POLL_SECONDS)
