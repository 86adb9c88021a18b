"""Time and memory of uploading and searching a tall table, and the API's answers meanwhile."""

import argparse
import contextlib
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil
from common import RunningService, hardware, warm_service

COLUMNS = 50
FIXED_WORK = {
    "space": {"units": 64, "layers": 2, "epochs": 1, "batch_size": 512, "l2": [0, 1e-5]},
    "validation": {"folds": 3},
    "baselines": False,
}


def write_table(file: Path, rows: int) -> None:
    random = np.random.default_rng(rows)
    x = random.standard_normal((rows, COLUMNS), dtype=np.float32)
    label = x[:, 0] * x[:, 1] + x[:, 2] + 0.5 * random.standard_normal(rows) > 0
    pl.DataFrame(x).with_columns(label=np.where(label, "yes", "no")).write_csv(
        file, float_precision=4
    )


class Watcher(threading.Thread):
    """Samples every process's resident memory, and how long a read of the API takes."""

    def __init__(self, service: RunningService) -> None:
        super().__init__(daemon=True)
        self._root = psutil.Process(service.process.pid)
        self._url, self._done = service.url, threading.Event()
        self._idle = {p: p.memory_info().rss for p in self._processes()}
        self.growth: Counter[str] = Counter()  # the largest of any process in each role
        self.slowest_read = 0.0

    def run(self) -> None:
        with httpx.Client(base_url=self._url, timeout=None, trust_env=False) as http:
            while not self._done.wait(0.1):
                for process in self._processes():
                    with contextlib.suppress(psutil.Error):
                        growth = process.memory_info().rss - self._idle.get(process, 0)
                        self.growth |= {role(process): growth}
                read = http.get("/v1/jobs?limit=1").raise_for_status()
                self.slowest_read = max(self.slowest_read, read.elapsed.total_seconds())

    def _processes(self) -> list[psutil.Process]:
        return [self._root, *self._root.children(recursive=True)]

    def report(self) -> str:
        self._done.set()
        each = (f"{name} {growth / 1e6:.0f}" for name, growth in self.growth.most_common(7))
        return f"slowest read {self.slowest_read:.2f} s; MB above idle: {', '.join(each)}"


def role(process: psutil.Process) -> str:
    words = " ".join(process.cmdline()[:5])
    marks = {
        "ray::": "worker",
        "runner.": "runner",
        "tracking.": "tracker",
        "forkserver": "API worker",
        "foldwise serve": "API",
    }
    return next((name for mark, name in marks.items() if mark in words), process.name())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--seconds", type=float, default=30, help="of an `auto` search on the last")
    options = parser.parse_args()
    print(hardware())
    with warm_service() as service, tempfile.TemporaryDirectory() as folder:
        file, watcher = Path(folder) / "tall.csv", Watcher(service)
        watcher.start()
        for rows in options.rows:
            write_table(file, rows)
            began = time.perf_counter()
            dataset = service.upload(file)
            uploaded = time.perf_counter()
            service.search(dataset=dataset, target="label", **FIXED_WORK)
            searched = time.perf_counter()
            print(
                f"{rows:,} rows: upload {uploaded - began:.1f} s, "
                f"fixed search {searched - uploaded:.1f} s",
                flush=True,
            )
        job = service.search(dataset=dataset, target="label", search={"time": options.seconds})
        result, took = service.tracked_result(job), service.job(job)["progress"]["seconds"]
        trees = result["baselines"]["trees"]["value"]
        print(
            f"auto took {took:.1f} s: log loss {result['estimate']['value']:.4f}, trees {trees:.4f}"
        )
        print(f"float32 size {4 * rows * COLUMNS / 1e6:.0f} MB; {watcher.report()}")


if __name__ == "__main__":
    main()
