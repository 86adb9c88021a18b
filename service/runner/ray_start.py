"""Starting Ray, or joining a cluster."""

import time
from typing import Any

import psutil
import ray
from ray._private import services
from ray._private.node import Node

from ..processes.child import Link
from ..processes.node import start_node
from ..processes.ports import DASHBOARD_PORT, free_port

WATCH_SECONDS = 1
# All but those for Ray Data, Serve and Train.
DASHBOARD_MODULES = ("EventHead", "JobHead", "MetricsHead", "NodeHead", "ReportHead", "StateHead", "UsageStatsHead")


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
    """They cost 200 MB and a second of starting, and `ray.init` has no options for them.

    The log monitor only forwards logs to the driver, one machine has nothing to autoscale, and
    without a dashboard the API server only counts usage.
    """
    for method in ["start_log_monitor", "start_monitor", *["start_api_server"] * (not has_dashboard)]:
        assert hasattr(Node, method), f"Ray no longer has {method}"
        setattr(Node, method, lambda *_, **__: None)
    start = services.start_ray_process

    def start_with_fewer_modules(command: list[str], kind: str, **options: Any) -> Any:
        modules = [f"--modules-to-load={','.join(DASHBOARD_MODULES)}"] * (kind == "dashboard")
        return start([*command, *modules], kind, **options)

    services.start_ray_process = start_with_fewer_modules  # type: ignore[assignment]


def _await_a_death(processes: list[psutil.Process]) -> None:
    while all(process.status() != psutil.STATUS_ZOMBIE for process in processes):
        time.sleep(WATCH_SECONDS)
    raise ConnectionError("A process of Ray's has died")
