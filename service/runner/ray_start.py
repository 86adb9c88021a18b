"""Starting Ray, or joining a cluster."""

import time
from typing import Any

import psutil
import ray
from ray._private.node import Node

from ..processes.child import Link
from ..processes.node import start_node
from ..processes.ports import DASHBOARD_PORT, free_port

WATCH_SECONDS = 1


def start_ray(link: Link) -> str | None:
    """The dashboard's address, if there is one."""
    address = link.settings.ray_address
    shared: dict[str, Any] = {"log_to_driver": False, "namespace": f"foldwise-{link.scratch.name}"}
    if not address:
        _leave_out_unused_processes(link.has_pages)
        context = ray.init(
            "local",
            num_cpus=link.settings.cpus,
            include_dashboard=link.has_pages,
            dashboard_port=free_port(DASHBOARD_PORT),
            _temp_dir=str(link.scratch),
            **shared,
        )
        # Left to itself, Ray would wait a minute for a part that has died.
        parts = psutil.Process().children()
        link.keep_running(lambda: _await_a_death(parts))
    elif address == "auto" or address.startswith(("127.0.0.1:", "localhost:")):
        context = ray.init(address, **shared)
    else:
        # A driver works through a node on its own machine, which need not be the cluster's.
        node = start_node(link, cpus=0)
        link.keep_running(node.wait)
        context = ray.init(address, _temp_dir=str(link.scratch), **shared)
    return f"http://{context.dashboard_url}" if context.dashboard_url else None


def _leave_out_unused_processes(has_dashboard: bool) -> None:
    """Each costs 50 MB and half a second, and `ray.init` has no option for them.

    The log monitor only forwards logs to the driver. Without a dashboard, the API server only
    counts usage, and nobody reads the autoscaler's status.
    """
    unused = [
        "start_log_monitor",
        *([] if has_dashboard else ["start_api_server", "start_monitor"]),
    ]
    for method in unused:
        assert hasattr(Node, method), f"Ray no longer has {method}"
        setattr(Node, method, lambda *_, **__: None)


def _await_a_death(processes: list[psutil.Process]) -> None:
    while all(process.status() != psutil.STATUS_ZOMBIE for process in processes):
        time.sleep(WATCH_SECONDS)
    raise ConnectionError("A process of Ray's has died")
