"""What the benchmarks share."""

import contextlib
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from running import RunningService

from foldwise.service.processes.environment import QUIET_MLFLOW

# Some benchmarks call MLflow's client themselves.
os.environ.update(QUIET_MLFLOW)


@contextlib.contextmanager
def warm_service(**variables: str) -> Iterator[RunningService]:
    """A service in a fresh home, once it is ready."""
    with tempfile.TemporaryDirectory() as home, RunningService(home, **variables) as service:
        yield service


def hardware() -> str:
    import torch

    found = torch.cpu.get_capabilities()
    bf16 = "with" if found.get("avx512_bf16") or found.get("amx_bf16") else "without"
    return f"{os.cpu_count()} cores of {found.get('cpu_name', platform.machine())}, {bf16} bfloat16"


# The public tables that the studies use: file, target and task.
TABLES = {
    "german_credit": ("german_credit.csv", "default", "binary"),
    "concrete": ("concrete.csv", "strength", "regression"),
    "spambase": ("spambase.csv", "spam", "binary"),
    "letter": ("letter.csv", "letter", "multiclass"),
    "california_housing": ("california_housing.csv.gz", "median_house_value", "regression"),
    "adult": ("adult.csv.gz", "income", "binary"),
}


def upload_frame(service: RunningService, frame: pd.DataFrame) -> str:
    return service.call("POST", "/v1/datasets", files={"file": frame.to_csv(index=False)})["id"]


def split(file: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Three quarters for the job, and a quarter that it never has."""
    table = pd.read_csv(file).sample(frac=1, random_state=seed).reset_index(drop=True)
    cut = len(table) * 3 // 4
    return table[:cut], table[cut:]


def error_on(service: RunningService, job: str, rows: pd.DataFrame, target: str) -> float:
    """Log loss or RMSE of the delivered model, called over REST."""
    answer = service.predict(job, json.loads(rows.drop(columns=target).to_json(orient="records")))
    if "probabilities" not in answer:
        return float(np.sqrt(np.mean((rows[target] - answer["predictions"]) ** 2)))
    chances = [
        row[str(label)] for row, label in zip(answer["probabilities"], rows[target], strict=True)
    ]
    return float(-np.log(np.clip(chances, 1e-7, 1)).mean())


def run_peer(script: Path, *arguments: object) -> dict[str, float]:
    command = [sys.executable, str(script), *map(str, arguments)]
    return json.loads(
        subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1]
    )
