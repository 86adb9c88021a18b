"""The service under many jobs, many trials and many slots."""

import argparse
import contextlib
import itertools
import json
import shutil
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from common import RunningService, hardware, upload_frame, warm_service

# isort: split
from playwright.sync_api import expect, sync_playwright
from running import until
from samples import ENDLESS, QUICK, loans, only

JOBS, POLLERS, POLL_SECONDS = 100, 20, 0.2
MANY_TRIALS, STRETCH = 5_000, 500
SLOTS, SLEEPING_TRIALS = 64, 512


def loans_job(service: RunningService) -> dict[str, Any]:
    return {"dataset": upload_frame(service, loans().to_pandas()), **only("repaid")}


def many_jobs(service: RunningService) -> None:
    spec = loans_job(service) | QUICK
    spec["space"] = spec["space"] | {"epochs": 150, "patience": None}
    statuses, seconds, done = Counter[int](), [], threading.Event()
    began = time.perf_counter()
    with ThreadPoolExecutor(JOBS) as threads:
        jobs = list(
            threads.map(lambda seed: service.submit(**spec, search={"seed": seed}), range(JOBS))
        )

        def poll(client: int) -> None:
            paths = [
                f"/v1/jobs/{job}{tail}" for job in jobs[client::POLLERS] for tail in ("", "/trials")
            ]
            time.sleep(POLL_SECONDS * client / POLLERS)
            # A connection of its own, as a real client has.
            http = httpx.Client(base_url=service.url, timeout=60, trust_env=False, verify=False)
            for path in itertools.cycle([*paths, "/v1/jobs"]):
                response = http.get(path)
                statuses[response.status_code] += 1
                seconds.append(response.elapsed.total_seconds())
                if done.wait(POLL_SECONDS):
                    return

        pollers = [threads.submit(poll, client) for client in range(POLLERS)]
        states = Counter(service.wait(job)["state"] for job in jobs)
        done.set()
        for poller in pollers:
            poller.result()
    median, slow = np.percentile(seconds, [50, 99]) * 1000
    print(
        f"{dict(states)} in {time.perf_counter() - began:.0f} s; "
        f"reads {dict(statuses)}: median {median:.0f} ms, 99th {slow:.0f} ms"
    )


def fair_turns(service: RunningService) -> None:
    spec = loans_job(service)
    long = service.submit(**spec, **ENDLESS)
    waits = []
    for pause in (1, 0.1, 0.7, 1.4, 2.1):
        time.sleep(pause)
        began, short = time.perf_counter(), service.submit(**spec, **QUICK)
        until(lambda job=short: any(trial["epochs"] for trial in service.trials(job)))
        waits.append(time.perf_counter() - began)
        service.wait(short)
    began = time.perf_counter()
    service.call("POST", f"/v1/jobs/{long}/cancel")
    service.wait(long)
    print(
        f"behind a long job, first epoch within {max(waits):.1f} s; "
        f"cancel {time.perf_counter() - began:.1f} s"
    )


def many_streams(service: RunningService) -> None:
    """How long one row's prediction takes, without and with 200 open event streams."""
    model = service.search(**loans_job(service), **QUICK)
    service.tracked_result(model)
    waiting = service.submit(objectives={"loss": "minimize"}, space={"x": [1, 2]})
    row = json.loads(loans().head(1).write_json())

    def median_ms() -> float:
        calls = (
            service.http.post(f"/v1/jobs/{model}/predict", json={"rows": row}) for _ in range(200)
        )
        return 1000 * np.median([call.raise_for_status().elapsed.total_seconds() for call in calls])

    alone, limits = median_ms(), httpx.Limits(max_connections=None)
    with contextlib.ExitStack() as stack:
        http = stack.enter_context(httpx.Client(limits=limits, trust_env=False))
        for _ in range(200):
            stack.enter_context(http.stream("GET", f"{service.url}/v1/jobs/{waiting}/events"))
        print(f"one row: {alone:.1f} ms alone, {median_ms():.1f} ms beside 200 event streams")
    service.call("POST", f"/v1/jobs/{waiting}/cancel")


def many_trials(service: RunningService) -> None:
    space = {"layers": 1, "units": {"int": [2, 8]}, "epochs": 3, "batch_size": "full"}
    space |= {"learning_rate": {"log_uniform": [1e-3, 1]}, "l2": {"log_uniform": [1e-6, 0.1]}}
    job = service.submit(
        **loans_job(service), **QUICK | {"space": space}, search={"trials": MANY_TRIALS}
    )

    def reach(trials: int) -> float:
        until(
            lambda: (
                sum(service.job(job)["progress"][s] for s in ("completed", "stopped", "failed"))
                >= trials
            ),
            900,
            0.1,
        )
        return time.perf_counter()

    marks = [reach(trials) for trials in (1, STRETCH, MANY_TRIALS - STRETCH, MANY_TRIALS)]
    first, last = (1000 * (marks[i + 1] - marks[i]) / STRETCH for i in (0, 2))
    print(
        f"{service.wait(job)['state']}: {first:.1f} ms a trial at the start, {last:.1f} at the end"
    )
    service.tracked_result(job, seconds=900)
    time_report(f"{service.url}/v1/jobs/{job}/report")


def time_report(url: str) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        page.goto(url, wait_until="commit")
        page.locator("h1").wait_for()
        shown = time.perf_counter() - began
        expect(page.locator(".plot:not(.js-plotly-plot)")).to_have_count(0, timeout=60_000)
        page.wait_for_load_state()
        drawn = time.perf_counter() - began
    print(f"its report: the answer after {shown:.1f} s, every chart after {drawn:.1f} s")


def many_slots() -> None:
    sleepers = Path(__file__).with_name("sleepers")
    with (
        tempfile.NamedTemporaryFile("r") as log,
        warm_service(
            FOLDWISE_CPUS=str(SLOTS),
            FOLDWISE_MEMORY=f"{SLOTS}GiB",
            PYTHONPATH=str(sleepers),
            SLEEP_LOG=log.name,
        ) as service,
    ):
        space = {"epochs": {"int": [20, 80]}, "l2": {"log_uniform": [1e-6, 0.1]}}
        spec = loans_job(service) | QUICK | {"space": space, "scheduler": "none"}
        until(lambda: len(log.read().split()) >= SLOTS or log.seek(0), seconds=600, pause=1)
        service.search(**spec, search={"trials": SLEEPING_TRIALS})
        starts, ends, slept = np.loadtxt(log, unpack=True)
    # Until the last trial starts; after that there is nothing left to give a free slot.
    within = np.clip((starts.max() - starts) / (ends - starts), 0, 1)
    busy = (slept * within).sum() / (SLOTS * (starts.max() - starts.min()))
    print(f"{SLOTS} slots were {busy:.1%} busy, with trials that sleep for {slept.mean():.1f} s")


def main() -> None:
    studies = {
        "turns": fair_turns,
        "jobs": many_jobs,
        "trials": many_trials,
        "streams": many_streams,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="*", default=[*studies, "slots"], choices=[*studies, "slots"]
    )
    chosen = parser.parse_args().only
    print(hardware())
    if studies.keys() & set(chosen):
        with warm_service() as service:
            for name in (name for name in studies if name in chosen):
                studies[name](service)
    if "slots" in chosen:
        many_slots()


if __name__ == "__main__":
    main()
