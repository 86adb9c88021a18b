"""What the benchmarks share."""

import contextlib
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from running import RunningService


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
