"""Time and memory from a CSV file to arrays: `python benchmarks/ingest.py [ROWS ...]`.

Each step runs in a fresh process. Its memory is the peak beyond that of the libraries, which a
small table has loaded beforehand.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from foldwise.service.datasets.ingest import ReadOptions, TableInfo, ingest
from foldwise.service.datasets.leakage import find_leaks
from foldwise.service.datasets.load import load_examples

NUMBERS, CATEGORIES = 44, 5
COLUMNS = NUMBERS + CATEGORIES + 1
BLOCK_ROWS = 10_000


def write_table(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, BLOCK_ROWS):
            count = min(BLOCK_ROWS, rows - start)
            columns = {f"x{at}": random.normal(size=count).round(6) for at in range(NUMBERS)}
            for at in range(CATEGORIES):
                codes = random.integers(5 ** (at + 1), size=count)
                columns[f"c{at}"] = np.char.add("kind-", codes.astype(str))
            columns["target"] = random.choice(["yes", "no"], count)
            pl.DataFrame(columns).write_csv(file, include_header=start == 0)


def upload(csv: Path) -> None:
    info = ingest(csv, csv.with_suffix(".parquet"), ReadOptions())
    csv.with_suffix(".json").write_text(info.model_dump_json())


def load(csv: Path) -> None:
    info = TableInfo.model_validate_json(csv.with_suffix(".json").read_text())
    parquet = csv.with_suffix(".parquet")
    find_leaks(
        load_examples(
            parquet, info, target="target", task=None, overrides={}, group=None, time=None
        )
    )


def measure(step: str, small: Path, csv: Path) -> tuple[float, float]:
    """Seconds, and megabytes beyond the libraries' own."""
    run = {"upload": upload, "load": load}[step]
    run(small)
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    run(csv)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, (peak * (1 if sys.platform == "darwin" else 1024) - before) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[100_000, 1_000_000])
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        small, csv = Path(folder, "small.csv"), Path(folder, "table.csv")
        write_table(small, 100)
        for rows in parser.parse_args().rows:
            write_table(csv, rows)
            print(f"{rows:,} x {COLUMNS}: {csv.stat().st_size / 1e6:.0f} MB as CSV")
            for step in ("upload", "load"):
                with ProcessPoolExecutor(1, spawn) as pool:
                    seconds, megabytes = pool.submit(measure, step, small, csv).result()
                share = megabytes / (rows * COLUMNS * 4 / 1e6)
                print(f"  {step:6} {seconds:6.2f} s {megabytes:5.0f} MB ({share:.1f}x float32)")


if __name__ == "__main__":
    main()
