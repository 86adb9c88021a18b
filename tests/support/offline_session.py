"""Uses the product inside an empty network namespace, and prints what the kernel saw."""

import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
from running import RunningService, processes_of
from samples import QUICK, loans, only


def attempts_to_leave():
    """Connections that found no route, and datagrams, such as name lookups, that nothing took."""
    lines = Path("/proc/self/net/snmp").read_text().splitlines()
    counts = {
        names[0] + name: int(value)
        for names, values in zip(
            map(str.split, lines[::2]), map(str.split, lines[1::2]), strict=True
        )
        for name, value in zip(names[1:], values[1:], strict=True)
    }
    with contextlib.suppress(FileNotFoundError):
        counts |= {
            k: int(v)
            for k, v in map(str.split, Path("/proc/self/net/snmp6").read_text().splitlines())
        }
    return sum(counts.get(name, 0) for name in ("Ip:OutNoRoutes", "Ip6OutNoRoutes", "Udp:NoPorts"))


def main(folder):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    assert [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]
    loans().write_csv(folder / "loans.csv")
    (folder / "user").mkdir()
    with RunningService(folder / "home", HOME=str(folder / "user")) as service:
        dataset = service.upload(folder / "loans.csv")
        job = service.search(dataset=dataset, **only("repaid"), **QUICK | {"baselines": True})
        service.tracked_result(job)
        service.predict(job, loans(2).to_dicts())
        service.http.get(f"/v1/jobs/{job}/model").raise_for_status()
        for url in service.call("GET", "/health").values():
            httpx.get(url, trust_env=False, timeout=120).raise_for_status()
        bound = {each.laddr.ip for each in psutil.net_connections("inet") if each.laddr}
    seen = {"bound": sorted(bound), "attempts": attempts_to_leave()}
    seen["left_running"] = [process.cmdline() for process in processes_of(folder / "home")]
    seen["left_in_home"] = [str(path) for path in (folder / "user").rglob("*")]
    # Shows that the counter works. Connecting a datagram socket sends nothing.
    with socket.socket(type=socket.SOCK_DGRAM) as control, contextlib.suppress(OSError):
        control.connect(("192.0.2.1", 9))
    print(json.dumps(seen | {"control": attempts_to_leave() - seen["attempts"]}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
