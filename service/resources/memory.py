"""How much memory this machine has, and how much trials and responses may use."""

import contextlib
import functools
from pathlib import Path

import psutil

from ..errors import OverLimit

MIB, GIB = 2**20, 2**30
# The rest is for the service's own processes and Ray's object store.
TRIALS_FRACTION = 0.7
# A container's limit, under cgroup v2 and v1.
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# A label and its probability, as JSON. The whole response passes through the API's memory.
RESPONSE_BYTES_PER_VALUE, MAX_RESPONSE_BYTES = 30, GIB


@functools.cache
def machine_memory() -> int:
    limits = [psutil.virtual_memory().total]
    for file in CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(file).read_text()))
    return min(limits)


def memory_for_trials(allowed: int | None) -> int:
    """`allowed` is FOLDWISE_MEMORY."""
    return allowed or int(TRIALS_FRACTION * machine_memory())


def format_bytes(size: float) -> str:
    return f"{size / GIB:,.1f} GiB" if size >= GIB else f"{size / MIB:,.0f} MiB"


def check_response_size(rows: int, outputs: int) -> None:
    size = rows * outputs * RESPONSE_BYTES_PER_VALUE
    limit = min(MAX_RESPONSE_BYTES, machine_memory() // 16)
    if size > limit:
        raise OverLimit(
            f"The response for {rows:,} rows of {outputs:,} values would take "
            f"{format_bytes(size)}, and this machine allows {format_bytes(limit)}. Send at most "
            f"{rows * limit // size:,} rows at a time, or use /predict-file."
        )
