"""Starting Ray, or joining a cluster."""

import time
from typing import Any
from unittest.mock import patch

import psutil
import ray
from ray._private import node, services
from ray._private.parameter import RayParams

from ...processes.child import ParentChannel
from ...processes.node import start_node
from ...resources.memory import memory_for_trials

WATCH_SECONDS = 1
# All but those for Ray Data, Serve and Train.
DASHBOARD_MODULES = "EventHead,JobHead,MetricsHead,NodeHead,ReportHead,StateHead,UsageStatsHead"


def start_ray(link: ParentChannel) -> str | None:
    """The dashboard's address, if there is one."""
    address = link.settings.ray_address
    shared: dict[str, Any] = {"log_to_driver": False, "namespace": f"foldwise-{link.scratch.name}"}
    if not address:
        with patch.object(node, "Node", _LeanNode):
            context = ray.init(
                "local",
                num_cpus=link.settings.cpus,
                include_dashboard=link.with_dashboards,
                # With no port named, the dashboard takes 8265 or the next that is free.
                _memory=memory_for_trials(link.settings.memory),
                _temp_dir=str(link.scratch),
                **shared,
            )
        # Left to itself, Ray would wait a minute for a part that has died.
        parts = psutil.Process().children()
        link.run_in_thread(lambda: _await_a_death(parts))
    elif address == "auto" or address.startswith(("127.0.0.1:", "localhost:")):
        context = ray.init(address, **shared)
    else:
        # A driver works through a node on its own machine, which need not be the cluster's.
        link.run_in_thread(start_node(link, cpus=0).wait)
        context = ray.init(address, _temp_dir=str(link.scratch), **shared)
    return f"http://{context.dashboard_url}" if context.dashboard_url else None


class _LeanNode(node.Node):
    """Saves 200 MB and some seconds of starting, by options that `ray.init` does not pass on."""

    def __init__(self, ray_params: RayParams, **options: Any) -> None:
        # One machine has nothing to autoscale, and the log monitor only forwards logs to a driver.
        ray_params.update(no_monitor=True, include_log_monitor=False)
        # Beside another Ray, the agent would try its usual port for four seconds.
        ray_params.update(dashboard_agent_listen_port=0)
        super().__init__(ray_params, **options)

    def start_api_server(self, *, include_dashboard: bool | None, **options: Any) -> None:
        if not include_dashboard:  # it would only count usage
            return
        start, modules = services.start_ray_process, f"--modules-to-load={DASHBOARD_MODULES}"
        with patch.object(
            services,
            "start_ray_process",
            lambda command, *a, **k: start([*command, modules], *a, **k),
        ):
            super().start_api_server(include_dashboard=True, **options)


def _await_a_death(processes: list[psutil.Process]) -> None:
    while all(process.status() != psutil.STATUS_ZOMBIE for process in processes):
        time.sleep(WATCH_SECONDS)
    raise ConnectionError("A process of Ray's has died")
