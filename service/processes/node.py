"""A node of a Ray cluster that spans machines: `foldwise worker`."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading

from ..config import Settings
from ..errors import Invalid
from ..log_format import configure_logging
from ..resources.memory import memory_for_trials
from .child import ParentChannel
from .ports import DASHBOARD_PORT, free_port
from .supervised import SupervisedProcess

HEAD, WORKER = "head", "worker"
READY_LINE = "Ray runtime started"

logger = logging.getLogger(__name__)


def run_node(settings: Settings, is_head: bool) -> None:
    """Run until a signal arrives. A worker that loses the head rejoins when the head is back."""
    if is_head and os.environ.get("RAY_AUTH_MODE", "token") != "token":
        raise Invalid(
            "A head without a login runs code for anyone who reaches it. Unset RAY_AUTH_MODE."
        )
    configure_logging()
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    role = HEAD if is_head else WORKER
    node = SupervisedProcess(role, ("processes.node",), settings, role, with_dashboards=is_head)
    was_ready = False
    while not stopping.wait(0.2):
        if node.is_ready and not was_ready:
            logger.info("This machine is a %s of the cluster at %s", role, settings.ray_address)
        was_ready = node.is_ready
    node.stop()


def main(parent: ParentChannel) -> None:
    node = start_node(parent, parent.settings.cpus)
    parent.send_status(is_ready=True)
    node.wait()


def start_node(parent: ParentChannel, cpus: int | None) -> subprocess.Popen[str]:
    """Run `ray start`, and return once the node is up."""
    assert parent.settings.ray_address
    host, _, port = parent.settings.ray_address.rpartition(":")
    options: dict[str, object] = {"temp-dir": parent.scratch, "num-cpus": cpus}
    options["memory"] = memory_for_trials(parent.settings.memory)
    if cpus == 0:
        options["num-gpus"] = 0
    if parent.process_group == HEAD:
        address = socket.gethostbyname(host)
        options |= {"node-ip-address": address, "port": port, "dashboard-host": address}
        options["dashboard-port"] = free_port(DASHBOARD_PORT)
    else:
        options["address"] = parent.settings.ray_address
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
    # Any free ports, so that nodes can share a machine.
    options |= {"dashboard-agent-listen-port": 0, "min-worker-port": 0, "max-worker-port": 0}
    command = [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block"]
    command += [f"--{name}={value}" for name, value in options.items() if value is not None]
    command += ["--head"] * (parent.process_group == HEAD)
    node = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert node.stdout
    last_line = ""
    for line in node.stdout:
        sys.stderr.write(line)
        if READY_LINE in line:
            threading.Thread(target=sys.stderr.writelines, args=[node.stdout], daemon=True).start()
            return node
        last_line = line.strip() or last_line
    raise ConnectionError(
        f"Cannot be a node of the cluster at {parent.settings.ray_address}: {last_line}"
    )
