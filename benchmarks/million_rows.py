"""`foldwise predict` on a million rows, and how much of that is the networks' own arithmetic."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from common import RunningService, hardware, warm_service
from interfaces import make_table
from running import FOLDWISE

from foldwise.trainers.models.mlp import Mlp

JOBS = {
    "one network": {"space": {"epochs": 1}, "validation": {"fixed": 0.2}},
    "plain, ten folds": {"space": {"epochs": 1}},
    "auto": {"search": {"time": 20}},
}


def by_command(service: RunningService, job: str, file: Path) -> tuple[float, float]:
    """Seconds, and the most megabytes that the process held."""
    began, most = time.perf_counter(), 0
    command = [FOLDWISE, "predict", job, str(file)]
    with psutil.Popen(command, env=service.environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            most = max(most, process.memory_info().rss)
            time.sleep(0.02)
    assert not process.returncode
    return time.perf_counter() - began, most / 1e6


def run_in_process(service: RunningService, job: str, file: Path) -> tuple[float, float]:
    """Seconds in all, and inside the networks' forward passes."""
    from foldwise.service.datasets.readers.options import ReadOptions
    from foldwise.service.serving.predict import write_csv

    inside, forward = [], Mlp.forward

    def timed(*arguments: object) -> torch.Tensor:
        began, outputs = time.perf_counter(), forward(*arguments)
        inside.append(time.perf_counter() - began)
        return outputs

    Mlp.forward, began = timed, time.perf_counter()
    write_csv(service.home / "jobs" / job / "model", file, ReadOptions(), Path(os.devnull))
    Mlp.forward = forward
    return time.perf_counter() - began, float(np.sum(inside))


def main() -> None:
    print(hardware())
    with warm_service() as service, tempfile.TemporaryDirectory() as folder:
        table, file = make_table(1_000_000, 16, 4, 10, 2), Path(folder) / "rows.csv"
        dataset = service.upload(table.head(20_000).write_csv().encode())
        table.write_csv(file)
        for name, spec in JOBS.items():
            job = service.search(dataset=dataset, target="y", baselines=False, **spec)
            service.tracked_result(job)
            (whole, inside), (seconds, most) = (
                run_in_process(service, job, file),
                by_command(service, job, file),
            )
            print(
                f"{name}: {whole:.1f} s once started, {inside / whole:.0%} of it in the networks; "
                f"the command takes {seconds:.1f} s and {most:.0f} MB"
            )
        for times in (3,):
            with file.open("ab") as longer:
                for _ in range(times - 1):
                    table.write_csv(longer, include_header=False)
            first = service.call("GET", "/v1/jobs")["items"][-1]["id"]
            seconds, most = by_command(service, first, file)
            print(f"one network, {times} million rows: {seconds:.1f} s and {most:.0f} MB")


if __name__ == "__main__":
    main()
