"""docker-compose.yml without Docker: its commands, environments and health checks as processes.

Each container becomes a host with its own network, process table, /tmp and data folder. One worker
is cut off in the middle of a trial. Run it as root, inside `unshare --net`.
"""

import argparse
import contextlib
import json
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx
import psutil
from common import RunningService, upload_frame

# isort: split
from faults import assert_mlflow_equals_the_store
from postgres import program
from registry import mlflow_at, register_extend_and_delete
from running import until
from samples import loans, only

HOSTS = ("postgres", "ray-head", "worker-1", "worker-2", "api")
ADDRESSES = {host: f"10.77.0.{number}" for number, host in enumerate(HOSTS, 10)}
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


class Host:
    def __init__(
        self, name: str, service: dict[str, Any], root: Path, stack: contextlib.ExitStack
    ) -> None:
        self._service, self.folder = service, root / name
        self.folder.mkdir()
        private = "mount -t tmpfs none /tmp && mount -t tmpfs none /dev/shm"
        mounts = f"{private} && mount --bind {root}/hosts /etc/hosts"
        spaces = ["--net", "--mount", "--pid", "--kill-child", "--mount-proc"]
        holder = subprocess.Popen(["unshare", *spaces, "sh", "-c", f"{mounts} && sleep infinity"])
        stack.callback(holder.kill)
        self._pid = until(lambda: psutil.Process(holder.pid).children())[0].pid
        until(
            lambda: (
                "sleep" in [p.name() for p in psutil.Process(holder.pid).children(recursive=True)]
            )
        )
        ip(f"link add {name} type veth peer name eth0 netns {self._pid}")
        ip(f"link set {name} master bridge0 up")
        for step in (
            "link set lo up",
            f"addr add {ADDRESSES[name]}/24 dev eth0",
            "link set eth0 up",
        ):
            self.run(["ip", *step.split()]).wait()

    def run(self, command: list[str]) -> subprocess.Popen[bytes]:
        variables = {"PATH": PATH, "HOME": str(self.folder), "FOLDWISE_HOME": str(self.folder)}
        words = [word.replace("/data", str(self.folder)) for word in command]
        with (self.folder.parent / f"{self.folder.name}.log").open("ab") as log:
            return subprocess.Popen(
                [
                    "nsenter",
                    f"--target={self._pid}",
                    "--net",
                    "--mount",
                    "--pid",
                    f"--wd={self.folder}",
                    *words,
                ],
                env=variables | self._service["environment"],
                stdout=log,
                stderr=log,
            )

    def is_healthy(self) -> bool:
        name, *arguments = self._service["healthcheck"]["test"][1:]
        return self.run([program(name) if name.startswith("pg_") else name, *arguments]).wait() == 0

    def postgres_command(self, setup: str) -> list[str]:
        """What the official image's entry point does."""
        shutil.chown(self.folder, "nobody")
        script = f"""
            {program("initdb")} -D db -U $POSTGRES_USER -A scram-sha-256 -E UTF8 --no-locale \
                --pwfile=<(echo $POSTGRES_PASSWORD)
            echo 'host all all all scram-sha-256' >>db/pg_hba.conf
            printf '%s\\n' "CREATE DATABASE $POSTGRES_USER;" {shlex.quote(setup)} |
                {program("postgres")} --single -D db postgres
            exec {program("postgres")} -D db -h '*' -k /tmp"""
        return ["setpriv", "--reuid=nobody", "bash", "-ec", script]


def check(root: Path, token: str) -> None:
    service = RunningService(root / "api")
    headers = {"Authorization": f"Bearer {token}"}
    service.http = httpx.Client(
        base_url=f"http://{ADDRESSES['api']}:8000", headers=headers, timeout=300, trust_env=False
    )
    until(lambda: "foldwise_slots 2.0" in service.http.get("/metrics").text)
    space = {"units": 16, "epochs": 2500, "patience": None, "l2": [0, 1e-5, 1e-4]}
    spec = {"space": space, "scheduler": "none", "validation": {"folds": 3}, "baselines": False}
    job = service.submit(
        dataset=upload_frame(service, loans().to_pandas()), **only("repaid"), **spec
    )
    until(
        lambda: sum(t["state"] == "running" and t["epochs"] > 0 for t in service.trials(job)) == 2
    )
    ip("link set worker-2 down")
    cut = time.perf_counter()
    state = service.wait(job)["state"]
    print(
        f"{state} {time.perf_counter() - cut:.0f} s after a worker was cut off; trials:",
        [t["state"] for t in service.trials(job)],
    )
    print(
        next(
            line
            for line in service.http.get("/metrics").text.splitlines()
            if line.startswith("foldwise_slots")
        )
    )
    with mlflow_at(service.call("GET", "/health")["mlflow"], token) as client:
        assert_mlflow_equals_the_store(service, job, client.tracking_uri)
        register_extend_and_delete(service, service.job(job)["spec"]["dataset"], client, "loans")
    print(
        "MLflow equals the store, and a registered model outlives its job; the model says",
        service.predict(job, loans(2).to_dicts())["predictions"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compose", default="docker compose", help="the Compose command")
    compose = shlex.split(parser.parse_args().compose)
    if set(psutil.net_if_addrs()) - {"lo"}:
        sys.exit("Run this inside `unshare --net`.")
    token = secrets.token_hex(16)
    given = {name: secrets.token_hex(16) for name in ("POSTGRES_PASSWORD", "RAY_AUTH_TOKEN")}
    given |= {"FOLDWISE_TOKENS": f"admin:{token}", "WORKER_CPUS": "1"}
    command = [*compose, "config", "--format", "json"]
    config = json.loads(
        subprocess.check_output(command, env=os.environ | given, cwd=Path(__file__).parents[1])
    )
    for step in (
        "link set lo up",
        "link add bridge0 up type bridge",
        "addr add 10.77.0.1/24 dev bridge0",
    ):
        ip(step)
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as folder,
        contextlib.ExitStack() as stack,
    ):
        root = Path(folder)
        root.chmod(0o755)
        (root / "hosts").write_text(
            "127.0.0.1 localhost\n" + "".join(f"{a} {h}\n" for h, a in ADDRESSES.items())
        )
        for name in HOSTS:
            service = config["services"][name.rstrip("-12")]
            host = Host(name, service, root, stack)
            host.run(
                service.get("command")
                or host.postgres_command(config["configs"]["databases"]["content"])
            )
            until(host.is_healthy, pause=2)
            print(name, "is healthy", flush=True)
        check(root, token)


if __name__ == "__main__":
    main()
