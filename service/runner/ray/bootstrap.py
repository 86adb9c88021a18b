"""Starting Ray, or joining a cluster."""

import time
from typing import Any

import psutil
import ray

from ...processes.child import ParentChannel
from ...processes.node import start_node
from ...resources.memory import memory_for_trials

WATCH_SECONDS = 1


def start_ray(parent: ParentChannel) -> str | None:
    """Returns the dashboard's address, if there is one."""
    address = parent.settings.ray_address
    shared: dict[str, Any] = {
        "log_to_driver": False,
        "namespace": f"foldwise-{parent.scratch.name}",
    }
    if not address:
        context = ray.init(
            "local",
            num_cpus=parent.settings.cpus,
            # With no port named, the dashboard takes 8265 or the next that is free.
            include_dashboard=parent.with_dashboards,
            _memory=memory_for_trials(parent.settings.memory),
            _temp_dir=str(parent.scratch),
            **shared,
        )
        # Left to itself, Ray would wait a minute for a process that has died.
        processes = psutil.Process().children()
        parent.run_in_thread(lambda: _raise_when_one_dies(processes))
    elif address == "auto" or address.startswith(("127.0.0.1:", "localhost:")):
        context = ray.init(address, **shared)
    else:
        # A driver works through a node on its own machine, which need not be the cluster's.
        parent.run_in_thread(start_node(parent, cpus=0).wait)
        context = ray.init(address, _temp_dir=str(parent.scratch), **shared)
    return f"http://{context.dashboard_url}" if context.dashboard_url else None


def _raise_when_one_dies(processes: list[psutil.Process]) -> None:
    while all(process.status() != psutil.STATUS_ZOMBIE for process in processes):
        time.sleep(WATCH_SECONDS)
    raise ConnectionError("A process of Ray's has died")
