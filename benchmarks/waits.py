"""What a user waits for besides training, and what an idle service holds."""

import argparse
import http.client
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from common import RunningService, hardware, warm_service
from running import FOLDWISE, environment, processes_of, until

TABLE = Path(__file__).parents[1] / "examples" / "churn.csv"
ONE_NETWORK = {"space": {"epochs": 20}, "validation": {"fixed": 0.2}, "baselines": False}
SMALL_SEARCH = {"space": {"units": [16, 32], "epochs": 5}, "validation": {"folds": 3}}
SETTLING_SECONDS, IDLE_SECONDS, LONG_IDLE_SECONDS = 15, 20, 280


def median_seconds(action: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def search(service: RunningService, **spec: Any) -> str:
    job = service.search(dataset=service.upload(TABLE), target="churned", **spec)
    service.tracked_result(job)
    return job


def first_epoch(service: RunningService) -> None:
    dataset = service.upload(TABLE)
    for name, spec in (
        ("auto", {"search": {"time": 3}}),
        ("a long trial", {"space": {"epochs": 2000, "patience": None}}),
    ):
        seconds = []
        for _ in range(3):
            began, job = (
                time.perf_counter(),
                service.submit(dataset=dataset, target="churned", **spec),
            )
            until(lambda job=job: any(trial["epochs"] for trial in service.trials(job)), pause=0.02)
            seconds.append(time.perf_counter() - began)
            service.call("POST", f"/v1/jobs/{job}/cancel")
            service.wait(job)
            until(lambda: "foldwise_mlflow_backlog 0" in service.http.get("/metrics").text)
        print(f"first epoch, {name}: at worst {max(seconds):.2f} s")


def commands(service: RunningService) -> None:
    for command in ("--help", "jobs"):
        seconds = median_seconds(
            lambda command=command: service.command(command).check_returncode(), 9
        )
        print(f"foldwise {command}: {seconds:.2f} s")


def one_row(service: RunningService) -> None:
    header, first = (line.split(",") for line in TABLE.read_text().splitlines()[:2])
    body = json.dumps({"rows": [dict(zip(header, first, strict=True))]})
    connection = http.client.HTTPConnection(service.url.removeprefix("http://"))
    for name, spec in (("one network", ONE_NETWORK), ("auto", {"search": {"time": 20}})):
        job = search(service, **spec)

        def predict(job: str = job) -> None:
            connection.request("POST", f"/v1/jobs/{job}/predict", body)
            assert b"predictions" in connection.getresponse().read()

        connection.close()
        result = service.result(job)
        networks = len(result["ensemble"]) * len(result["best"]["test"]["folds"])
        print(f"one row, {name} ({networks} in all): {1000 * median_seconds(predict, 300):.1f} ms")


def idle(service: RunningService, when: str, is_detailed: bool) -> None:
    time.sleep(SETTLING_SECONDS)

    def used(process: psutil.Process) -> float:
        return sum(process.cpu_times()[:2])

    before = {process: used(process) for process in processes_of(service.home)}
    time.sleep(IDLE_SECONDS)
    processes = processes_of(service.home)  # without the API's workers that have ended meanwhile
    shares = [(used(p) - before.get(p, 0)) / IDLE_SECONDS for p in processes]
    sizes = [process.memory_full_info().pss / 1e6 for process in processes]
    print(
        f"idle, {when}: {sum(sizes):,.0f} MB in {len(sizes)} processes, {sum(shares):.1%} of a core"
    )
    for process, size, share in zip(processes, sizes, shares, strict=True) if is_detailed else ():
        command = " ".join(Path(word).name for word in process.cmdline())
        print(f"  {size:5.0f} MB {share:5.1%} {command[:100].strip()}")


def growth(service: RunningService, jobs: int, is_detailed: bool) -> None:
    idle(service, "before any job", is_detailed)
    dataset, done = service.upload(TABLE), 0
    for total in (jobs // 10, jobs // 2, jobs):
        for done in range(done + 1, total + 1):  # noqa: B020
            job = service.search(
                dataset=dataset, target="churned", baselines=done % 10 == 1, **SMALL_SEARCH
            )
            service.predict(job, [dict.fromkeys(TABLE.read_text().partition("\n")[0].split(","))])
        until(lambda: "foldwise_mlflow_backlog 0" in service.http.get("/metrics").text, 900)
        idle(service, f"after {total} jobs", is_detailed)
    time.sleep(LONG_IDLE_SECONDS)
    idle(service, "five minutes later", is_detailed)


def cold_run() -> None:
    command = [FOLDWISE, "run", str(TABLE), "--target", "churned", "--time", "3", "--json"]
    with tempfile.TemporaryDirectory() as home:
        for name in ("a new home", "a used home", "a used home"):
            began = time.perf_counter()
            with subprocess.Popen(
                command, env=environment(home), stdout=subprocess.PIPE, stderr=subprocess.PIPE
            ) as run:
                assert run.stderr
                run.stderr.readline()
                shown = time.perf_counter() - began
                assert json.loads(run.communicate()[0])["mlflow"]
            beyond = time.perf_counter() - began - 3
            print(f"cold run, {name}: {beyond:.1f} s beyond its 3 s; first line at {shown:.2f} s")


def main() -> None:
    warm = {"first_epoch": first_epoch, "commands": commands, "one_row": one_row}
    studies = [*warm, "cold", "idle"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=studies, default=studies)
    parser.add_argument("--jobs", type=int, default=200, help="over which memory is followed")
    parser.add_argument("--detail", action="store_true", help="list each idle process")
    options = parser.parse_args()
    print(hardware())
    if "cold" in options.only:
        cold_run()
    if chosen := [study for name, study in warm.items() if name in options.only]:
        began = time.perf_counter()
        with warm_service() as service:
            print(f"foldwise serve: ready in {time.perf_counter() - began:.1f} s")
            for study in chosen:
                study(service)
    if "idle" in options.only:
        with warm_service() as service:
            growth(service, options.jobs, options.detail)


if __name__ == "__main__":
    main()
